#include "graph/dim.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace corten::graph {
namespace {

using Kind = Atom::Kind;
__extension__ using Wide = __int128;

// Expressions are printed and emitted by recursion.
constexpr int kMaxDepth = 1000;

// Larger products are kept whole, because multiplying them out could go on without end.
constexpr size_t kMaxTerms = 16;
constexpr size_t kMaxFactors = 12;

int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
}

DimFacts exactly(int64_t value) { return {value, value, value}; }

DimFacts add_facts(const DimFacts& a, const DimFacts& b) {
  return {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturate(Wide{a.low} + b.low),
          a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturate(Wide{a.high} + b.high),
          saturate(Wide{a.sample} + b.sample), std::max(a.depth, b.depth), a.late || b.late};
}

DimFacts multiply_facts(const DimFacts& a, const DimFacts& b) {
  // So that a missing upper bound, negated, is a missing lower bound.
  const auto wide = [](int64_t bound) {
    return bound == INT64_MAX ? Wide{bound} + 1 : Wide{bound};
  };
  const auto [low, high] = std::minmax({wide(a.low) * wide(b.low), wide(a.low) * wide(b.high),
                                        wide(a.high) * wide(b.low), wide(a.high) * wide(b.high)});
  return {saturate(low), saturate(high), saturate(Wide{a.sample} * b.sample),
          std::max(a.depth, b.depth), a.late || b.late};
}

DimPool& pool_of(Dim a, Dim b) { return *(a.is_constant() ? b : a).polynomial()->pool; }

std::vector<Term> terms_of(Dim dim) {
  return dim.is_constant() ? std::vector<Term>() : dim.polynomial()->terms;
}

std::vector<Term> all_terms_of(Dim dim) {
  std::vector<Term> terms = terms_of(dim);
  if (dim.constant() != 0) terms.push_back({dim.constant(), {}});
  return terms;
}

bool by_id(const Atom* a, const Atom* b) { return a->id < b->id; }

std::pair<int64_t, int64_t> identity_of(Dim dim) {
  return {dim.is_constant() ? -1 : dim.polynomial()->id, dim.constant()};
}

std::vector<Dim> members_of(Dim dim, Kind kind) {
  const Atom* atom = dim.atom();
  return atom != nullptr && atom->kind == kind ? atom->args : std::vector{dim};
}

bool has_member(Dim dim, Kind kind, Dim member) {
  const Atom* atom = dim.atom();
  return atom != nullptr && atom->kind == kind && std::ranges::contains(atom->args, member);
}

// Whether a + gap <= b always.
bool is_below(Dim a, Dim b, int gap = 0) {
  if (Wide{a.facts().high} + gap <= b.facts().low) return true;
  if (a.is_constant() || b.is_constant()) return false;
  if (gap == 0 && (has_member(a, Kind::kMin, b) || has_member(b, Kind::kMax, a))) return true;
  const int64_t low = (Dim(0, b.polynomial()) - Dim(0, a.polynomial())).facts().low;
  return low != INT64_MIN && Wide{low} + b.constant() - a.constant() >= gap;
}

// The atom of an operation whose order and repeats do not matter.
Dim intern_set(Kind kind, Dim a, Dim b, DimFacts facts) {
  std::vector<Dim> members = members_of(a, kind);
  for (const Dim member : members_of(b, kind)) {
    if (!std::ranges::contains(members, member)) members.push_back(member);
  }
  if (members.size() > kMaxTerms) members = {a, b};
  std::ranges::sort(members, {}, identity_of);
  return pool_of(a, b).intern(kind, std::move(members), facts);
}

// a / b, if b is a single term that divides each of a's.
std::optional<Dim> divide_exactly(Dim a, Dim b) {
  if (a == b) return 1;
  if (a.constant() != 0 || b.constant() != 0 || b.polynomial()->terms.size() != 1) {
    return std::nullopt;
  }
  const Term& divisor = b.polynomial()->terms[0];
  std::vector<Term> quotient;
  for (const Term& term : terms_of(a)) {
    if (divisor.coefficient <= 0 || term.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(term.factors, divisor.factors, by_id)) {
      return std::nullopt;
    }
    quotient.push_back({term.coefficient / divisor.coefficient, {}});
    std::ranges::set_difference(term.factors, divisor.factors,
                                std::back_inserter(quotient.back().factors), by_id);
  }
  return b.polynomial()->pool->intern(0, std::move(quotient));
}

Dim divide_by_positive(Dim a, int64_t b) {
  DimPool& pool = *a.polynomial()->pool;
  std::vector<Term> whole;
  std::vector<Term> left;
  for (const Term& term : terms_of(a)) {
    if (term.coefficient % b == 0) {
      whole.push_back({term.coefficient / b, term.factors});
    } else {
      left.push_back(term);
    }
  }
  const Dim quotient = pool.intern(corten::floor_div(a.constant(), b), std::move(whole));
  const Dim rest = pool.intern(a.constant() % b + (a.constant() % b < 0 ? b : 0), std::move(left));
  const DimFacts facts = rest.facts();
  const auto divide = [&](int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX ? bound : corten::floor_div(bound, b);
  };
  return quotient + pool.intern(Kind::kFloorDiv, {rest, b},
                                {divide(facts.low), divide(facts.high), divide(facts.sample)});
}

std::string formula_of(Dim dim, int levels);

std::string formula_of(const Atom& atom, int levels) {
  static constexpr std::array kNames = {"",     "product", "floor_div", "min",      "max",
                                        "less", "equal",   "select",    "broadcast"};
  if (atom.kind == Kind::kSymbol) return atom.name;
  if (levels == 0) return "...";
  std::vector<std::string> args;
  for (const Dim arg : atom.args) args.push_back(formula_of(arg, levels - 1));
  return cat(kNames[static_cast<size_t>(atom.kind)], "(", join(args), ")");
}

std::string formula_of(Dim dim, int levels) {
  std::vector<std::string> terms;
  for (const Term& term : all_terms_of(dim)) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 || term.factors.empty()) factors.push_back(cat(term.coefficient));
    for (const Atom* atom : term.factors) factors.push_back(formula_of(*atom, levels));
    terms.push_back(join(factors, "*"));
  }
  return terms.empty() ? "0" : join(terms, "+");
}

}  // namespace

const Atom* Dim::atom() const {
  if (is_constant() || constant_ != 0 || polynomial_->terms.size() != 1) return nullptr;
  const Term& term = polynomial_->terms[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0] : nullptr;
}

DimFacts Dim::facts() const {
  return is_constant() ? exactly(constant_) : add_facts(polynomial_->facts, exactly(constant_));
}

Dim DimPool::symbol(std::string name, DimFacts facts) {
  atoms_.push_back({Kind::kSymbol, {}, std::move(name), std::ssize(atoms_), facts});
  return intern(0, {{1, {&atoms_.back()}}});
}

Dim DimPool::intern(Kind kind, std::vector<Dim> args, DimFacts facts) {
  if (facts.low == facts.high && facts.low != INT64_MIN && facts.low != INT64_MAX) return facts.low;
  std::vector<int64_t> key = {static_cast<int64_t>(kind)};
  for (const Dim arg : args) {
    key.insert(key.end(), {identity_of(arg).first, arg.constant()});
    facts.depth = std::max(facts.depth, arg.facts().depth + 1);
    facts.late |= arg.facts().late;
  }
  if (facts.depth > kMaxDepth) {
    fail(ErrorKind::kUnsupported, "a size is an expression more than ", kMaxDepth, " levels deep");
  }
  const Atom*& atom = atom_index_[key];
  if (atom == nullptr) {
    atom = &atoms_.emplace_back(Atom{kind, std::move(args), "", std::ssize(atoms_), facts});
  }
  return intern(0, {{1, {atom}}});
}

Dim DimPool::intern(int64_t constant, std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) {
    return std::ranges::lexicographical_compare(a.factors, b.factors, by_id);
  });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return constant;

  std::vector<int64_t> key;
  DimFacts facts;
  for (const Term& term : merged) {
    key.insert(key.end(), {term.coefficient, std::ssize(term.factors)});
    DimFacts term_facts = exactly(term.coefficient);
    for (const Atom* factor : term.factors) {
      key.push_back(factor->id);
      term_facts = multiply_facts(term_facts, factor->facts);
    }
    facts = add_facts(facts, term_facts);
  }
  const Polynomial*& polynomial = polynomial_index_[key];
  if (polynomial == nullptr) {
    polynomial = &polynomials_.emplace_back(
        Polynomial{this, std::move(merged), std::ssize(polynomials_), facts});
  }
  return {constant, polynomial};
}

Dim operator+(Dim a, Dim b) {
  const int64_t constant = checked_add(a.constant(), b.constant());
  if (a.is_constant() || b.is_constant()) return {constant, (a.is_constant() ? b : a).polynomial()};
  std::vector<Term> terms = terms_of(a);
  terms.insert(terms.end(), b.polynomial()->terms.begin(), b.polynomial()->terms.end());
  return pool_of(a, b).intern(constant, std::move(terms));
}

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant(), b.constant());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const bool both_symbolic = !a.is_constant() && !b.is_constant();
  const std::vector<Term> right_terms = all_terms_of(b);
  std::vector<Term> terms;
  for (const Term& left : all_terms_of(a)) {
    for (const Term& right : right_terms) {
      Term& term = terms.emplace_back(Term{checked_mul(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors), by_id);
      if (both_symbolic && (terms.size() > kMaxTerms || term.factors.size() > kMaxFactors)) {
        return pool_of(a, b).intern(Kind::kProduct, {a, b}, multiply_facts(a.facts(), b.facts()));
      }
    }
  }
  return pool_of(a, b).intern(0, std::move(terms));
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return corten::floor_div(a.constant(), b.constant());
  if (b.is_constant() && b.constant() > 0) return divide_by_positive(a, b.constant());
  if (!b.is_constant()) {
    if (const auto quotient = divide_exactly(a, b)) return *quotient;
  }
  const bool natural = a.facts().low >= 0 && b.facts().low >= 0;
  return pool_of(a, b).intern(
      Kind::kFloorDiv, {a, b},
      {natural ? 0 : INT64_MIN, natural ? a.facts().high : INT64_MAX,
       corten::floor_div(a.facts().sample, std::max<int64_t>(b.facts().sample, 1))});
}

Dim min(Dim a, Dim b) {
  if (is_below(a, b)) return a;
  if (is_below(b, a)) return b;
  const DimFacts x = a.facts();
  const DimFacts y = b.facts();
  return intern_set(
      Kind::kMin, a, b,
      {std::min(x.low, y.low), std::min(x.high, y.high), std::min(x.sample, y.sample)});
}

Dim max(Dim a, Dim b) {
  if (is_below(a, b)) return b;
  if (is_below(b, a)) return a;
  const DimFacts x = a.facts();
  const DimFacts y = b.facts();
  return intern_set(
      Kind::kMax, a, b,
      {std::max(x.low, y.low), std::max(x.high, y.high), std::max(x.sample, y.sample)});
}

Dim less(Dim a, Dim b) {
  if (is_below(a, b, 1)) return 1;
  if (is_below(b, a)) return 0;
  return pool_of(a, b).intern(Kind::kLess, {a, b},
                              {0, 1, a.facts().sample < b.facts().sample ? 1 : 0});
}

Dim equal(Dim a, Dim b) {
  if (a == b) return 1;
  if (is_below(a, b, 1) || is_below(b, a, 1)) return 0;
  if (identity_of(b) < identity_of(a)) std::swap(a, b);
  return pool_of(a, b).intern(Kind::kEqual, {a, b},
                              {0, 1, a.facts().sample == b.facts().sample ? 1 : 0});
}

Dim select(Dim condition, Dim if_true, Dim if_false) {
  if (condition.is_constant()) return condition.constant() != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  const DimFacts x = if_true.facts();
  const DimFacts y = if_false.facts();
  return condition.polynomial()->pool->intern(
      Kind::kSelect, {condition, if_true, if_false},
      {std::min(x.low, y.low), std::max(x.high, y.high),
       condition.facts().sample != 0 ? x.sample : y.sample});
}

Dim broadcast(Dim a, Dim b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  // A constant other than 1 decides the result.
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  // min(n, c) with c > 1, as from slicing a table of positions, is 1 only if n is.
  const auto is_capped = [](Dim capped, Dim size) {
    const auto members = members_of(capped, Kind::kMin);
    return members.size() == 2 && members[0].facts().low > 1 && is_broadcast_into(members[1], size);
  };
  if (is_capped(a, b)) return b;
  if (is_capped(b, a)) return a;
  const DimFacts x = a.facts();
  const DimFacts y = b.facts();
  return intern_set(
      Kind::kBroadcast, a, b,
      {std::min(x.low, y.low), std::max(x.high, y.high), x.sample == 1 ? y.sample : x.sample});
}

bool is_broadcast_into(Dim size, Dim result) {
  return size == result || size == 1 ||
         std::ranges::all_of(members_of(size, Kind::kBroadcast), [&](Dim member) {
           return has_member(result, Kind::kBroadcast, member);
         });
}

Dim product(const Shape& sizes, size_t first, size_t end) {
  Dim result = 1;
  for (size_t axis = first; axis < std::min(end, sizes.size()); ++axis) {
    result = result * sizes[axis];
  }
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::optional<std::vector<int64_t>> constants_of(const Shape& shape) {
  if (!std::ranges::all_of(shape, &Dim::is_constant)) return std::nullopt;
  std::vector<int64_t> values(shape.size());
  std::ranges::transform(shape, values.begin(), &Dim::constant);
  return values;
}

std::string to_string(Dim dim) { return formula_of(dim, 3); }
std::string to_string(const Shape& shape) { return cat("[", join(shape), "]"); }

}  // namespace corten::graph

// Symbolic int64 values: sizes, strides and the contents of small integer tensors.
//
// A Dim is a constant plus an interned polynomial over atoms, so two Dims that are written alike
// compare equal. Each knows its bounds, which decide many comparisons at compile time.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace corten::graph {

struct Atom;
struct Polynomial;
class DimPool;

// INT64_MIN and INT64_MAX stand for no bound.
struct DimFacts {
  int64_t low = 0;
  int64_t high = 0;
  int64_t sample = 0;  // a typical value, for planning memory and ordering strides
  int depth = 0;
  bool late = false;  // depends on tensor data, so it is not known when inputs are bound
};

class Dim {
 public:
  Dim(int64_t constant = 0) : constant_(constant) {}
  Dim(int64_t constant, const Polynomial* polynomial)
      : constant_(constant), polynomial_(polynomial) {}

  bool is_constant() const { return polynomial_ == nullptr; }
  int64_t constant() const { return constant_; }
  const Polynomial* polynomial() const { return polynomial_; }

  // The atom, if this is one and no more.
  const Atom* atom() const;
  DimFacts facts() const;

  // True if the two are always equal; false says only that this is not proved.
  bool operator==(const Dim&) const = default;

 private:
  int64_t constant_;
  const Polynomial* polynomial_ = nullptr;
};

using Shape = std::vector<Dim>;

struct Atom {
  enum class Kind : uint8_t {
    kSymbol,
    kProduct,
    kFloorDiv,
    kMin,
    kMax,
    kLess,
    kEqual,
    kSelect,
    kBroadcast
  };

  Kind kind;
  std::vector<Dim> args;
  std::string name;  // of a symbol
  int64_t id;
  DimFacts facts;
};

struct Term {
  int64_t coefficient;
  std::vector<const Atom*> factors;  // by id
};

struct Polynomial {
  DimPool* pool;
  std::vector<Term> terms;
  int64_t id;
  DimFacts facts;
};

// Owns the expressions of one graph.
class DimPool {
 public:
  Dim symbol(std::string name, DimFacts facts);
  // In the order they were made, so each follows its arguments.
  const std::deque<Atom>& atoms() const { return atoms_; }
  Dim intern(Atom::Kind kind, std::vector<Dim> args, DimFacts facts);
  Dim intern(int64_t constant, std::vector<Term> terms);

 private:
  std::deque<Atom> atoms_;
  std::deque<Polynomial> polynomials_;
  std::map<std::vector<int64_t>, const Atom*> atom_index_;
  std::map<std::vector<int64_t>, const Polynomial*> polynomial_index_;
};

// No axis is longer, so that sums of sizes have bounds.
inline constexpr int64_t kMaxAxisSize = int64_t{1} << 48;

Dim operator+(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
inline Dim operator-(Dim a) { return a * -1; }
inline Dim operator-(Dim a, Dim b) { return a + -b; }
Dim floor_div(Dim a, Dim b);
inline Dim ceil_div(Dim a, Dim b) { return floor_div(a + b - 1, b); }  // for b > 0
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
inline Dim clamp(Dim value, Dim low, Dim high) { return min(max(value, low), high); }

// Conditions are 0 or 1.
Dim less(Dim a, Dim b);
Dim equal(Dim a, Dim b);
inline Dim less_equal(Dim a, Dim b) { return 1 - less(b, a); }
inline Dim either(Dim a, Dim b) { return max(a, b); }
inline Dim both(Dim a, Dim b) { return min(a, b); }
Dim select(Dim condition, Dim if_true, Dim if_false);

// The size that two sizes broadcast to, given that they can.
Dim broadcast(Dim a, Dim b);

// Whether `size` is among those that were broadcast to make `result`.
bool is_broadcast_into(Dim size, Dim result);

Dim product(const Shape& sizes, size_t first = 0, size_t end = SIZE_MAX);
Shape dense_strides(const Shape& shape);
std::optional<std::vector<int64_t>> constants_of(const Shape& shape);

std::string to_string(Dim dim);
std::string to_string(const Shape& shape);

}  // namespace corten::graph

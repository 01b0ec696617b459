// The header of an ahead-of-time model. No text from the model goes into it as it is.
#include <set>

#include "base/elements.h"
#include "base/small_types.h"
#include "compiler/aot.h"

namespace corten::compiler {
namespace {

using Fields = std::map<std::string, std::string>;

constexpr std::string_view kFile = R"(/* Written by `corten aot`. Do not edit.
 *
$SUMMARY$ */
#pragma once

#include <corten/aot.h>

#ifdef __cplusplus
extern "C" {
#endif
extern const struct corten_aot_model $SYMBOL$;
#ifdef __cplusplus
}
#endif

/* The C interface. See corten/aot.h for the other calls on an instance. */

#define $C$_ARENA_BYTES ((size_t)$ARENA$)

static inline struct corten_aot* $C$_create(void) {
  return corten_aot_create(&$SYMBOL$, false, NULL, 0);
}
static inline struct corten_aot* $C$_create_in(bool callers_args, void* arena, size_t arena_bytes) {
  return corten_aot_create(&$SYMBOL$, callers_args, arena, arena_bytes);
}
static inline void $C$_destroy(struct corten_aot* model) { corten_aot_destroy(model); }
static inline bool $C$_run(struct corten_aot* model) { return corten_aot_run(model); }
static inline const char* $C$_error_msg(const struct corten_aot* model) {
  return corten_aot_error_msg(model);
}
$C_PORTS$
#ifdef __cplusplus
$OPEN$// Counts and sizes are those at the largest shapes; sizes are in bytes.
class $CLASS$ final : public ::corten::CompiledFunction {
 public:
  static constexpr int kNumArgs = $ARGS$;
  static constexpr int kNumResults = $RESULTS$;
  static constexpr size_t kArenaBytes = $ARENA$;

  explicit $CLASS$(AllocMode mode = AllocMode::kArgsResultsAndTemps)
      : CompiledFunction($SYMBOL$, mode, nullptr, 0) {}

  // In the caller's memory: kArenaBytes, aligned to 64.
  $CLASS$(void* arena, size_t arena_bytes, AllocMode mode = AllocMode::kArgsResultsAndTemps)
      : CompiledFunction($SYMBOL$, mode, arena, arena_bytes) {}
$PORTS$};
$CLOSE$#endif
)";

constexpr std::string_view kCPort = R"(
static inline $C_TYPE$* $C$_$NAME$_data(struct corten_aot* model) {
  return ($C_TYPE$*)corten_aot_$KIND$_data(model, $INDEX$);
}
)";

constexpr std::string_view kCSizes = R"(#define $C$_$NAME$_count ((size_t)$COUNT$)
#define $C$_$NAME$_size ((size_t)$SIZE$)
)";

constexpr std::string_view kCSetters =
    R"(static inline void $C$_set_$NAME$_data(struct corten_aot* model, const $C_TYPE$* data) {
  corten_aot_set_arg_data(model, $INDEX$, data);
}
)";

constexpr std::string_view kPort = R"(
  $TYPE$* $NAME$_data() { return static_cast<$TYPE$*>($KIND$_data($INDEX$)); }
  const $TYPE$* $NAME$_data() const { return static_cast<const $TYPE$*>($KIND$_data($INDEX$)); }
  $TYPE$& $NAME$($PARAMS$) { return $NAME$_data()[$OFFSET$]; }
  const $TYPE$& $NAME$($PARAMS$) const { return $NAME$_data()[$OFFSET$]; }
  const ::corten::Extents& $NAME$_shape() const { return $KIND$_shape($INDEX$); }
)";

constexpr std::string_view kSizes = R"(  static constexpr size_t $NAME$_count() { return $COUNT$; }
  static constexpr size_t $NAME$_size() { return $SIZE$; }
)";

constexpr std::string_view kSetters =
    R"(  void set_$NAME$_data(const $TYPE$* data) { set_arg_data($INDEX$, data); }
  void set_$NAME$_shape(const ::corten::Extents& shape) { set_arg_shape($INDEX$, shape); }
)";

std::string fill(std::string_view form, const Fields& fields) {
  std::string text;
  for (size_t open = 0; (open = form.find('$')) != std::string_view::npos;) {
    const size_t close = form.find('$', open + 1);
    text += cat(form.substr(0, open), fields.at(cat(form.substr(open + 1, close - open - 1))));
    form.remove_prefix(close + 1);
  }
  return text += form;
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_alphanumeric(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

// Letters and digits, with one underscore for each run of anything else between them.
std::string safe_words(std::string_view name) {
  std::string words;
  bool gap = false;
  for (const char c : name.substr(0, 200)) {
    if (is_alphanumeric(c)) words += cat(gap && !words.empty() ? "_" : "", std::string(1, c));
    gap = !is_alphanumeric(c);
  }
  return words;
}

bool is_identifier(std::string_view word) {
  // The keywords of C23 and C++23, and the names that a generated class needs for itself.
  constexpr std::string_view kTaken =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t"
      " char16_t char32_t class co_await co_return co_yield compl concept const const_cast"
      " consteval constexpr constinit continue decltype default delete do double dynamic_cast else"
      " enum explicit export extern false float for friend goto if inline int long mutable"
      " namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
      " register reinterpret_cast requires restrict return short signed sizeof static static_assert"
      " static_cast struct switch template this thread_local throw true try typedef typeid typename"
      " typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq"
      " AllocMode CompiledFunction Run ";
  return !word.empty() && is_letter(word[0]) && !kTaken.contains(cat(" ", word, " ")) &&
         std::ranges::all_of(word, [](char c) { return is_alphanumeric(c) || c == '_'; });
}

std::string type_name(DType type, bool in_c) {
  if (type == DType::kFloat16) return in_c ? "uint16_t" : "::corten::Float16";
  if (type == DType::kBFloat16) return in_c ? "uint16_t" : "::corten::BFloat16";
  if (is_small(type)) return "uint8_t";
  if (is_float(type)) return type == DType::kFloat32 ? "float" : "double";
  return cat(type, type == DType::kBool ? "" : "_t");
}

class HeaderWriter {
 public:
  HeaderWriter(const AotNames& names, const runtime::Program& program) : program_(program) {
    const bool nested = !names.name_space.empty();
    fields_ = {{"C", names.c_prefix},
               {"CLASS", names.type},
               {"SYMBOL", names.symbol},
               {"OPEN", nested ? cat("namespace ", names.name_space, " {\n\n") : ""},
               {"CLOSE", nested ? cat("\n}  // namespace ", names.name_space, "\n") : ""},
               {"ARGS", cat(program.inputs.size())},
               {"RESULTS", cat(program.outputs.size())},
               {"SUMMARY", ""},
               {"PORTS", ""},
               {"C_PORTS", ""}};
  }

  std::string write(size_t arena_bytes) {
    fields_["ARENA"] = cat(arena_bytes);
    for (size_t index = 0; index < program_.inputs.size(); ++index) {
      add_port("arg", index, program_.inputs[index]);
    }
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      add_port("result", index, program_.outputs[index]);
    }
    return fill(kFile, fields_);
  }

 private:
  // False if one of the members that `name` would give is taken.
  bool claim(const std::string& name) {
    const std::array members = {name, name + "_data", name + "_shape", name + "_count",
                                name + "_size"};
    if (std::ranges::any_of(members,
                            [&](const std::string& member) { return taken_.contains(member); })) {
      return false;
    }
    taken_.insert(members.begin(), members.end());
    return true;
  }

  void add_port(const std::string& kind, size_t index, const runtime::Port& port) {
    const auto type = static_cast<DType>(port.type);
    const runtime::Buffer& buffer = program_.buffers[port.buffer];
    const uint64_t size = BufferInfo::decode(buffer.info).size();
    std::vector<std::string> params;
    std::vector<std::string> sizes;
    std::string indices;
    for (const runtime::Axis& axis : program_.axes_of(port)) {
      indices += cat(", i", params.size());
      params.push_back(cat("int64_t i", params.size()));
      sizes.push_back(axis.declared >= 0 ? cat(axis.declared)
                      : buffer.in_slot() ? "?"
                                         : cat("up to ", axis.sample));
    }
    Fields fields = {{"C", fields_["C"]},
                     {"KIND", kind},
                     {"INDEX", cat(index)},
                     {"TYPE", type_name(type, false)},
                     {"C_TYPE", type_name(type, true)},
                     {"PARAMS", join(params)},
                     {"OFFSET", cat("offset_in(", kind, "_shape(", index, ")", indices, ")")},
                     {"COUNT", cat(size / size_of(type))},
                     {"SIZE", cat(size)}};

    std::string by_name = cat(kind, "_", safe_words(program_.text_of(port.name)));
    while (by_name.ends_with('_') || !claim(by_name)) {
      by_name += cat(by_name.ends_with('_') ? "" : "_", index);
    }
    fields_["SUMMARY"] +=
        cat(" *   ", kind, index, ", ", by_name, ": ", type, "[", join(sizes), "]\n");
    for (const std::string& name : {cat(kind, index), by_name}) {
      fields["NAME"] = name;
      fields_["C_PORTS"] += fill(
          cat(kCPort, buffer.in_slot() ? "" : kCSizes, kind == "arg" ? kCSetters : ""), fields);
      fields_["PORTS"] +=
          fill(cat(kPort, buffer.in_slot() ? "" : kSizes, kind == "arg" ? kSetters : ""), fields);
    }
  }

  const runtime::Program& program_;
  Fields fields_;
  std::set<std::string> taken_ = {"arg_data", "arg_shape", "result_data", "result_shape"};
};

}  // namespace

AotNames::AotNames(std::string_view class_name) : symbol("corten_aot_model_") {
  std::vector<std::string_view> parts;
  for (std::string_view rest = class_name;;) {
    const size_t end = rest.find("::");
    const std::string_view part = parts.emplace_back(rest.substr(0, end));
    if (!is_identifier(part)) {
      fail(ErrorKind::kInvalidArgument, "the class name is '", class_name,
           "'; expected identifiers joined by '::', such as demo::Mlp");
    }
    symbol += cat(part.size(), part);  // with lengths, so that a::b_c and a_b::c differ
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + 2);
  }
  c_prefix = join(parts, "_");
  type = parts.back();
  parts.pop_back();
  name_space = join(parts, "::");
}

std::string aot_header(const AotNames& names, const runtime::Program& program,
                       const corten_aot_model& model) {
  const size_t arena = BufferBlock::bytes_needed(runtime::aot_buffer_table(program, model),
                                                 {.entry_parameters = true});
  return HeaderWriter(names, program).write(arena);
}

}  // namespace corten::compiler

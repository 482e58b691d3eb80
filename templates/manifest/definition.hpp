#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "templates/expression/expression.hpp"
#include "templates/expression/limits.hpp"
#include "templates/expression/text_template.hpp"
#include "templates/expression/variable.hpp"
#include "templates/manifest/layer_use.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::templates {

inline constexpr std::array<std::string_view, 2> kSectionNames = {"cuda", "ascend"};

// The name under which values choose one of `steps`, and listings show it.
inline constexpr std::string_view kStepName = "step";

// The slots of `index` and `random` in a `fill`.
inline constexpr std::size_t kFillIndex = limits::kNames;
inline constexpr std::size_t kFillRandom = limits::kNames + 1;

struct Requirement {
  Expression condition;
  std::string message;
};

// One of `args`.
struct ArgumentSpec {
  using Kind = ArgumentKind;

  // What a workspace holds when a call starts.
  enum class Content : std::uint8_t { undefined, zeroed, persistent };

  struct Map {
    std::vector<Expression> box;
    std::optional<Expression> swizzle;
  };

  std::string name;
  Kind kind;
  std::optional<Expression> dtype;               // Of a tensor or scalar.
  std::optional<std::vector<Expression>> shape;  // If unset, any shape is allowed.
  std::optional<Expression> condition;           // Of a tensor that only some calls pass.
  std::optional<Expression> fill;                // Names kFillIndex and kFillRandom.
  Access access = Access::in;
  Content content = Content::undefined;
  std::size_t slot = 0;     // Of a scalar.
  bool is_implied = false;  // A scalar that is named like a param or dim, which no call passes.
  std::uint32_t size = 0;   // Of a struct.
  std::uint32_t align = 0;
  bool has_any_rank = false;  // The first of `shape` counts any number of leading dimensions.
  std::optional<std::vector<Expression>> strides;  // Without it, the tensor is dense.
  std::optional<Map> map;                          // Of a tensor that is passed as a tensor map.

  // Stoker owns its memory, so no call passes it.
  bool is_persistent() const { return content == Content::persistent; }
};

// Two of `args` that may share no memory, since the kernel writes the first.
struct DisjointPair {
  std::uint8_t written;
  std::uint8_t other;
  bool may_coincide;  // With "in_place", they may be exactly the same memory.
};

// What goes to the compiler.
struct Code {
  std::string name;
  TextTemplate text;
  TextTemplate entry;
  std::vector<TextTemplate> flags;
  std::vector<TextTemplate> link_flags;
  std::vector<std::pair<std::string, TextTemplate>> defines;
  std::vector<std::string> include_dirs;
};

// An axis that is left out is 1.
struct Launch {
  std::vector<Expression> grid;  // Empty if the template leaves launching to its caller.
  std::vector<Expression> block;
  std::vector<Expression> cluster;
  std::optional<Expression> shared_bytes;
  std::optional<Expression> cooperative;
  std::optional<Expression> dependent;
  std::optional<Expression> passes;
};

// One parameter of a kernel: one of `args`, a number that the template works out, or zeros.
struct ParameterSpec {
  std::optional<std::size_t> argument;
  std::optional<ArgumentSpec::Map> map;
  std::optional<Expression> dtype;
  std::optional<Expression> value;
  std::uint32_t zero_bytes = 0;
};

// One kernel of a call. A section without `steps` is one step, which has no name.
struct Step {
  Code code;
  std::string name;
  std::optional<Expression> condition;
  Launch launch;
  std::vector<ParameterSpec> parameters;
};

struct Template::Definition {
  // Reads and checks a template.json and its sources, for each section. Both share one definition,
  // unless a section has params, requirements or steps of its own. Throws InputError.
  static Definitions read(const std::filesystem::path& manifest);

  std::string name;
  std::string description;
  std::filesystem::path manifest;
  std::filesystem::path directory;

  Symbols symbols;
  std::size_t param_count = 0;
  // The params, then the facts that rendered text names. Together they fix a specialization.
  std::size_t compiled_count = 0;
  std::uint64_t required = 0;  // The params without a default.
  std::array<std::optional<Expression>, Scope::kSlots> defaults;
  // The params with a default, and those scalars with one that an expression names. Each comes
  // after the ones that its default names.
  std::vector<std::size_t> default_order;
  std::vector<Requirement> requirements;
  std::optional<std::vector<ArgumentSpec>> args;
  std::vector<DisjointPair> disjoint_pairs;
  std::optional<std::size_t> pass_slot;  // Of the dim `pass`, which `passes` declares.
  std::array<std::vector<Step>, kSectionNames.size()> sections;  // Empty for one that it lacks.
  std::optional<Section> stepped;                                // The section that has `steps`.
  std::vector<std::string> foreign_params;  // Those that only the other section has.

  Scope example;
  Scope fallback;
  // The params whose defaults are worked out again from the fallback's values, in order.
  std::vector<std::size_t> fallback_order;
  std::vector<std::vector<std::int64_t>> tune;  // For each param.
  std::vector<LayerUse> layers;

  // All of these throw InputError.
  [[noreturn]] void fail(std::string_view message) const;
  // The scope's step, or the first for a whole call.
  const Step& step(const Scope& scope, Section section) const;
  // Returns nullopt for a fact that the template does not use, and for another section's param.
  std::optional<std::size_t> slot_of(Name variable) const;
  // What the slot holds for `value`, which must be of its type and within its limits.
  std::int64_t accept(std::size_t slot, const Value& value) const;
  void bind(Scope& scope, std::size_t slot, const Value& value) const;
  bool is_foreign(std::string_view param) const;
};

}  // namespace stoker::templates

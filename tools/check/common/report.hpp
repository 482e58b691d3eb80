#pragma once

// What the checker finds. Both the command line and the checker's own program use these types.

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/ascend_chips.hpp>

namespace stoker::check {

struct Place {
  std::string file;
  std::uint32_t line = 0;    // From 1. It is 0 for a whole file.
  std::uint32_t column = 0;  // In bytes, from 1.
  std::uint32_t length = 0;
  std::string text;  // The whole line.

  friend auto operator<=>(const Place&, const Place&) = default;
};

enum class Severity : std::uint8_t { error, warning, unchecked };

enum class Rule : std::uint8_t {
  compile,
  entry,
  arguments,
  const_output,
  launch,
  data_path,
  capacity,
  copy_size,
  dtype,
  core_kind,
  flags,
  queue,
  tensor,
  trap,
  flow,
};

struct RuleInfo {
  std::string_view name;
  std::string_view summary;
};

inline constexpr std::array<RuleInfo, 15> kRules = {{
    {"compile", "The source compiles."},
    {"entry", "The entry exists and is a kernel."},
    {"arguments", "The count, order, types and sizes of args match the kernel's parameters."},
    {"const-output", "No tensor that is written is bound to a pointer to const."},
    {"launch", "The launch shape fits the kernel and the target."},
    {"data-path", "The chip has each data path, for the call that takes it."},
    {"capacity", "The buffers fit in each memory."},
    {"copy-size", "No copy is silently rounded down."},
    {"dtype", "The chip has each operation for its dtypes."},
    {"core-kind", "Each instruction is on the kind of core that can run it."},
    {"flags", "Each flag that is set is awaited, and each that is awaited is set."},
    {"queue", "Each queue is used in a way that cannot deadlock."},
    {"tensor", "Each tensor has memory of the right kind, alignment and size."},
    {"trap", "The kernel does not always fail an assertion or trap."},
    {"flow", "The kernel's control flow can be followed."},
}};

constexpr const RuleInfo& info_of(Rule rule) { return kRules[static_cast<int>(rule)]; }

struct Note {
  Place place;
  std::string message;

  friend auto operator<=>(const Note&, const Note&) = default;
};

struct Finding {
  Severity severity = Severity::error;
  Rule rule = Rule::compile;
  Place place;
  std::string message;
  std::vector<Note> notes;
};

struct Buffer {
  std::string name;
  std::uint64_t address = 0;
  std::uint32_t count = 1;  // 2 is a double buffer.
  std::uint64_t bytes = 0;  // Of each. It is 0 if only known at run time.
  Place place;
};

// One memory of one core.
struct Fill {
  ascend::Memory memory = ascend::Memory::ub;
  std::uint64_t capacity = 0;
  std::uint64_t used = 0;
  bool is_exact = true;  // Otherwise `used` is the least.
  std::vector<Buffer> buffers;
};

// A call that moves data, between one pair of tensors.
struct Move {
  ascend::Memory from = ascend::Memory::gm;
  ascend::Memory to = ascend::Memory::gm;
  std::string source;  // A buffer or an argument. Empty if it could be several.
  std::string destination;
  std::string call;
  std::string pipe;  // Empty if the chip lacks the path.
  Place place;

  friend auto operator<=>(const Move&, const Move&) = default;
};

// What an Ascend kernel does with the chip.
struct DataFlow {
  int arch = 0;  // It is 0 for any other kernel.
  std::uint32_t cube_cores = 0;
  std::uint32_t vector_cores = 0;
  std::vector<Fill> fills;
  std::vector<Move> moves;  // In program order.
  std::vector<std::string> vector_work;
  std::vector<std::string> cube_work;
};

// A type as far as a call has to agree with it. For a pointer, all but `spelling`, `kind` and
// `bytes` describe what it points to.
struct TypeShape {
  enum class Kind : std::uint8_t { pointer, value, reference };

  std::string spelling;
  Kind kind = Kind::value;
  std::uint32_t bytes = 0;
  bool is_const = false;
  // A dtype's name, "i16", "u16", "f64" or "void". Empty for a struct of several kinds of number.
  std::string element;
  std::uint32_t lanes = 1;  // 4 for a float4.
  std::string depends_on;   // In a kernel template, the type parameter that is the element.
};

struct Parameter {
  std::string name;
  TypeShape type;
  Place place;
};

struct TemplateParameter {
  enum class Kind : std::uint8_t { type, integer, boolean, choice, other };

  std::string name;
  Kind kind = Kind::other;
  std::vector<std::string> choices;
  bool has_default = false;
  std::string default_value;  // Empty unless it is a constant, or a type that has a dtype.
};

// `__shared__` in CUDA, and `__ubuf__` in Ascend C.
struct SharedArray {
  std::string name;
  std::uint64_t bytes = 0;  // It is 0 for one that is `extern`.
  std::uint32_t alignment = 1;
  Place place;
};

// What a kernel's source says about calling it. Zero means that it does not say.
struct Signature {
  std::string name;  // With its namespaces, and without template arguments.
  Place place;
  bool is_pattern = false;  // A template that is not instantiated.
  std::vector<TemplateParameter> template_parameters;
  std::vector<Parameter> parameters;
  std::uint32_t max_threads = 0;
  std::string max_threads_parameter;  // In a pattern, the template parameter that gives it.
  std::uint32_t max_cluster_blocks = 0;
  std::array<std::uint32_t, 3> block = {};  // Of __block_size__.
  std::array<std::uint32_t, 3> cluster = {};
  std::vector<SharedArray> shared;
  std::uint32_t cores = 0;  // As stoker::ascend::trait::kCores.
};

struct KernelReport {
  std::string name;
  std::string target;
  Signature signature;  // It has no name if the entry is not a kernel.
  DataFlow flow;
  std::vector<Finding> findings;
};

// "12,288"
std::string with_commas(std::uint64_t number);

// The static shared memory of the arrays, as the compiler lays them out.
std::uint64_t static_bytes(const std::vector<SharedArray>& arrays);

}  // namespace stoker::check

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// The options of nvcc and of gcc, and the one parser of their command lines. A recipe's flags are
// read as nvcc's whatever the target, since one template serves several.

namespace stoker::compile {

using Words = std::vector<std::string>;

// What an option is for.
enum class Role : std::uint8_t {
  operand,    // No option: a source, an object or a library.
  unknown,    // Not in the table.
  code,       // Steers the code or the messages, and names no file.
  host_only,  // The same, but means nothing to a compiler of device code alone.
  macro,
  include_directory,
  input,  // Names another file, directory or program that is read.
  option_file,
  forward,  // Its value is options for another program.
  target,
  phase,       // Stops before the link, with one output for each source.
  preprocess,  // Stops before compiling.
  link,
  output,
  depfile,
  side_effect,  // Writes files of its own, or prints what differs from run to run.
  question,     // Prints an answer and compiles nothing.
};

enum class Takes : std::uint8_t {
  nothing,
  value,   // As `-x v` or `-x=v`.
  list,    // The same, and the compiler splits it at commas.
  joined,  // Also as `-xv`.
  joined_list,
  suffix,  // Only as `-xv`, where v may be empty.
};

struct Option {
  std::string_view name;
  std::string_view long_name;
  Takes takes = Takes::nothing;
  Role role = Role::code;
};

using OptionTable = std::span<const Option>;

OptionTable nvcc_options();
// The start of nvcc_options(): those whose effect does not depend on where they stand among the
// others. Keys hold them in this order, so it must not change.
OptionTable nvcc_sorted_options();
// Those that take a value, or that decide whether a call can be cached. clang and bisheng share
// them.
OptionTable gcc_options();

// An option with its value, or an operand.
struct Argument {
  const Option* option;  // Never null.
  Words words;           // As given: one or two.
  std::string value;     // The end of the last word.

  Role role() const { return option->role; }
  // Whether the table has it under this short name, however it was spelt.
  bool is(std::string_view name) const { return option->name == name; }
  // The parts of a list. nvcc splits at commas, and its shell splits forwarded options at spaces.
  Words items() const;
  // The words, with another value.
  Words with_value(std::string_view other) const;
  // As one word: `name=value`.
  std::string joined() const;
};

// Also takes `-x v` in one word, as people write it in JSON. Throws InputError if the last word
// lacks its value.
std::vector<Argument> parse_options(const Words& words, OptionTable table = nvcc_options());

}  // namespace stoker::compile

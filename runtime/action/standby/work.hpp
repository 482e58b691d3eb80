#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/action/standby/call.hpp"
#include "runtime/action/standby/prefixes.hpp"

namespace stoker::action::standby {

// How a source is laid out if its preprocessor can pause. The names are relative to the working
// directory.
struct SourceLayout {
  std::string main;     // It may end with a comment line that differs between compiles.
  std::string headers;  // The directory of all other files that were written for the compile.
  std::string tail;     // The one among those that differs between compiles.
};

// A call, split into what it may share with others and what is its own.
struct Work {
  // Unset for a call that no standby can answer. Throws InputError.
  static std::optional<Work> of(const Call& call, const SourceLayout& layout);

  // The text that a standby reads before it pauses. Empty for a preprocessor.
  std::string shared_text(const Prefix& prefix) const;
  // Whether the key covers the content of this file, so that its stamp does not matter.
  bool covers(std::string_view relative_path) const;

  Call call;
  SourceLayout layout;

  // A standby's command, input and working directory. They hold placeholders.
  std::vector<std::string> shared_command;
  std::string shared_input;
  std::string shared_directory;
  std::string shared_source;
  Digest key;  // Covers those, and the program.
  std::vector<Prefix> prefixes;

  std::vector<std::string> values;  // Of the placeholders.
  std::string text;                 // The preprocessed input.
  std::string standard_output;      // The file for it, if it is a result.
  std::vector<std::string> outputs;
};

// The positions of the words that name files which cicc or cudafe++ reads or writes.
std::vector<std::size_t> file_arguments(const std::vector<std::string>& command);

// Whether some of a placeholder is in the text.
bool shows_placeholder(std::string_view text);

}  // namespace stoker::action::standby

#pragma once

#include <string>
#include <string_view>

#include <stoker/value.hpp>

#include "runtime/jits/compile_command.hpp"

namespace stoker::jits {

// A compiler call as the history keeps it. It has copies of the files that the JIT generated, and
// only the paths of those that are installed, so a replay sees today's version of a library.
struct SavedCall {
  std::string compiler;
  std::string version;  // What the compiler answered to --version. Empty if it was not run.
  Words pattern;
  std::string directory;
  std::string private_directories;
  std::string source;  // An absolute path.
  TextValues variables;
  // Each root's path, and the name of a file that was read there, which tells where it has moved.
  TextValues roots;
  Words toolkit_roots;
  TextValues files;  // Absolute paths and contents.

  // As fields; see action/fields.hpp.
  std::string serialize() const;
  static SavedCall parse(std::string_view text);
};

// `files` are the absolute paths of the source and the headers that the command reads.
SavedCall save_call(const CompileCommand& command, const Words& files);

struct RestoredCall {
  CompileCommand command;
  Digest identity;  // Equal for saved calls that come to the same compile today.
};

// The call as it would be made today, with its outputs in `scratch`. What is gone of its generated
// files is written there too. INCLUDE_PATH says where libraries have moved to. Throws InputError.
RestoredCall restore_call(const SavedCall& saved, const fs::path& scratch,
                          const Settings& settings);

}  // namespace stoker::jits

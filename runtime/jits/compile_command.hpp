#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <stoker/error.hpp>

#include "runtime/action/cache/action.hpp"
#include "runtime/compile/options.hpp"
#include "runtime/settings/settings.hpp"

// A call of nvcc or of a C++ compiler, read as an action.

namespace stoker::jits {

using compile::Words;

// `stoker exec` lists the directories of the JITs' own caches in this variable, with colons.
inline constexpr const char* kPrivateDirectoryVariable = "STOKER_PRIVATE_DIR";

// Whether an absolute path lies in one of the directories of such a list.
bool is_private(const fs::path& path, std::string_view directories);

// A call that only the real compiler can serve. what() is a few words without paths, since reports
// count calls by it.
class PassOn : public InputError {
 public:
  enum class Work : std::uint8_t { compile, other };

  explicit PassOn(const std::string& reason, Work work = Work::compile)
      : InputError(reason), work_(work) {}
  // False for a link, for preprocessing, and for a question such as --help.
  bool compiles() const { return work_ != Work::other; }

 private:
  Work work_;
};

// What a JIT asked for.
struct Invocation {
  std::string compiler;  // "nvcc", or the name or path of a C or C++ compiler.
  Words arguments;
  fs::path directory;
  TextMap environment;
};

// The real program for Invocation::compiler. Throws ToolchainError.
fs::path find_real_compiler(const std::string& compiler, const Settings& settings);

// Whether a file's name is that of C, C++, CUDA or assembly source.
bool is_source_file(const fs::path& file);

// The compile of one source file into one output.
class CompileCommand : public action::Action {
 public:
  // `program` is the real compiler, or empty. Throws PassOn.
  CompileCommand(const Invocation& call, const fs::path& program);

  Words arguments_for(const fs::path& scratch) const override;
  std::string names_in_output(const std::string& result, const fs::path& scratch,
                              const Rerun& rerun) const override;
  std::string metadata(const action::Observation& seen, const Rerun& rerun) const override;
  // The same for a call that was not run.
  std::string metadata() const;

  // For a replay: puts the outputs in `scratch`, and makes __FILE__ leave out `mirror`, below which
  // the sources have been restored.
  void redirect(const fs::path& scratch, const fs::path& mirror);

  // The arguments, with the given paths in place of a pattern's marks.
  static Words fill(const Words& pattern, const Words& roots, const fs::path& scratch);
  // The variables that change a compiler's output, which are part of the key.
  static std::span<const char* const> keyed_variables();

  std::string compiler;
  Words pattern;  // The arguments, with a mark in place of each root and output.
  std::string source;
  // For a replay: the serialized SavedCall that the new entry keeps, with no path of the mirror.
  std::string replayed;

 private:
  bool is_nvcc() const { return compiler == "nvcc"; }
  compile::OptionTable options() const {
    return is_nvcc() ? compile::nvcc_options() : compile::gcc_options();
  }
  void read_outputs(const std::vector<compile::Argument>& arguments);
  Words marked(const compile::Argument& argument);
  std::string marked_directory(std::string path);
  void classify_roots(const std::vector<compile::Argument>& arguments);

  Words arguments_;
  bool has_only_line_table_ = false;
};

}  // namespace stoker::jits

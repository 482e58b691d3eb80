#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/process.hpp"
#include "runtime/action/inputs.hpp"
#include "runtime/action/standby/usage.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::compile {

// What a compiler process gets from the Runtime that starts it.
struct ProcessEnv {
  const Settings& settings;
  std::function<bool()> cancelled;
  std::function<void(const std::string&)> print;
};

// A private directory in which one step of a compile runs its programs. The names that it hands out
// hold only letters, digits and `_./+-`, so they are safe even where a compiler starts a shell.
class CompileDir {
 public:
  // What one CompileDir can hand on to another.
  struct Directory {
    explicit Directory(const Settings& settings);

    TempDirectory files;
    Descriptor in_use;
    TextValues aliases;  // Safe name, original path.
  };

  // In a new directory, unless it is given one.
  CompileDir(const ProcessEnv& host, const Recipe& recipe,
             std::shared_ptr<Directory> directory = nullptr);

  const fs::path& directory() const { return directory_->files.path(); }
  void write(const std::string& name, std::string_view bytes) const;
  // Throws CompileError if the file is missing or empty, whatever the compiler's exit status was.
  std::string read_output(const std::string& name) const;

  // A safe name for a directory: its own path if that is plain, else a link to it. A directory
  // below kEmbeddedRoot is written out first.
  std::string safe_directory(const std::string& directory);
  // Writes the recipe's text, and returns the line with which a main file includes it.
  std::string include_source();
  // `-include FILE` for a header that holds the recipe's defines. Empty if there are none.
  std::vector<std::string> define_flags();
  // `-I DIR` and `-isystem DIR` for the recipe's directories. Those that are in `own_directories`,
  // which the compiler searches anyway, keep their place there: /usr/include must stay behind the
  // C++ library.
  std::vector<std::string> include_flags(const std::vector<std::string>& own_directories);

  // Runs a program here, in its own process group and under COMPILE_TIMEOUT, and observes it. It
  // gets environment_of() the recipe, a private TMPDIR, and `variables`.
  // Throws ToolchainError if it cannot start, CompileError if time runs out, and Cancelled.
  ProcessResult run(const std::vector<std::string>& command,
                    const TextValues& variables = {}) const;
  // Returns the output, with the user's own paths in place of the safe names. Throws it as a
  // CompileError if the program fails.
  std::string run_compiler(const std::vector<std::string>& command,
                           const TextValues& variables = {}) const;

  // Lets run_front_end() use standby compilers. `expects_more` is as in standby::Options.
  void allow_standbys(cache::Cache& store, bool expects_more);
  // As run_compiler(), on a file `main` that it writes, which holds the recipe's text and then
  // `entries`. The source is laid out so that a standby has little left to read.
  std::string run_front_end(std::vector<std::string> command, const std::string& main,
                            std::string_view entries);
  const action::standby::Usage& standby_usage() const { return standby_usage_; }

  // Tells the user of a choice that the toolchain made.
  void say(const std::string& text) const { host_.print(text); }

  // The parts of run_compiler(), for a compiler that runs in this process.
  bool cancelled() const { return host_.cancelled(); }
  void announce(const std::vector<std::string>& command) const;
  std::string with_original_paths(std::string output) const;

  // The path behind a name that a compiler printed. Empty for a file that was written here.
  std::string original_path(const std::string& name) const;
  action::Observation& observation() { return seen_; }
  // The inputs of all that has run here. Throws CompileError if a relative path led out of this
  // directory to a file, which is then nobody's intention.
  action::Recording inputs(const action::Places& places, action::StampCache& stamps) const;

 private:
  ProcessResult observe(const std::vector<std::string>& command, const TextValues& variables,
                        action::standby::Options* standbys) const;
  std::string output_of(ProcessResult result) const;
  void write_source(const std::string& name, std::size_t from, std::string_view more) const;

  const ProcessEnv& host_;
  const Recipe& recipe_;
  std::shared_ptr<Directory> directory_;
  mutable action::Observation seen_;
  cache::Cache* standby_store_ = nullptr;
  bool expects_more_ = false;
  action::standby::Usage standby_usage_;
};

}  // namespace stoker::compile

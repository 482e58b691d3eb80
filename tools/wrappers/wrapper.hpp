#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <stoker/runtime.hpp>

#include "runtime/jits/compiler_call.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::wrappers {

using jits::CompilerCall;
using jits::Words;

// A program that a wrapper takes the place of.
struct Tool {
  std::string_view name;
  std::string_view targets;           // What the names of its targets start with.
  fs::path (*find)(const Settings&);  // Throws ToolchainError.
};

// What stoker-nvcc and stoker-bisheng have in common.
class Wrapper {
 public:
  // `variables` replace the process's own, also for the real tool. Throws InputError for a bad
  // setting.
  explicit Wrapper(const TextMap& variables = {});

  const Settings& settings() const { return settings_; }

  // Answers --version, else runs `cached`. If that throws for any reason but a signal or the miss
  // policy, the real tool gets the arguments, so every failure is in its words and has its status.
  void serve(const Tool& tool, const Words& arguments, const std::function<void()>& cached) const;

  // The directories that a C++ compiler on this machine searches without being told.
  Words system_directories() const;

  // From the store, or compiled into it.
  Binary obtain(const CompilerCall& call) const;

  // Runs the real tool in `directory`. Returns whether it succeeded.
  bool run(const Tool& tool, const Words& arguments, const fs::path& directory) const;

 private:
  [[noreturn]] void become(const fs::path& program, const Words& arguments) const;
  void answer_version(const Tool& tool, const Words& arguments) const;

  TextMap environment_;  // For the real tool.
  RuntimeOptions options_;
  Settings settings_;
};

// Writes a compiler's output, without making its directory.
void write_output(const fs::path& file, std::string_view bytes);

// A wrapper's main(): runs `work`, and turns what it throws into a message and a status.
int exit_status_of(std::string_view program, const std::function<void()>& work);

}  // namespace stoker::wrappers

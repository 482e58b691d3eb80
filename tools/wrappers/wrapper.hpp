#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/action/event_log.hpp"
#include "runtime/jits/compile_command.hpp"
#include "runtime/jits/compiler_call.hpp"
#include "runtime/launch/kernel_compiler.hpp"

namespace stoker::wrappers {

using jits::CompilerCall;
using jits::PassOn;
using jits::Words;

// A program that a wrapper takes the place of.
struct Tool {
  std::string name;
  std::function<fs::path(const Settings&)> find;  // Throws ToolchainError.
};

// The compiler has refused a source, and what() is what it printed.
class SourceRefused : public CompileError {
 public:
  using CompileError::CompileError;
};

// What the wrappers have in common. One serves one call.
class Wrapper {
 public:
  // `variables` replace the process's own, also for the real tool.
  explicit Wrapper(const TextMap& variables = {});
  ~Wrapper();

  const Settings& settings() const { return settings_; }

  // Answers --version, and otherwise returns the status that `cached` gives. If that throws PassOn,
  // or runs into trouble of Stoker's own, this process becomes the real tool.
  int serve(const Tool& tool, const Words& arguments, const std::function<int()>& cached);

  // Serves a compile from the action cache, and returns its status. After a miss, `otherwise` may
  // still serve it in another way, and returns whether it did.
  int compile(const Tool& tool, const Words& arguments,
              const std::function<bool()>& otherwise = {});

  // A kernel from the store, which may also come from a template or a plan. nullopt on a miss.
  std::optional<compile::Artifact> find_kernel(const CompilerCall& call);
  // Compiles one that missed. Throws SourceRefused, ToolchainError, and MissError under ON_MISS.
  compile::Artifact compile_kernel(const CompilerCall& call);
  // On the virtual GPU, leaves one that missed to be compiled later, and writes a placeholder.
  // Returns false, and does nothing, if the call needs the real kernel.
  bool defer_kernel(const Tool& tool, const CompilerCall& call);
  // Tells the report of a kernel that find_kernel() has found.
  void log_hit(const CompilerCall& call);

  // Runs the real tool in `directory`. Returns whether it succeeded.
  bool run(const Tool& tool, const Words& arguments, const fs::path& directory);

  // Empty on a machine that does not have it.
  fs::path real_program(const Tool& tool) const;

 private:
  core::KernelCompiler& compiler();
  compile::Request request_for(const CompilerCall& call);
  TextMap environment_for(const fs::path& program) const;
  [[noreturn]] void become(const fs::path& program, const Words& arguments) const;
  [[noreturn]] void pass_on(const Tool& tool, const Words& arguments, const PassOn& reason);
  void answer_version(const Tool& tool, const Words& arguments);
  // Applies ON_MISS to a compile that is about to start.
  void check_may_compile(const std::string& name, const std::string& reason,
                         const std::function<void()>& add_to_history);
  void check_may_compile(const compile::Request& request);
  void add_to_history(const compile::Request& request);
  void log_event(action::Event event) const;

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const TextMap environment_;  // For the real tool.
  std::string bad_setting_;
  RuntimeOptions options_;
  const Settings settings_;
  std::string jit_;
  std::string miss_reason_;  // Of the last find_kernel().
  std::optional<core::KernelCompiler> compiler_;
};

// Removes and returns the compiler's name if the wrapper was called as a launcher, as in
// `stoker-nvcc /path/to/nvcc -c a.cu`.
std::optional<std::string> take_launched_program(Words& arguments);

// A wrapper's main(): returns the status of `work`, or turns what it throws into a message.
int exit_status_of(std::string_view program, const std::function<int()>& work);

}  // namespace stoker::wrappers

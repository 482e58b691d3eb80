#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include <stoker/error.hpp>

#include "base/files.hpp"

namespace stoker {

struct Process {
  std::vector<std::string> command;      // The first word is a path.
  std::vector<std::string> environment;  // NAME=value
  fs::path directory;
  std::chrono::seconds time_limit;
  bool separate_errors = false;  // Keeps stdout and stderr apart, and adds nothing to either.
};

struct ProcessResult {
  bool succeeded = false;
  // stdout and stderr together, and on failure how the program ended. Or stdout alone.
  std::string output;
  std::string errors;      // stderr, with separate_errors.
  int status = 0;          // As a shell gives it: 128 and the number for a signal.
  bool truncated = false;  // It printed more than is kept.
};

// A compiler was stopped at its time limit.
class CompileTimeout : public CompileError {
 public:
  using CompileError::CompileError;
};

// As execve() takes them. The result borrows from `words`.
std::vector<char*> pointers_to(const std::vector<std::string>& words);

// Runs a program with no input, in its own process group, which is gone on return. No shell reads
// its words. Throws ToolchainError if it cannot start, CompileError if time runs out, and
// Cancelled.
ProcessResult run_process(const Process& process, const std::function<bool()>& cancelled);

}  // namespace stoker

#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace stoker {

struct Process {
  std::vector<std::string> command;      // The first word is a path.
  std::vector<std::string> environment;  // NAME=value
  fs::path directory;
  std::chrono::seconds time_limit;
};

struct ProcessResult {
  bool succeeded = false;
  std::string output;  // stdout and stderr together. On failure it ends with how the program ended.
};

// As execve() takes them. The result borrows from `words`.
std::vector<char*> pointers_to(const std::vector<std::string>& words);

// Runs a program without a shell, in its own process group, which is gone on return.
// Throws ToolchainError if it cannot start, CompileError if time runs out, and Cancelled.
ProcessResult run_process(const Process& process, const std::function<bool()>& cancelled);

}  // namespace stoker

#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/files.hpp"

namespace stoker::cli::exec {

// A command, with every process that it starts. A keeper process stands above them, adopts those
// that lose their parent, and kills all of them when the command ends or this process does.
class ProcessTree {
 public:
  using OnLine = std::function<void(std::string_view)>;

  // Call hold_signals() first, and start no thread before this. Throws Error.
  ProcessTree(const std::vector<std::string>& command, const TextMap& environment, OnLine on_line);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  // Stops the tree, and waits for its end.
  ~ProcessTree();

  // Passes the tree's output on for a moment, and shows each line to `on_line`. Returns the
  // command's status, as a shell gives it, once no process is left.
  std::optional<int> watch(std::chrono::milliseconds moment);

  // Sends the command SIGTERM. What is left after a few seconds is killed.
  void stop();

 private:
  struct Output {
    Descriptor pipe;
    std::FILE* destination = nullptr;
    std::string unfinished_line;
  };

  void pass_on(Output& output);

  OnLine on_line_;
  std::array<Output, 2> outputs_;
  Descriptor lifeline_;  // The keeper stops the tree once this is closed.
  pid_t keeper_ = 0;
  std::optional<int> status_;
};

}  // namespace stoker::cli::exec

#pragma once

#include <string>
#include <vector>

#include "tests/bench/support/workload.hpp"

namespace stoker::bench {

// Kernels in the form that each contender takes: a plan for Stoker, and for the others one file
// each, which takes the kernel's address in host code.
class Suite {
 public:
  struct Item {
    std::string directory;  // Of its template.
    TextValues values;
    Source source;
    std::string text;
    fs::path file;
    Command flags;  // Beyond nvcc's target, standard and optimization, and `include_dirs`.
  };

  Suite(std::string name, const std::vector<Workload>& workloads);

  // Lacks the phase, the input and the output.
  Command nvcc_command(const Item& item) const;
  // Stoker's settings, as arguments of `env`.
  Command settings(const fs::path& store) const;

  const TempDirectory directory;
  const std::string name;
  const fs::path plan = directory / "plan.json";
  std::vector<std::string> include_dirs;
  std::vector<Item> items;
};

}  // namespace stoker::bench

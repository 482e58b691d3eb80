#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/files.hpp"
#include "tests/bench/support/processes.hpp"

namespace stoker::bench {

inline constexpr const char* kTarget = "sm_90a";

// Distinct kernels of one template.
struct Workload {
  std::string directory;
  std::vector<TextValues> kernels;
  std::vector<std::string> include_dirs;

  Workload slice(std::size_t from, std::size_t to) const;
  // For a Runtime that compiles these kernels into `store`.
  RuntimeOptions options(const fs::path& store) const;
  // As JSON, where the plan finds the template at `path`.
  std::string plan_item(std::string_view path) const;
};

// Of examples/deepgemm, at DeepSeek-V3's shapes. A fixed shuffle makes any first few a fair sample
// of the tile sizes. Needs STOKER_DEEPGEMM_INCLUDE.
Workload deepgemm_kernels(std::size_t count);
// The same template and headers, with no kernels chosen.
Workload deepgemm_template();
// At most 16.
Workload block_sorts(std::size_t count);

// Each built-in template's example, from the source tree's directories. With `few`, only two.
std::vector<Workload> builtin_kernels(bool few);

// Compares the names and bytes of the `.text` sections.
bool has_same_machine_code(std::string_view cubin, std::string_view other);

struct Compiled {
  Cost cost;
  std::vector<std::string> cubins;  // In the workload's order.
};

// The baseline: one nvcc for each kernel, on a file that takes the kernel's address in host code.
Compiled compile_each_with_nvcc(const Workload& workload);

// Runs `stoker prewarm`, and reads the cubins back from the store.
Compiled prewarm(const Workload& workload, const fs::path& store);

// Prints how many kernels have their baseline's machine code, and throws unless all do.
void require_same_machine_code(const Compiled& baseline, const Compiled& batched);

// Prewarms the workload into an empty store, and prints how that compares with its baseline.
// Throws if the machine code of any kernel differs.
Cost compare_prewarm(const Workload& workload, const Compiled& baseline, double target_ratio);

}  // namespace stoker::bench

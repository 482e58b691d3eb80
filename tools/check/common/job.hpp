#pragma once

// What `stoker` asks of `stoker-check`, and the files that the two exchange.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/outline.hpp>

#include "tools/check/common/report.hpp"

namespace stoker::check {

// Where the declarations of a source's language come from.
enum class Headers : std::uint8_t {
  cuda_toolkit,
  cuda_on_cpu,    // Stoker's own, for the target `host`.
  cuda_stand_in,  // The same, for a GPU on a machine without a toolkit.
  ascend,         // Stoker's own.
};

// Kernels that differ only in their entry, arguments and launch, and so share one parse.
struct Job {
  std::vector<KernelOutline> kernels;
  Headers headers = Headers::ascend;
  std::string file;                    // What the source is called in findings.
  std::vector<std::string> arguments;  // For Clang.
  bool lists_kernels = false;          // Report each kernel that is declared, and check nothing.
};

// A format for one version of both programs. Decoding throws InputError for any other.
std::string encode(const Job& job);
std::string encode(const std::vector<KernelReport>& reports);
Job decode_job(std::string_view bytes);
std::vector<KernelReport> decode_reports(std::string_view bytes);

}  // namespace stoker::check

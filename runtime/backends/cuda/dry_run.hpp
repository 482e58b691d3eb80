#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::backends::cuda {

// What `nvcc --dryrun -cubin` says it would run. Each command is without its input and output.
struct DryRun {
  // Throws ToolchainError if a stage is missing.
  explicit DryRun(std::string_view output);

  // The value of a `-DNAME=value` that the preprocessor gets.
  std::string macro(std::string_view name) const;
  // Every stage's options, less those that name a file or directory.
  std::string options() const;

  std::map<std::string, std::string, std::less<>> variables;
  std::vector<std::string> preprocessor;
  std::vector<std::string> cicc;
  std::vector<std::string> ptxas;
  std::vector<std::string> cicc_with_files;
};

// The source file that the dry run must be given.
inline constexpr const char* kMainFile = "kernel.cu";

}  // namespace stoker::backends::cuda

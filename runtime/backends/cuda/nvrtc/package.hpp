#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda::nvrtc {

// The files of one NVRTC, in a toolkit, a conda environment or NVIDIA's wheels.
struct Package {
  fs::path root;
  fs::path library;
  // NVRTC opens this library by its bare name, so one that the process has loaded already wins.
  fs::path builtins;
  std::string builtins_name;
  std::vector<std::string> include_dirs;  // They need not exist.
};

// Loads nothing. Throws ToolchainError, which says where it looked.
Package find_package(const Settings& settings);

// The file behind a library name that the process has loaded, or an empty path.
fs::path loaded_library(const std::string& name);

}  // namespace stoker::backends::cuda::nvrtc

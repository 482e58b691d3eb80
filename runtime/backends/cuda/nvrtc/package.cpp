#include "runtime/backends/cuda/nvrtc/package.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <optional>

#include <stoker/error.hpp>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/backends/cuda/toolkit.hpp"

namespace stoker::backends::cuda::nvrtc {
namespace {

// The newest whose name is `prefix` and a version of so many parts. Only that name is in every
// kind of installation, and it is the one that the loader knows.
fs::path library_in(const fs::path& directory, const std::string& prefix, std::size_t parts) {
  for (const fs::path& file : versions_in(directory, prefix)) {
    const std::string version = file.filename().string().substr(prefix.size());
    if (split(version, '.').size() == parts) return file;
  }
  return {};
}

std::vector<std::string> include_dirs_of(const fs::path& base) {
  if (base.filename() != "cuda_nvrtc") return {base / "include", base / "include/cccl"};
  // CUDA 12 has a directory for each wheel.
  const fs::path wheels = base.parent_path();
  return {wheels / "cuda_runtime/include", wheels / "cuda_cccl/include",
          wheels / "cuda_nvcc/include"};
}

std::optional<Package> package_in(const fs::path& root) {
  std::vector<fs::path> bases = versions_in(root / "targets", "");
  bases.push_back(root);
  for (const fs::path& base : bases) {
    for (const char* directory : {"lib64", "lib"}) {
      const fs::path library = library_in(base / directory, "libnvrtc.so.", 1);
      if (library.empty()) continue;
      const std::string major = library.extension().string().substr(1);
      const fs::path builtins =
          library_in(base / directory, "libnvrtc-builtins.so." + major + ".", 1);
      if (builtins.empty()) continue;
      const fs::path loaded = loaded_library(builtins.filename());
      return Package{root, library, loaded.empty() ? builtins : loaded, builtins.filename(),
                     include_dirs_of(base)};
    }
  }
  return std::nullopt;
}

}  // namespace

Package find_package(const Settings& settings) {
  std::vector<std::string> tried;
  for (const fs::path& root : toolkit_roots(settings)) {
    if (auto package = package_in(root)) return std::move(*package);
    tried.push_back(root);
  }
  throw action::NoToolchain(
      fmt::format("{} is on, and there is no libnvrtc with its libnvrtc-builtins below {}. Set "
                  "CUDA_HOME, or install the wheel nvidia-cuda-nvrtc",
                  settings.spelling("USE_NVRTC"), join(tried, ", ")));
}

fs::path loaded_library(const std::string& name) {
  const ForkGuard guard;
  void* handle = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return {};
  const link_map* map = nullptr;
  fs::path file =
      ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
  ::dlclose(handle);
  return file;
}

}  // namespace stoker::backends::cuda::nvrtc

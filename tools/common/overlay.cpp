#include "tools/common/overlay.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "runtime/backends/ascend/toolkit.hpp"
#include "runtime/backends/cuda/toolkit.hpp"

namespace stoker::wrappers {
namespace {

namespace ascend = backends::ascend;

// A serving image's CANN may have no compiler.
fs::path cann_root(const Settings& settings) {
  std::string problem = "bisheng lies outside any toolkit: set ASCEND_HOME_PATH to CANN's root";
  try {
    if (fs::path root = ascend::find_toolkit(settings).root; !root.empty()) return root;
  } catch (const ToolchainError& error) {
    problem = error.what();
  }
  for (const fs::path& root : ascend::possible_roots(settings)) {
    if (fs::is_directory(root)) return root;
  }
  throw ToolchainError(problem);
}

void link_contents(const fs::path& real, const fs::path& directory) {
  fs::create_directory(directory);
  if (!fs::is_directory(real)) return;
  for (const fs::path& item : fs::directory_iterator(real))
    fs::create_symlink(item, directory / item.filename());
}

// Turns the links along `below` into directories of links, so that nothing is written through them.
fs::path own_directory(fs::path directory, const fs::path& below) {
  for (const fs::path& step : below) {
    directory /= step;
    const fs::path real = fs::is_symlink(directory) ? fs::read_symlink(directory) : fs::path();
    if (!real.empty()) fs::remove(directory);
    link_contents(real, directory);
  }
  return directory;
}

void check_replaceable(const fs::path& directory, const fs::path& root) {
  const fs::path inside = fs::weakly_canonical(directory).lexically_relative(fs::canonical(root));
  if (*inside.begin() != "..")
    throw InputError(fmt::format("{} lies in the toolkit {}", directory.string(), root.string()));
  if (!fs::exists(directory) || (fs::is_directory(directory) && fs::is_empty(directory))) return;
  const auto is_a_file = [](const fs::directory_entry& item) {
    return !item.is_symlink() && !item.is_directory();
  };
  if (ascend::behind_overlay(directory) == directory ||
      std::ranges::any_of(fs::recursive_directory_iterator(directory), is_a_file)) {
    throw InputError(
        fmt::format("{} holds other things than an overlay; name a new or empty directory",
                    directory.string()));
  }
}

}  // namespace

void write_cuda_overlay(const fs::path& directory, const fs::path& root) {
  link_contents(root, directory);
  fs::create_directory_symlink(root, directory / backends::cuda::kOverlayLink);
  fs::remove(own_directory(directory, "bin") / "nvcc");

  // Naming /usr/include with -isystem puts it ahead of the C++ library's headers, which breaks
  // them.
  if (root == "/usr") fs::remove(directory / "include");

  // JITs link with -L$CUDA_HOME/lib64 -lcudart. NVIDIA's wheels have neither that directory nor
  // that name, and its runtime images lack the name.
  if (!fs::exists(root / "lib64") && fs::exists(root / "lib")) {
    fs::remove(directory / "lib64");
    fs::create_directory_symlink(root / "lib", directory / "lib64");
  }
  const auto runtimes = backends::cuda::versions_in(directory / "lib64", "libcudart.so.");
  if (!runtimes.empty() && !fs::exists(fs::symlink_status(directory / "lib64/libcudart.so")))
    fs::create_symlink(runtimes.front().filename(),
                       own_directory(directory, "lib64") / "libcudart.so");
}

fs::path write_cann_overlay(const fs::path& directory, const fs::path& wrapper,
                            const Settings& settings) {
  fs::path root = absolute_path(cann_root(settings));
  check_replaceable(directory, root);
  fs::create_directories(directory);
  for (const fs::path& earlier : fs::directory_iterator(directory)) fs::remove_all(earlier);

  fs::create_directory_symlink(root, directory / ascend::kOverlayLink);
  link_contents(root, directory);
  const fs::path programs = own_directory(directory, "bin");
  for (const char* name : {"bisheng", "ld.lld"}) {
    fs::remove(programs / name);
    fs::create_symlink(wrapper, programs / name);
  }

  // DeepJIT insists on this directory, on any kind of host and even if it compiles nothing.
  const fs::path host = "aarch64-linux";
  if (!fs::exists(fs::symlink_status(directory / host)) && fs::exists(root / "x86_64-linux"))
    fs::create_directory_symlink(root / "x86_64-linux", directory / host);
  const fs::path headers = host / "asc/include/adv_api";
  if (!fs::exists(directory / headers)) own_directory(directory, headers);
  return root;
}

}  // namespace stoker::wrappers

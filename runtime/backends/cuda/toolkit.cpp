#include "runtime/backends/cuda/toolkit.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {
namespace {

constexpr std::array<const char*, 2> kRootVariables = {"CUDA_HOME", "CUDA_PATH"};

// The toolkit that a variable names, or the one behind it if it names an overlay.
fs::path named_root(const Settings& settings, const char* variable) {
  const fs::path root = settings.variable(variable);
  std::error_code error;
  const fs::path real = root.empty() ? root : fs::read_symlink(root / kOverlayLink, error);
  return error ? root : real;
}

// CUDA 13's wheels share a directory. Of CUDA 12's, only NVRTC's holds a compiler.
void add_wheels(const fs::path& packages, std::vector<fs::path>& roots) {
  for (const char* prefix : {"cu1", "cuda_nvrtc"}) {
    for (fs::path& wheel : versions_in(packages / "nvidia", prefix))
      roots.push_back(std::move(wheel));
  }
}

// Where Stoker itself came in a wheel, its neighbours are found without an activated environment.
void add_neighbouring_wheels(std::vector<fs::path>& roots) {
  Dl_info own{};
  if (::dladdr(kRootVariables.data(), &own) == 0 || own.dli_fname == nullptr) return;
  for (fs::path directory = own.dli_fname; directory.has_relative_path();
       directory = directory.parent_path()) {
    if (directory.native().ends_with("-packages")) return add_wheels(directory, roots);
  }
}

// The toolkits of the Python and conda environments in use.
std::vector<fs::path> environment_toolkits(const Settings& settings) {
  std::vector<fs::path> prefixes = {settings.variable("VIRTUAL_ENV"),
                                    settings.variable("CONDA_PREFIX")};
  if (const auto python = action::find_program("python3", action::program_path(settings))) {
    prefixes.push_back(python->parent_path().parent_path());
  }
  if (const fs::path home = settings.variable("HOME"); !home.empty())
    prefixes.push_back(home / ".local");

  std::vector<fs::path> roots;
  add_neighbouring_wheels(roots);
  for (const fs::path& prefix : prefixes) {
    if (prefix.empty()) continue;
    for (const fs::path& python : versions_in(prefix / "lib", "python3")) {
      for (const char* packages : {"site-packages", "dist-packages"}) {
        add_wheels(python / packages, roots);
      }
    }
    if (prefix == settings.variable("CONDA_PREFIX")) roots.push_back(prefix);
  }
  return roots;
}

// nvcc finds its toolkit from the path that it is called by, so a link from elsewhere has to be
// followed.
fs::path beside_its_profile(const fs::path& nvcc) {
  std::error_code ignored;
  const fs::path real = fs::canonical(nvcc, ignored);
  const auto has_profile = [&](const fs::path& path) {
    return fs::exists(path.parent_path() / "nvcc.profile", ignored);
  };
  return !has_profile(nvcc) && has_profile(real) ? real : nvcc;
}

std::vector<fs::path> unnamed_toolkits(const Settings& settings) {
  std::vector<fs::path> roots = environment_toolkits(settings);
  roots.insert(roots.end(), {"/usr/local/cuda", "/opt/cuda"});
  for (fs::path& root : versions_in("/usr/local", "cuda-")) roots.push_back(std::move(root));
  return roots;
}

}  // namespace

std::vector<fs::path> versions_in(const fs::path& parent, std::string_view prefix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator item(parent, error), end; !error && item != end;
       item.increment(error)) {
    if (item->path().filename().native().starts_with(prefix)) paths.push_back(item->path());
  }
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return paths;
}

std::vector<fs::path> toolkit_roots(const Settings& settings) {
  std::vector<fs::path> roots;
  const auto add_root_of = [&](const std::string& name) {
    if (const auto nvcc = action::find_compiler(name, action::program_path(settings), settings))
      roots.push_back(beside_its_profile(*nvcc).parent_path().parent_path());
  };
  if (!settings.nvcc_compiler.empty()) add_root_of(settings.nvcc_compiler);
  for (const char* variable : kRootVariables) {
    if (settings.variable(variable).empty()) continue;
    roots.push_back(absolute_path(named_root(settings, variable)));
    return roots;
  }
  add_root_of("nvcc");
  for (const fs::path& root : unnamed_toolkits(settings)) roots.push_back(absolute_path(root));
  return roots;
}

fs::path find_nvcc(const Settings& settings) {
  const auto is_real = [&](const fs::path& nvcc) {
    return !action::leads_to_wrapper(nvcc, settings);
  };
  if (!settings.nvcc_compiler.empty()) {
    const fs::path nvcc =
        action::program_from_setting(settings, "NVCC_COMPILER", settings.nvcc_compiler);
    if (is_real(nvcc)) return beside_its_profile(nvcc);
  }
  // A toolkit that is named is the only one. Serving images name one that has no compiler.
  for (const char* variable : kRootVariables) {
    const fs::path root = named_root(settings, variable);
    if (root.empty()) continue;
    const fs::path nvcc = absolute_path(root / "bin/nvcc");
    if (!action::is_executable(nvcc))
      action::refuse_root("nvcc", root, settings,
                          fmt::format("{} is {}, which has no bin/nvcc", variable, root.string()));
    if (is_real(nvcc)) return beside_its_profile(nvcc);
  }
  if (const auto nvcc = action::find_compiler("nvcc", action::program_path(settings), settings))
    return beside_its_profile(*nvcc);

  for (const fs::path& root : unnamed_toolkits(settings)) {
    const fs::path nvcc = absolute_path(root / "bin/nvcc");
    if (action::is_executable(nvcc) && is_real(nvcc)) return beside_its_profile(nvcc);
  }
  throw action::NoToolchain(
      fmt::format("nvcc is not on PATH, in /usr/local/cuda* or /opt/cuda, or in the Python or "
                  "conda environment. Set CUDA_HOME or {}, "
                  "or install the CUDA toolkit",
                  settings.spelling("NVCC_COMPILER")));
}

}  // namespace stoker::backends::cuda

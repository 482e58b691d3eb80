#include "tools/wrappers/overlay.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "runtime/backends/ascend/toolkit.hpp"

namespace stoker::stand_ins {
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

void link_contents(const fs::path& real, const fs::path& folder) {
  fs::create_directory(folder);
  if (!fs::is_directory(real)) return;
  for (const fs::path& item : fs::directory_iterator(real))
    fs::create_symlink(item, folder / item.filename());
}

// Turns the links along `below` into folders of links, so that nothing is written through them.
fs::path own_folder(fs::path folder, const fs::path& below) {
  for (const fs::path& step : below) {
    folder /= step;
    const fs::path real = fs::is_symlink(folder) ? fs::read_symlink(folder) : fs::path();
    if (!real.empty()) fs::remove(folder);
    link_contents(real, folder);
  }
  return folder;
}

void check_replaceable(const fs::path& folder, const fs::path& root) {
  const fs::path inside = fs::weakly_canonical(folder).lexically_relative(fs::canonical(root));
  if (*inside.begin() != "..")
    throw InputError(fmt::format("{} lies in the toolkit {}", folder.string(), root.string()));
  if (!fs::exists(folder) || (fs::is_directory(folder) && fs::is_empty(folder))) return;
  const auto is_a_file = [](const fs::directory_entry& item) {
    return !item.is_symlink() && !item.is_directory();
  };
  if (ascend::behind_overlay(folder) == folder ||
      std::ranges::any_of(fs::recursive_directory_iterator(folder), is_a_file)) {
    throw InputError(fmt::format(
        "{} holds other things than an overlay; name a new or empty folder", folder.string()));
  }
}

}  // namespace

fs::path write_overlay(const fs::path& folder, const Settings& settings) {
  fs::path root = absolute_path(cann_root(settings));
  check_replaceable(folder, root);
  fs::create_directories(folder);
  for (const fs::path& earlier : fs::directory_iterator(folder)) fs::remove_all(earlier);

  fs::create_directory_symlink(root, folder / ascend::kOverlayLink);
  link_contents(root, folder);
  const fs::path programs = own_folder(folder, "bin");
  for (const char* name : {"bisheng", "ld.lld"}) {
    fs::remove(programs / name);
    fs::create_symlink(fs::read_symlink("/proc/self/exe"), programs / name);
  }

  // DeepJIT insists on this folder, on any kind of host and even if it compiles nothing.
  const fs::path host = "aarch64-linux";
  if (!fs::exists(fs::symlink_status(folder / host)) && fs::exists(root / "x86_64-linux"))
    fs::create_directory_symlink(root / "x86_64-linux", folder / host);
  const fs::path headers = host / "asc/include/adv_api";
  if (!fs::exists(folder / headers)) own_folder(folder, headers);
  return root;
}

}  // namespace stoker::stand_ins

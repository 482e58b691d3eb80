#include "tools/virtual_gpu/installation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "tools/virtual_gpu/deferral.hpp"
#include "tools/virtual_gpu/files.hpp"

namespace stoker::virtual_gpu {
namespace {

constexpr std::pair<const char*, const char*> kFixedVariables[] = {
    // All ranks are on this machine.
    {"GLOO_SOCKET_IFNAME", "lo"},
    {"SGLANG_HOST_IP", "127.0.0.1"},
    {"VLLM_HOST_IP", "127.0.0.1"},
    // Only the Python front end can say when it is ready. Neither compiles a kernel.
    {"VLLM_USE_RUST_FRONTEND", "0"},
    // A request of the sweep may wait for a large module to compile.
    {"SGLANG_WARMUP_TIMEOUT", "3600"},
    {"VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS", "3600"},
    // A pretended start is no usage to report.
    {"DO_NOT_TRACK", "1"},
    {"VLLM_NO_USAGE_STATS", "1"},
    // These would share the winners of pretended timings with other machines.
    {"TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE", "0"},
    {"TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "0"},
};

// Without these, the autotuners' caches are in the new home directory. Python code that is started
// with this run's PYTHONPATH also has other such variables redirected, whenever they are set.
constexpr std::array kTunersDirectories = {
    "FLASHINFER_WORKSPACE_BASE", "SGLANG_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",          "TRITON_HOME",      "VLLM_CACHE_ROOT"};

// The hidden parts of a home directory that hold programs and credentials, and no JIT's cache.
constexpr std::array kKeptInHome = {".aws",   ".conda", ".config",    ".docker",
                                    ".netrc", ".pyenv", ".local/bin", ".local/lib"};

// Beside the default store.
constexpr std::array kKeptInCache = {"stoker", "huggingface", "modelscope"};

bool names_downloads(std::string_view variable) {
  constexpr std::array kOwners = {"HF_", "HUGGINGFACE_", "MODELSCOPE_", "PIP_", "TIKTOKEN_", "UV_"};
  return (contains(variable, "_CACHE") || variable.ends_with("_HOME")) &&
         std::ranges::any_of(kOwners, [&](const char* name) { return variable.starts_with(name); });
}

void link_if_present(const fs::path& target, const fs::path& link) {
  if (std::error_code ignored; !fs::exists(target, ignored)) return;
  fs::create_directories(link.parent_path());
  fs::create_symlink(target, link);
}

}  // namespace

Installation::Installation(fs::path directory, const Card& card, bool sweeps,
                           const Settings& settings)
    : directory_(std::move(directory)) {
  if (directory_.native().find_first_of(" :") != std::string::npos) {
    throw StoreError(
        fmt::format("LD_PRELOAD cannot name a library in {}; set TMPDIR to a "
                    "directory without spaces or colons in its path",
                    directory_.string()));
  }
  for (const EmbeddedFile& file : virtual_gpu_files())
    write_file(directory_ / file.path, file.bytes);
  fs::permissions(directory_ / "bin/nvidia-smi", fs::perms::owner_exec, fs::perm_options::add);
  write_file(directory_ / "bin/card",
             fmt::format("{}\n{}\n{}.{}\n{}\n", card.count, card.total_bytes >> 20,
                         card.attributes[kMajor].value_or(0), card.attributes[kMinor].value_or(0),
                         card.name.data()));

  const fs::path libraries = directory_ / "lib";
  write_file(libraries / kCardFile, {reinterpret_cast<const char*>(&card), sizeof card});
  write_file(libraries / kGapsFile, "");
  fs::create_symlink("libcuda.so.1", libraries / "libcuda.so");
  if (sweeps) write_file(directory_ / "sweep", "");
  fs::create_directory(directory_ / kDeferredDirectory);
  fs::create_directory(directory_ / "tmp");
  make_home(settings);
}

// JITs keep tuning results in hidden directories of their own choosing. So the new home has only
// what is known to be something else: the user's own files, the store, and downloaded models.
void Installation::make_home(const Settings& settings) const {
  const fs::path home = directory_ / "home";
  fs::create_directories(home / ".cache");
  if (const fs::path store = settings.default_cache_dir(); !store.empty()) {
    for (const char* name : kKeptInCache)
      link_if_present(store.parent_path() / name, home / ".cache" / name);
  }
  const fs::path real_home = settings.variable("HOME");
  if (!real_home.is_absolute()) return;
  for (const char* name : kKeptInHome) link_if_present(real_home / name, home / name);
  std::error_code absent;
  for (const fs::path& item : fs::directory_iterator(real_home, absent)) {
    if (!item.filename().native().starts_with('.')) link_if_present(item, home / item.filename());
  }
}

void Installation::allow_writes(const Settings& settings,
                                const std::vector<std::string>& others) const {
  std::vector<fs::path> places = {directory_, settings.trace, settings.dump_dir,
                                  settings.variable("PYTHONPYCACHEPREFIX")};
  places.insert(places.end(), others.begin(), others.end());
  places.insert(places.end(), settings.cache_dir.begin(), settings.cache_dir.end());
  if (const fs::path store = settings.default_cache_dir(); !store.empty()) {
    for (const char* name : kKeptInCache) places.push_back(store.parent_path() / name);
  }
  for (const auto& [name, value] : settings.environment) {
    if (names_downloads(name)) places.emplace_back(value);
  }
  std::string prefixes;
  for (const fs::path& place : places) {
    std::error_code unreadable;
    const fs::path real =
        place.empty() ? "" : fs::weakly_canonical(absolute_path(place), unreadable);
    if (!real.empty()) prefixes += (real / "").native() + '\0';
  }
  // Stoker compiles and keeps locks in these if TMPDIR will not do.
  for (const char* shared : {"/tmp", "/var/tmp", "/dev/shm"})
    prefixes += fmt::format("{}/stoker-{}", shared, '\0');
  write_file(directory_ / "lib" / kWritableFile, prefixes);
}

void Installation::add_to(TextMap& environment) const {
  const auto put_first = [&](const char* variable, const std::string& item) {
    std::string& list = environment[variable];
    list = list.empty() ? item : item + ":" + list;
  };
  const fs::path libraries = directory_ / "lib";
  // A search path would not do, since PyTorch's libraries name their own first.
  for (const EmbeddedFile& file : virtual_gpu_files()) {
    if (file.path.starts_with("lib/")) put_first("LD_PRELOAD", directory_ / file.path);
  }
  put_first("LD_LIBRARY_PATH", libraries);
  put_first("LIBRARY_PATH", libraries);
  put_first("PYTHONPATH", directory_ / "python");
  put_first("PATH", directory_ / "bin");
  environment["TRITON_LIBCUDA_PATH"] = libraries;
  environment.erase("CUDA_VISIBLE_DEVICES");  // It speaks of the builder's own cards.

  environment[kDirectoryVariable] = directory_;
  for (const char* name : kTunersDirectories) environment.erase(name);
  environment["HOME"] = directory_ / "home";
  environment["XDG_CACHE_HOME"] = directory_ / "home/.cache";
  environment["TMPDIR"] = directory_ / "tmp";
  for (const auto& [name, value] : kFixedVariables) environment[name] = value;
}

std::vector<std::string> Installation::gaps() const {
  const std::string text = read_file(directory_ / "lib" / kGapsFile);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  remove_repeats(lines);
  return lines;
}

std::vector<std::string> Installation::keep_overlay() const {
  const fs::path overlay = directory_ / "lib" / kOverlayDirectory;
  // An earlier run's may have the only copy of a file that was moved out of a writable place.
  fs::path kept;
  for (int number = 1; kept.empty() || fs::exists(kept); ++number)
    kept = fmt::format("{}-files-{}", directory_.native(), number);
  std::vector<std::string> files;
  std::error_code absent;
  for (const auto& item : fs::recursive_directory_iterator(
           overlay, fs::directory_options::skip_permission_denied, absent)) {
    const fs::file_status status = item.symlink_status(absent);
    if (!fs::is_regular_file(status)) continue;
    if (is_stub(S_IFREG | static_cast<mode_t>(status.permissions()))) {
      fs::remove(item, absent);
    } else {
      files.push_back(kept / item.path().lexically_relative(overlay));
    }
  }
  if (files.empty()) return files;
  fs::rename(overlay, kept);
  std::ranges::sort(files);
  return files;
}

std::optional<std::string> Installation::server_result() const {
  if (!fs::exists(directory_ / "served")) return std::nullopt;
  return read_file(directory_ / "served");
}

}  // namespace stoker::virtual_gpu

#include "tools/cli/exec/workspace.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "cache/local/directory.hpp"

namespace stoker::cli::exec {
namespace {

constexpr const char* kHooksMark = ".stoker-hooks";

// JITs load the libraries that they build there.
std::optional<std::string> why_unusable(const fs::path& root) {
  const cache::Directory directory = {.path = root, .must_be_private = true};
  if (auto problem = directory.make()) return problem;
  if (auto problem = directory.why_untrusted()) return problem;
  if (auto problem = directory.why_unwritable()) return problem;
  struct statvfs system{};
  if (::statvfs(root.c_str(), &system) == 0 && (system.f_flag & ST_NOEXEC) != 0)
    return "its file system is mounted noexec";
  return std::nullopt;
}

// Docker mounts a tmpfs noexec by default, so /tmp alone would not do.
fs::path private_root(const Settings& settings) {
  const std::string temporary = settings.variable("TMPDIR");
  const std::string name = fmt::format("stoker-exec-{}", ::geteuid());
  fs::path root = absolute_path(temporary.empty() ? "/tmp" : temporary) / name;
  const auto problem = why_unusable(root);
  if (!problem) return root;
  if (const fs::path store = settings.default_cache_dir(); !store.empty()) {
    if (fs::path other = store.parent_path() / name; !why_unusable(other)) return other;
  }
  throw StoreError(fmt::format(
      "cannot use {}: {}. Set TMPDIR to a directory in which programs can be written and run",
      root.string(), *problem));
}

// Nothing while another run holds it. systemd-tmpfiles also leaves a locked directory alone.
Descriptor lock_directory(const fs::path& path) {
  Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY));
  if (directory && ::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno == EWOULDBLOCK) return Descriptor();
  throw StoreError(fmt::format("cannot lock {}: {}", path.string(), error_text(errno)));
}

void remove_contents(const fs::path& directory) {
  for (const fs::path& item : fs::directory_iterator(directory)) remove_tree(item);
}

}  // namespace

Workspace::Workspace(const Settings& settings, const std::string& kind) {
  const fs::path root = private_root(settings);
  for (int number = 0; !lock_; ++number) {
    path_ = root / (kind + std::to_string(number));
    fs::create_directory(path_);
    lock_ = lock_directory(path_);
  }
  remove_contents(path_);
}

Workspace::~Workspace() {
  try {
    lock_ = Descriptor();
    if (const Descriptor again = lock_directory(path_)) remove_contents(path_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next start empties it.
  }
}

fs::path empty_hooks_directory(const std::string& named, const Settings& settings) {
  if (named.empty() && settings.variable("HOME").empty())
    throw InputError("HOME is not set; name a directory for the hooks with --hooks-dir");
  fs::path directory = absolute_path(
      named.empty() ? settings.variable("HOME") + "/.local/share/stoker/hooks" : named);
  fs::create_directories(directory);
  if (!fs::is_empty(directory) && !fs::exists(directory / kHooksMark)) {
    throw InputError(fmt::format("{} holds other things than hooks; name a new or empty directory",
                                 directory.string()));
  }
  for (const char* part : {"cann", "cuda", "programs", "python"}) fs::remove_all(directory / part);
  write_file(directory / kHooksMark, "");
  return directory;
}

fs::path empty_caches_directory(const Settings& settings) {
  fs::path directory = private_root(settings) / "caches";
  fs::remove_all(directory);
  return directory;
}

}  // namespace stoker::cli::exec

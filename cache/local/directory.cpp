#include "cache/local/directory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <deque>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

// An unknown file system counts as shared, which is safe everywhere.
constexpr std::uint32_t kLocalFileSystems[] = {
    0x0000ef53,  // ext2, ext3, ext4
    0x58465342,  // XFS
    0x9123683e,  // Btrfs
    0xca451a4e,  // bcachefs
    0xf2f52010,  // F2FS
    0x2fc12fc1,  // ZFS
    0x01021994,  // tmpfs
    0x858458f6,  // ramfs
    0x794c7630,  // overlayfs, whose writable layer cannot be on a network
};

fs::path nearest_existing(fs::path path) {
  while (path.has_relative_path() && ::access(path.c_str(), F_OK) != 0) path = path.parent_path();
  return path;
}

bool is_ours(const struct stat& status) {
  return status.st_uid == ::geteuid() || status.st_uid == 0;
}

}  // namespace

std::optional<std::string> why_exposed(const fs::path& path, const struct stat& status) {
  const bool all_can_write = (status.st_mode & S_IWOTH) != 0;
  if (is_ours(status) && !all_can_write) return std::nullopt;

  // The path is walked by descriptor, links included, so that no step can be swapped behind it.
  const fs::path whole = fs::absolute(path);
  std::deque<fs::path> steps(whole.begin(), whole.end());
  Descriptor here(::open("/", O_PATH | O_CLOEXEC));
  fs::path name = "/";
  struct stat directory{};
  struct stat item{};
  constexpr int kMostLinks = 40;
  for (int links = 0; !steps.empty() && links < kMostLinks;) {
    const fs::path step = std::move(steps.front());
    steps.pop_front();
    if (step.empty() || step == ".") continue;
    Descriptor next(::openat(here.get(), step.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    if (::fstat(here.get(), &directory) != 0 || ::fstat(next.get(), &item) != 0) break;
    if ((directory.st_mode & S_IWOTH) != 0 && !is_ours(item) && step != ".." && step != "/") {
      return fmt::format("everyone can write to {}, where {} belongs to user {}", name.string(),
                         step.string(), item.st_uid);
    }
    if (S_ISLNK(item.st_mode)) {
      std::string text(PATH_MAX, '\0');
      text.resize(std::max<ssize_t>(::readlinkat(next.get(), "", text.data(), text.size()), 0));
      const fs::path target = text;
      steps.insert(steps.begin(), target.begin(), target.end());
      ++links;
    } else {
      here = std::move(next);
      name /= step;
    }
  }
  if (item.st_dev != status.st_dev || item.st_ino != status.st_ino) {
    return fmt::format("{} was replaced while it was being opened", path.string());
  }
  if (all_can_write && (directory.st_mode & S_IXOTH) != 0) {
    return fmt::format("everyone can write to {}", path.string());
  }
  return std::nullopt;
}

bool Directory::exists() const { return ::access(path.c_str(), F_OK) == 0; }

std::optional<std::string> Directory::why_untrusted() const {
  struct stat link{};
  struct stat target{};
  if (!must_be_private) return std::nullopt;
  if (::lstat(path.c_str(), &link) != 0 || ::stat(path.c_str(), &target) != 0) {
    return fmt::format("cannot examine {}: {}", path.string(), error_text(errno));
  }
  const uid_t user = ::geteuid();
  if (target.st_uid != user || (link.st_uid != user && link.st_uid != 0)) {
    return fmt::format("{} is not trusted, because another user owns it", path.string());
  }
  if ((target.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fmt::format("{} is not trusted, because other users can write to it", path.string());
  }
  return std::nullopt;
}

std::optional<std::string> Directory::why_exposed(const fs::path& file) const {
  struct stat status{};
  if (trusts_everyone || ::stat(file.c_str(), &status) != 0) return std::nullopt;
  return cache::why_exposed(file, status);
}

std::optional<std::string> Directory::why_unwritable() const {
  const fs::path existing = nearest_existing(path) / "";  // The slash insists on a directory.
  if (::faccessat(AT_FDCWD, existing.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    return fmt::format("cannot write to {}: {}", path.string(), error_text(errno));
  }
  return exists() ? why_untrusted() : std::nullopt;
}

std::optional<std::string> Directory::make() const {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (::mkdir(path.c_str(), must_be_private ? 0700 : 0777) != 0 && errno != EEXIST) {
    return fmt::format("cannot make {}: {}", path.string(),
                       error ? error.message() : error_text(errno));
  }
  if (auto reason = why_untrusted()) return reason;
  return why_unwritable();
}

bool Directory::is_local() const {
  struct statfs status{};
  return ::statfs(nearest_existing(path).c_str(), &status) == 0 &&
         std::ranges::count(kLocalFileSystems, static_cast<std::uint32_t>(status.f_type)) > 0;
}

}  // namespace stoker::cache

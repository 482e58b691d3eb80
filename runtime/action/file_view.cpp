#include "runtime/action/file_view.hpp"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/action/embedded_paths.hpp"

namespace stoker::action {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kEmbeddedDevice = ~std::uint64_t{0};

const EmbeddedFile* first_embedded_from(std::string_view name) {
  const auto files = embedded_files();
  const auto found = std::ranges::lower_bound(files, name, {}, &EmbeddedFile::path);
  return found != files.end() && found->path.starts_with(name) ? &*found : nullptr;
}

std::optional<Stamp> embedded_stamp(std::string name) {
  if (name.ends_with('/')) name.pop_back();
  Stamp stamp{.device = kEmbeddedDevice, .inode = digest_of(name).low};
  const auto* file = first_embedded_from(name);
  if (file != nullptr && file->path == name) return stamp;
  stamp.is_directory = true;
  if (name.empty() || first_embedded_from(name + "/") != nullptr) return stamp;
  return std::nullopt;
}

// An edit within the same tick of a coarse clock leaves a stamp as it was, so a fresh one proves
// nothing.
bool is_settled(const Stamp& stamp) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return now - std::chrono::nanoseconds(stamp.changed) > 2s;
}

// Tells a disk's file system from any other, also from one made from the same image. Nothing for
// other kinds, such as squashfs, where a rebuilt image is mounted with the very same stamps.
std::optional<std::uint64_t> disk_identity(const std::string& path) {
  constexpr std::array<std::uint32_t, 3> kExt4XfsBtrfs = {0xEF53, 0x58465342, 0x9123683E};
  struct statfs status{};
  if (::statfs(path.c_str(), &status) != 0 ||
      std::ranges::count(kExt4XfsBtrfs, static_cast<std::uint32_t>(status.f_type)) == 0)
    return std::nullopt;
  try {
    const std::string_view id(reinterpret_cast<const char*>(&status.f_fsid), sizeof(status.f_fsid));
    return digest_of(read_file("/proc/sys/kernel/random/boot_id").append(id)).low;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// A group's memo is an array of these, in this machine's byte order.
struct MemoRow {
  Digest stamp;
  Digest content;
};

}  // namespace

std::optional<Stamp> stamp_of(const std::string& path) {
  if (auto name = embedded_name(path)) return embedded_stamp(std::move(*name));
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return Stamp{.device = status.st_dev,
               .inode = status.st_ino,
               .size = static_cast<std::uint64_t>(status.st_size),
               .modified = status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec,
               .changed = status.st_ctim.tv_sec * kSecond + status.st_ctim.tv_nsec,
               .is_directory = !S_ISREG(status.st_mode)};
}

std::string content_of(const std::string& path) {
  const auto name = embedded_name(path);
  const auto* file = name ? first_embedded_from(*name) : nullptr;
  return file != nullptr && file->path == *name ? std::string(file->bytes) : read_file(path);
}

std::optional<std::vector<std::string>> names_in(const std::string& directory) {
  const auto close = [](DIR* stream) { ::closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(::opendir(directory.c_str()));
  if (!stream) return std::nullopt;
  std::vector<std::string> names;
  errno = 0;
  while (const dirent* item = ::readdir(stream.get())) names.emplace_back(item->d_name);
  return errno == 0 ? std::optional(std::move(names)) : std::nullopt;
}

// A ctime in nanoseconds is unique anywhere. Images hand out the same whole seconds again and
// again, so such a stamp counts only together with its disk.
std::optional<Digest> StampCache::name_of(const std::string& path, const Stamp& stamp) {
  std::optional<std::uint64_t> disk = 0;
  if (stamp.device == kEmbeddedDevice) return std::nullopt;
  if (stamp.changed % kSecond == 0) {
    if (!disks_.contains(stamp.device) && !path.empty()) disks_[stamp.device] = disk_identity(path);
    disk = disks_.contains(stamp.device) ? disks_[stamp.device] : std::nullopt;
  }
  if (!disk) return std::nullopt;
  const std::array<std::uint64_t, 6> words = {*disk,
                                              stamp.device,
                                              stamp.inode,
                                              stamp.size,
                                              static_cast<std::uint64_t>(stamp.modified),
                                              static_cast<std::uint64_t>(stamp.changed)};
  return digest_of({reinterpret_cast<const char*>(words.data()), sizeof(words)});
}

std::optional<Digest> StampCache::digest(const std::string& path, const Stamp& stamp) {
  // Held while reading, so that threads which start together do not each hash the compiler.
  const Lock lock(mutex_);
  if (const auto name = name_of(path, stamp); name && digests_.contains(*name))
    return digests_[*name];
  try {
    const Digest digest = digest_of(content_of(path));
    keep(path, stamp, digest);
    return digest;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Digest StampCache::learn(const std::string& path, const Stamp& stamp, std::string_view content) {
  const Digest digest = digest_of(content);
  const Lock lock(mutex_);
  keep(path, stamp, digest);
  return digest;
}

void StampCache::keep(const std::string& path, const Stamp& stamp, const Digest& digest) {
  if (stamp.device == kEmbeddedDevice) return;
  ++files_hashed_;
  const auto name = name_of(path, stamp);
  if (name && is_settled(stamp) && stamp_of(path) == stamp) digests_[*name] = digest;
}

void StampCache::load(const Digest& group) {
  if (const Lock lock(mutex_); saved_.contains(group)) return;
  const std::string memo = store_.recall(group).value_or("");
  const Lock lock(mutex_);
  saved_[group] = digest_of(memo);
  for (std::size_t at = 0; at + sizeof(MemoRow) <= memo.size(); at += sizeof(MemoRow)) {
    MemoRow row;
    std::memcpy(&row, &memo[at], sizeof(row));
    digests_.emplace(row.stamp, row.content);
  }
}

void StampCache::save(const Digest& group, std::span<const Stamp> stamps) {
  std::string memo;
  {
    const Lock lock(mutex_);
    for (const Stamp& stamp : stamps) {
      const auto known = digests_.find(name_of({}, stamp).value_or(Digest()));
      if (known == digests_.end()) continue;
      const MemoRow row{known->first, known->second};
      memo.append(reinterpret_cast<const char*>(&row), sizeof(row));
    }
    const Digest digest = digest_of(memo);
    if (std::exchange(saved_[group], digest) == digest) return;
  }
  store_.remember(group, memo);
}

const Stamp* FileView::stamp(const std::string& path) {
  const auto [item, is_new] = seen_.try_emplace(path);
  if (is_new) item->second = stamp_of(path);
  return item->second ? &*item->second : nullptr;
}

bool FileView::is_current() const {
  return std::ranges::all_of(seen_,
                             [](const auto& seen) { return stamp_of(seen.first) == seen.second; });
}

bool FileView::is_absent(const std::string& path) {
  constexpr int kQuestionsWorthAListing = 8;
  const std::size_t slash = path.rfind('/');
  if (slash == 0 || slash == std::string::npos || path.starts_with(kEmbeddedRoot))
    return stamp(path) == nullptr;
  const std::string parent = path.substr(0, slash);
  auto known = absent_.find(parent);
  if (known == absent_.end()) known = absent_.emplace(parent, is_absent(parent)).first;
  if (known->second) return true;

  Directory& directory = directories_[parent];
  if (++directory.questions == kQuestionsWorthAListing) {
    if (const auto names = names_in(parent)) {
      directory.names.emplace(names->size());
      for (const std::string& name : *names) directory.names->insert(to_lower(name));
    }
  }
  return (directory.names && !directory.names->contains(to_lower(path.substr(slash + 1)))) ||
         stamp(path) == nullptr;
}

std::optional<Digest> FileView::digest(const std::string& path) {
  const auto [item, is_new] = digests_.try_emplace(path);
  const Stamp* found = is_new ? stamp(path) : nullptr;
  if (found != nullptr && !found->is_directory) item->second = stamps_.digest(path, *found);
  return item->second;
}

std::optional<std::string> FileView::read(const std::string& path) {
  const Stamp* found = stamp(path);
  if (found == nullptr || found->is_directory) return std::nullopt;
  try {
    std::string content = content_of(path);
    digests_[path] = stamps_.learn(path, *found, content);
    return content;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace stoker::action

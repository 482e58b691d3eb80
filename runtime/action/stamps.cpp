#include "runtime/action/stamps.hpp"

#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/fork.hpp"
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

Digest memo_key(const std::string& root) {
  return KeyBuilder("stamps/2").add("root", root).finish();
}

}  // namespace

std::optional<Stamp> stamp_of(const std::string& path) {
  if (auto name = embedded_name(path)) return embedded_stamp(std::move(*name));
  return stamp_in(AT_FDCWD, path.c_str());
}

std::optional<Stamp> stamp_in(int directory, const char* name) {
  struct stat status{};
  if (::fstatat(directory, name, &status, 0) != 0) return std::nullopt;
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

// A ctime in nanoseconds is unique anywhere. Images hand out the same whole seconds again and
// again, so such a stamp counts only together with its disk.
std::optional<Digest> StampCache::name_of(std::string_view path, const Stamp& stamp) {
  std::optional<std::uint64_t> disk = 0;
  if (stamp.device == kEmbeddedDevice) return std::nullopt;
  if (stamp.changed % kSecond == 0) {
    if (!disks_.contains(stamp.device)) disks_[stamp.device] = disk_identity(std::string(path));
    disk = disks_[stamp.device];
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

std::optional<Digest> StampCache::known(const Digest& name) {
  const auto find_in = [&](const Memo& memo) -> const Row* {
    const auto row = std::ranges::lower_bound(memo.rows, name, {}, &Row::stamp);
    return row != memo.rows.end() && row->stamp == name ? &*row : nullptr;
  };
  if (const Row* row = last_memo_ != nullptr ? find_in(*last_memo_) : nullptr) return row->content;
  if (const auto found = learned_.find(name); found != learned_.end()) return found->second;
  for (const auto& [root, memo] : memos_) {
    if (const Row* row = find_in(memo)) {
      last_memo_ = &memo;
      return row->content;
    }
  }
  return std::nullopt;
}

std::optional<Digest> StampCache::digest(std::string_view path, const Stamp& stamp) {
  // Held while reading, so that threads which start together do not each hash the compiler.
  const Lock lock(mutex_);
  const auto name = name_of(path, stamp);
  if (const auto digest = name ? known(*name) : std::nullopt) return digest;
  try {
    const Digest digest = stamp.device == kEmbeddedDevice ? digest_of(content_of(std::string(path)))
                                                          : digest_of_file(std::string(path));
    keep(path, stamp, digest);
    return digest;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Digest StampCache::learn(std::string_view path, const Stamp& stamp, std::string_view content) {
  const Digest digest = digest_of(content);
  const Lock lock(mutex_);
  if (const auto name = name_of(path, stamp); !name || known(*name) != digest)
    keep(path, stamp, digest);
  return digest;
}

void StampCache::keep(std::string_view path, const Stamp& stamp, const Digest& digest) {
  if (stamp.device == kEmbeddedDevice) return;
  ++files_hashed_;
  const auto name = name_of(path, stamp);
  if (!name || !is_settled(stamp) || stamp_of(std::string(path)) != stamp) return;
  learned_[*name] = digest;
  // Every root above it, since the next process may load only one of them.
  bool is_placed = false;
  for (auto& [root, memo] : memos_) {
    if (root.empty() || !path.starts_with(root)) continue;
    memo.unsaved.push_back({*name, digest});
    is_placed = true;
  }
  const auto rest = memos_.find("");
  if (!is_placed && rest != memos_.end()) rest->second.unsaved.push_back({*name, digest});
}

void StampCache::load(const std::string& root) {
  if (const Lock lock(mutex_); memos_.contains(root)) return;
  const std::string bytes = store_.recall(memo_key(root)).value_or("");
  std::vector<Row> rows(bytes.size() / sizeof(Row));
  if (!rows.empty()) std::memcpy(rows.data(), bytes.data(), rows.size() * sizeof(Row));
  const Lock lock(mutex_);
  memos_.try_emplace(root, Memo{std::move(rows)});
}

void StampCache::save() {
  // The rows of files that have been replaced pile up, so a full memo starts again.
  constexpr std::size_t kMostRows = 8192;
  std::vector<std::pair<Digest, std::string>> changed;
  {
    const Lock lock(mutex_);
    for (auto& [root, memo] : memos_) {
      if (memo.unsaved.empty()) continue;
      std::vector<Row>& rows = memo.rows;
      if (rows.size() + memo.unsaved.size() > kMostRows) rows.clear();
      rows.insert(rows.end(), memo.unsaved.begin(), memo.unsaved.end());
      memo.unsaved.clear();
      std::ranges::sort(rows);
      changed.emplace_back(memo_key(root), std::string(reinterpret_cast<const char*>(rows.data()),
                                                       rows.size() * sizeof(Row)));
    }
  }
  for (const auto& [key, bytes] : changed) store_.remember(key, bytes);
}

}  // namespace stoker::action

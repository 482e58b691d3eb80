#include "runtime/action/file_view.hpp"

#include <dirent.h>

#include <algorithm>
#include <functional>
#include <memory>

#include <stoker/error.hpp>

#include "base/embedded.hpp"

namespace stoker::action {
namespace {

// Returns whether the whole directory could be listed.
bool for_each_name(const char* directory, const std::function<void(std::string_view)>& visit) {
  const auto close = [](DIR* stream) { ::closedir(stream); };
  const std::unique_ptr<DIR, decltype(close)> stream(::opendir(directory));
  if (!stream) return false;
  errno = 0;
  while (const dirent* item = ::readdir(stream.get())) visit(item->d_name);
  return errno == 0;
}

// FNV-1a. Two names with one hash only cost a stat().
std::size_t caseless_hash(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ (static_cast<unsigned char>(c) | 0x20U)) * 0x100000001b3;
  return hash;
}

// Where the last part of a path on a disk starts. 0 if it has no parent worth remembering.
std::size_t name_start(std::string_view path) {
  const std::size_t start = path.rfind('/') + 1;
  return start <= 1 || start == path.size() || path.starts_with(kEmbeddedRoot) ? 0 : start;
}

}  // namespace

std::optional<std::vector<std::string>> names_in(const std::string& directory) {
  std::vector<std::string> names;
  if (!for_each_name(directory.c_str(), [&](std::string_view name) { names.emplace_back(name); }))
    return std::nullopt;
  return names;
}

std::string_view FileView::kept(std::string_view path) {
  char* copy = static_cast<char*>(memory_.allocate(path.size() + 1, 1));
  *std::ranges::copy(path, copy).out = '\0';
  return {copy, path.size()};
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): these views come from kept().
std::optional<Stamp> FileView::look_at(std::string_view path) {
  constexpr int kQuestionsWorthOpening = 3;
  const std::size_t start = name_start(path);
  if (start == 0) return stamp_of(std::string(path));
  if (open_.path != path.substr(0, start)) open_ = {path.substr(0, start), 0, Descriptor()};
  if (++open_.questions == kQuestionsWorthOpening) {
    open_.descriptor =
        Descriptor(::open(std::string(open_.path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  }
  return open_.descriptor ? stamp_in(open_.descriptor.get(), path.data() + start)
                          : stamp_in(AT_FDCWD, path.data());
}

bool FileView::is_absent(std::string_view path) {
  constexpr int kQuestionsWorthAListing = 8;
  const std::size_t start = name_start(path);
  if (start == 0) return stamp(path) == nullptr;
  const std::string_view parent = path.substr(0, start - 1);
  auto known = directories_.find(parent);
  if (known == directories_.end())
    known = directories_.emplace(kept(parent), Directory{is_absent(parent)}).first;
  Directory& directory = known->second;
  if (directory.is_absent) return true;

  if (++directory.questions == kQuestionsWorthAListing) {
    std::vector<std::size_t> names;
    if (for_each_name(known->first.data(),
                      [&](std::string_view name) { names.push_back(caseless_hash(name)); })) {
      std::ranges::sort(names);
      directory.names = std::move(names);
    }
  }
  return (directory.names &&
          !std::ranges::binary_search(*directory.names, caseless_hash(path.substr(start)))) ||
         stamp(path) == nullptr;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

FileView::File& FileView::file(std::string_view path) {
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  path = kept(path);
  return files_.emplace(path, File{look_at(path)}).first->second;
}

const Stamp* FileView::stamp(std::string_view path) {
  const File& found = file(path);
  return found.stamp ? &*found.stamp : nullptr;
}

bool FileView::is_current() const {
  return std::ranges::all_of(files_, [](const auto& seen) {
    return stamp_of(std::string(seen.first)) == seen.second.stamp;
  });
}

std::optional<Digest> FileView::digest(std::string_view path) {
  File& found = file(path);
  if (!std::exchange(found.is_hashed, true) && found.stamp && !found.stamp->is_directory)
    found.digest = stamps_.digest(path, *found.stamp);
  return found.digest;
}

std::optional<std::string> FileView::read(std::string_view path) {
  File& found = file(path);
  if (!found.stamp || found.stamp->is_directory) return std::nullopt;
  try {
    std::string content = content_of(std::string(path));
    found.digest = stamps_.learn(path, *found.stamp, content);
    found.is_hashed = true;
    return content;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace stoker::action

#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/files.hpp"
#include "runtime/action/stamps.hpp"

namespace stoker::action {

// The names in a directory, in any order. Unset if it cannot be listed.
std::optional<std::vector<std::string>> names_in(const std::string& directory);

// The file system at one time: each path is looked at once. Not thread-safe.
class FileView {
 public:
  explicit FileView(StampCache& stamps) : stamps_(stamps) {}

  // Null if there is nothing at the path. The result lives as long as the view.
  const Stamp* stamp(std::string_view path);
  // Nothing for a file that is missing or unreadable.
  std::optional<Digest> digest(std::string_view path);
  // Reads the file. digest() then answers for this very content.
  std::optional<std::string> read(std::string_view path);
  // As stamp() == nullptr. A compile looks for thousands of paths in a few directories, so these
  // answers come from the directories' listings.
  bool is_absent(std::string_view path);
  // Whether every path that it has looked at is still as it was then.
  bool is_current() const;

  // The view keeps the directory of the last few files open, since the kernel finds a name there in
  // half the time of a whole path. Call this before a view that lives on is put aside.
  void close_directory() { open_ = OpenDirectory(); }

 private:
  struct File {
    std::optional<Stamp> stamp;
    std::optional<Digest> digest;
    bool is_hashed = false;
  };
  struct Directory {
    bool is_absent = false;
    int questions = 0;
    // The sorted hashes of its names in lower case, since some disks ignore case.
    std::optional<std::vector<std::size_t>> names;
  };
  struct OpenDirectory {
    std::string_view path;
    int questions = 0;
    Descriptor descriptor;
  };

  File& file(std::string_view path);
  std::optional<Stamp> look_at(std::string_view path);
  // A copy that lives as long as the view, and is followed by a NUL.
  std::string_view kept(std::string_view path);

  StampCache& stamps_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, File> files_{&memory_};
  std::pmr::unordered_map<std::string_view, Directory> directories_{&memory_};
  OpenDirectory open_;
};

}  // namespace stoker::action

#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stoker {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Resolves against the working directory, and drops `.` parts and a trailing slash. `..` stays,
// since it may follow a symbolic link.
fs::path absolute_path(const fs::path& path);
// Whether `directory` is among them, by any name.
bool has_directory(const std::vector<std::string>& directories, const std::string& directory);

// Throws InputError, which names the file and the cause, also for a file of over `limit` bytes.
std::string read_file(const fs::path& path, std::size_t limit = std::size_t{1} << 32);

// Makes missing directories. Throws StoreError.
void write_file(const fs::path& path, std::string_view bytes);
// As fs::remove_all(), but also for directories that have been made read-only.
void remove_tree(const fs::path& path);

// Removes a file, or a directory with its contents, when it goes out of scope. The path need not
// exist. A forked child leaves its parent's paths alone.
class TempPath {
 public:
  explicit TempPath(fs::path path);
  TempPath(const TempPath&) = delete;
  TempPath& operator=(const TempPath&) = delete;
  ~TempPath();

  const fs::path& path() const { return path_; }
  // Leaves it in place.
  void keep();

 private:
  fs::path path_;
};

// Removes what every live TempPath would, for a program that must end without unwinding.
void remove_temp_paths();

// A new private directory.
class TempDirectory : public TempPath {
 public:
  explicit TempDirectory(const fs::path& parent = fs::temp_directory_path(),
                         std::string_view prefix = "stoker-");

  fs::path operator/(const fs::path& below) const { return path() / below; }
};

}  // namespace stoker

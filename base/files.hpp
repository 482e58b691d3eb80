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

// From the working directory, without `.` steps or a last slash. `..` stays, since it may follow a
// link.
fs::path absolute_path(const fs::path& path);
// Whether `directory` is among them, by any name.
bool has_directory(const std::vector<std::string>& directories, const std::string& directory);

// Throws InputError, which names the file and the cause, also for a file of over `limit` bytes.
std::string read_file(const fs::path& path, std::size_t limit = std::size_t{1} << 32);

// Makes missing directories. Throws StoreError.
void write_file(const fs::path& path, std::string_view bytes);

// A new private directory, removed with its contents.
class TempDirectory {
 public:
  explicit TempDirectory(const fs::path& parent = fs::temp_directory_path(),
                         std::string_view prefix = "stoker-");
  TempDirectory(const TempDirectory&) = delete;
  TempDirectory& operator=(const TempDirectory&) = delete;
  ~TempDirectory();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& below) const { return path_ / below; }
  // Leaves the directory in place.
  void keep() { owner_ = 0; }

 private:
  fs::path path_;
  int owner_;  // A forked child leaves its parent's directories alone.
};

}  // namespace stoker

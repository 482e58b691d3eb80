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

// From the working folder, without `.` steps or a last slash. `..` stays, since it may follow a
// link.
fs::path absolute_path(const fs::path& path);
// Whether `folder` is among them, by any name.
bool has_folder(const std::vector<std::string>& folders, const std::string& folder);

// Throws InputError, which names the file and the cause, also for a file of over `limit` bytes.
std::string read_file(const fs::path& path, std::size_t limit = std::size_t{1} << 32);

// Makes missing folders. Throws StoreError.
void write_file(const fs::path& path, std::string_view bytes);

// A new private folder, removed with its contents.
class TempFolder {
 public:
  explicit TempFolder(const fs::path& parent = fs::temp_directory_path(),
                      std::string_view prefix = "stoker-");
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& below) const { return path_ / below; }
  // Leaves the folder in place.
  void keep() { owner_ = 0; }

 private:
  fs::path path_;
  int owner_;  // A forked child leaves its parent's folders alone.
};

}  // namespace stoker

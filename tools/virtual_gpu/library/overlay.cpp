// This uses system calls, since the observer would record libc's as inputs of a compile.

#include "tools/virtual_gpu/library/overlay.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <climits>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

long open_unobserved(int at, const char* path, int flags, mode_t mode = 0) {
  return ::syscall(SYS_openat, at, path, flags | O_CLOEXEC, mode);
}

// 0 if there is no such file.
mode_t mode_of(const std::string& path) {
  struct stat status{};
  ::syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status.st_mode;
}

struct Run {
  std::string mark = beside_library(kPretenceMark);
  std::string overlay = beside_library(kOverlayDirectory);
  std::vector<std::string> writable;

  Run() {
    const long file = open_unobserved(AT_FDCWD, beside_library(kWritableFile).c_str(), O_RDONLY);
    std::string text;
    std::array<char, PATH_MAX> part{};
    for (long size = 0; (size = ::syscall(SYS_read, file, part.data(), part.size())) > 0;)
      text.append(part.data(), size);
    ::syscall(SYS_close, file);
    for (std::size_t at = 0; at < text.size(); at += writable.back().size() + 1)
      writable.emplace_back(text.c_str() + at);
  }
};

// With no lock, since a constructor that dlopen() runs calls in while it holds the loader's.
const Run& run() {
  static std::atomic<const Run*> known;
  if (known == nullptr) known = new Run();
  return *known;
}

// Without links. Empty if there is no such file.
std::string real_path(int at, const char* path) {
  const long file = open_unobserved(at, path, O_PATH);
  if (file < 0) return "";
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  std::array<char, PATH_MAX> target{};
  ::syscall(SYS_readlinkat, AT_FDCWD, link.c_str(), target.data(), target.size() - 1);
  ::syscall(SYS_close, file);
  return target.data();
}

std::string parent_of(const std::string& place) { return place.substr(0, place.rfind('/')); }

// The absolute path that this one leads to, whether or not all of it exists.
std::string place_of(int at, std::string_view path, bool follows) {
  std::string place = path.starts_with('/') ? "" : real_path(at, ".");
  while (!path.empty()) {
    const std::string name(path.substr(0, path.find('/')));
    path.remove_prefix(std::min(path.find_first_not_of('/', name.size()), path.size()));
    if (name.empty() || name == ".") continue;
    place = name == ".." ? parent_of(place) : (place == "/" ? "/" : place + "/") + name;
    if ((follows || !path.empty()) && S_ISLNK(mode_of(place))) {
      if (std::string target = real_path(AT_FDCWD, place.c_str()); !target.empty())
        place = std::move(target);
    }
  }
  return place;
}

// These name the kernel's own files, or ones that are open already. An allocator may read them
// while it sets itself up, so this allocates nothing.
bool is_no_file(const char* path) {
  if (path == nullptr || *path == '\0') return true;
  const std::string_view name = path;
  return name.starts_with("/proc/") || name.starts_with("/sys/") ||
         (name.starts_with("/dev/") && !name.starts_with("/dev/shm/"));
}

bool is_writable(const std::string& place) {
  if (!place.starts_with('/') || is_no_file(place.c_str())) return true;
  // A real run has to see these locks. Ranks share memory through files at the top of /dev/shm.
  if (place.ends_with(".lock") || place.find("/__pycache__") != place.npos ||
      parent_of(place) == "/dev/shm")
    return mode_of(parent_of(place) + "/") != 0;
  const std::string as_directory = place + "/";
  return std::ranges::any_of(run().writable, [&](const std::string& prefix) {
    // The directories above a writable place may have to be made.
    return as_directory.starts_with(prefix) || prefix.starts_with(as_directory);
  });
}

// Empty if the command may write there as it likes.
std::string guarded_place(int at, const char* path, bool follows) {
  if (is_no_file(path) || mode_of(run().mark) == 0) return "";
  std::string place = place_of(at, path, follows);
  return is_writable(place) ? "" : place;
}

// Gives the overlay a directory that the real file system has.
void mirror(const std::string& directory) {
  if (mode_of(run().overlay + directory) != 0 || mode_of(directory + "/") == 0) return;
  if (!directory.empty()) mirror(parent_of(directory));
  ::syscall(SYS_mkdirat, AT_FDCWD, (run().overlay + directory).c_str(), S_IRWXU);
}

// The overlay's file starts as a copy of the real one. A real file of another kind, such as a pipe
// or a directory, is used as it is.
std::string copied_up(const std::string& place, bool with_content) {
  std::string copy = run().overlay + place;
  const mode_t mode = mode_of(place);
  if (mode != 0 && !S_ISREG(mode) && !S_ISLNK(mode)) return "";
  mirror(parent_of(place));
  if (!S_ISREG(mode)) return copy;
  const long to = open_unobserved(AT_FDCWD, copy.c_str(), O_WRONLY | O_CREAT | O_EXCL, mode);
  if (to < 0) return copy;
  const long from = with_content ? open_unobserved(AT_FDCWD, place.c_str(), O_RDONLY) : -1;
  while (::sendfile(static_cast<int>(to), static_cast<int>(from), nullptr, INT_MAX / 2) > 0) {
  }
  ::syscall(SYS_close, from);
  ::syscall(SYS_close, to);
  return copy;
}

bool refuse(const char* action, const std::string& place) {
  report_gap(std::string("the command may not ") + action + " " + place +
             "; allow it with --writable if no real run takes kernels or timings from there");
  errno = EROFS;
  return false;
}

}  // namespace

void note_pretence() {
  static std::atomic<bool> is_noted;
  if (is_noted) return;
  ::syscall(SYS_mkdirat, AT_FDCWD, run().mark.c_str(), S_IRWXU);
  is_noted = true;
}

Path to_read(int at, const char* path) {
  if (is_no_file(path) || mode_of(run().overlay) == 0) return {path};
  const std::string place = place_of(at, path, true);
  std::string copy = run().overlay + place;
  const mode_t mode = mode_of(copy);
  if (mode == 0 || (S_ISDIR(mode) && mode_of(place + "/") != 0)) return {path};
  return {path, std::move(copy)};
}

Path to_open(int at, const char* path, int flags) {
  if ((flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) == 0) return to_read(at, path);
  const std::string place = guarded_place(at, path, true);
  return {path, place.empty() ? "" : copied_up(place, (flags & O_TRUNC) == 0)};
}

Path to_name(int at, const char* path) {
  const std::string place = guarded_place(at, path, false);
  return {path, place.empty() || S_ISLNK(mode_of(place)) ? "" : copied_up(place, true)};
}

bool may_link(int at, const char* path) {
  const std::string place = guarded_place(at, path, false);
  return place.empty() || mode_of(place) != 0 || refuse("make the link", place);
}

bool may_move(int at, const char* path) {
  const std::string place = guarded_place(at, path, false);
  const mode_t mode = place.empty() ? 0 : mode_of(place);
  return mode == 0 || S_ISREG(mode) || refuse("move or replace", place);
}

bool remove_from_overlay(int at, const char* path) {
  const std::string place = guarded_place(at, path, false);
  if (place.empty()) return false;
  const std::string copy = run().overlay + place;
  return ::syscall(SYS_unlinkat, AT_FDCWD, copy.c_str(),
                   S_ISDIR(mode_of(copy)) ? AT_REMOVEDIR : 0) == 0;
}

}  // namespace stoker::virtual_gpu

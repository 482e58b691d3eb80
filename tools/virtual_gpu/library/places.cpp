#include "tools/virtual_gpu/library/places.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

constexpr int kMostLinks = 40;

std::string real_directory(const std::string& path) {
  const long file = open_unobserved(AT_FDCWD, path.c_str(), O_PATH);
  std::string real = path_of_descriptor(static_cast<int>(file));
  ::syscall(SYS_close, file);
  return real;
}

struct Run {
  std::string overlay = real_directory(beside_library(".")) + "/" + kOverlayDirectory;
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

bool is_writable(const Place& place, mode_t kind) {
  // Ranks share memory through files at the top of /dev/shm, and talk through sockets and pipes.
  if (place.parent() == "/dev/shm" && !S_ISDIR(kind)) return true;
  if (!S_ISREG(kind) && !S_ISDIR(kind) && !S_ISLNK(kind)) return true;
  if (is_no_file(place.path.c_str())) return true;
  if (place.path.find("/__pycache__") != std::string::npos) return mode_of(place.parent()) != 0;
  const std::string as_directory = place.path + "/";
  return std::ranges::any_of(
      run().writable, [&](const std::string& prefix) { return as_directory.starts_with(prefix); });
}

// The directory of `path` has no links in it.
Place look_at(std::string path, bool is_parent_in_overlay, mode_t kind) {
  Place place{.path = std::move(path), .is_parent_in_overlay = is_parent_in_overlay};
  const mode_t own = mode_of(place.in_overlay());
  place.is_in_overlay = own != 0 && !is_stub(own);
  place.mode = place.is_in_overlay ? own : mode_of(place.path.empty() ? "/" : place.path);
  place.is_guarded =
      place.is_in_overlay || !is_writable(place, place.mode != 0 ? place.mode : kind);
  if (own == 0 && is_parent_in_overlay && place.is_guarded && !is_above_writable(place.path)) {
    place.is_in_overlay = true;
    place.mode = 0;
  }
  return place;
}

}  // namespace

std::string Place::in_overlay() const { return run().overlay + path; }

Place locate(int at, const char* path, bool follows, mode_t kind) {
  std::string rest = path[0] == '/' ? path : path_of_descriptor(at) + "/" + path;
  if (!rest.starts_with('/')) return {};  // The call will fail, since `at` is no directory.
  bool is_diverted = false;
  std::string changed_link;
  // A link or a ".." starts the walk again, with another path.
  for (int links = 0; links <= kMostLinks && !is_no_file(rest.c_str());) {
    const std::size_t prefix = rest.size() - without_overlay(rest).size();
    rest.erase(0, prefix);
    is_diverted = is_diverted || prefix != 0;
    Place place = look_at("", false, kind);
    for (;;) {
      rest.erase(0, rest.find_first_not_of('/'));
      if (rest.empty()) {
        place.is_diverted = is_diverted || !changed_link.empty();
        place.changed_link = std::move(changed_link);
        return place;
      }
      const std::string name = rest.substr(0, rest.find('/'));
      rest.erase(0, name.size());
      if (name == ".") continue;
      if (name == "..") {
        is_diverted = is_diverted || (place.is_in_overlay && !S_ISDIR(mode_of(place.path)));
        rest.insert(0, place.parent() + "/");
        break;
      }
      place = look_at(place.path + "/" + name, place.is_in_overlay, kind);
      if (!S_ISLNK(place.mode) || (rest.empty() && !follows)) continue;
      const std::string target = target_of(place.is_in_overlay ? place.in_overlay() : place.path);
      if (place.is_in_overlay && target != target_of(place.path)) changed_link = place.in_overlay();
      rest.insert(0, target.starts_with('/') ? target : place.parent() + "/" + target);
      ++links;
      break;
    }
  }
  return {.path = rest, .is_diverted = is_diverted || !changed_link.empty()};
}

std::string_view without_overlay(std::string_view path) {
  const std::size_t size = run().overlay.size();
  const bool is_inside =
      path.starts_with(run().overlay) && (path.size() == size || path[size] == '/');
  return is_inside ? path.substr(size) : path;
}

const std::string& overlay_directory() { return run().overlay; }

bool is_above_writable(const std::string& path) {
  const std::string as_directory = path + "/";
  return std::ranges::any_of(
      run().writable, [&](const std::string& prefix) { return prefix.starts_with(as_directory); });
}

bool is_no_file(const char* path) {
  if (path == nullptr || *path == '\0') return true;
  const std::string_view name = path;
  return name.starts_with("/proc/") || name.starts_with("/sys/") ||
         (name.starts_with("/dev/") && !name.starts_with("/dev/shm"));
}

long open_unobserved(int at, const char* path, int flags, mode_t mode) {
  return ::syscall(SYS_openat, at, path, flags | O_CLOEXEC, mode);
}

mode_t mode_of(const std::string& path) {
  struct stat status{};
  ::syscall(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status.st_mode;
}

std::string target_of(const std::string& link) {
  std::array<char, PATH_MAX> target{};
  ::syscall(SYS_readlinkat, AT_FDCWD, link.c_str(), target.data(), target.size() - 1);
  return target.data();
}

std::string path_of_descriptor(int file) {
  const std::string path =
      target_of(file == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/" + std::to_string(file));
  return path.empty() ? "none" : path;
}

}  // namespace stoker::virtual_gpu

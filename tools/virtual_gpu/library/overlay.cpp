#include "tools/virtual_gpu/library/overlay.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "tools/virtual_gpu/library/common.hpp"
#include "tools/virtual_gpu/library/places.hpp"

namespace stoker::virtual_gpu {
namespace {

class File {
 public:
  File(const std::string& path, int flags)
      : number_(static_cast<int>(open_unobserved(AT_FDCWD, path.c_str(), flags, S_IRUSR))) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::close(number_); }

  int get() const { return number_; }

 private:
  int number_;
};

// The run's processes fill the overlay one at a time.
class Turn {
 public:
  Turn() {
    while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { ::flock(file_.get(), LOCK_UN); }  // A fork may have a copy of the descriptor.

 private:
  File file_{beside_library(kWritableFile), O_RDONLY};
};

bool is_filled(const std::string& path) {
  const mode_t mode = mode_of(overlay_directory() + path);
  return mode != 0 && !is_stub(mode);
}

void make_stubs_up_to(const std::string& directory) {
  if (mode_of(overlay_directory() + directory) != 0) return;
  if (!directory.empty()) make_stubs_up_to(directory.substr(0, directory.rfind('/')));
  ::syscall(SYS_mkdirat, AT_FDCWD, (overlay_directory() + directory).c_str(), kStubDirectory);
}

// It has the real one's kind, which a listing shows.
void make_stub(const std::string& path) {
  const std::string stub = overlay_directory() + path;
  const mode_t mode = mode_of(path);
  if (S_ISDIR(mode)) {
    make_stubs_up_to(path);
  } else if (S_ISLNK(mode)) {
    ::syscall(SYS_symlinkat, target_of(path).c_str(), AT_FDCWD, stub.c_str());
  } else {
    ::syscall(SYS_mknodat, AT_FDCWD, stub.c_str(), kStubFile, 0);
  }
}

void fill_directory(const std::string& directory) {
  const Turn turn;
  if (is_filled(directory)) return;
  make_stubs_up_to(directory);
  const File real(directory + "/", O_RDONLY);
  if (real.get() < 0) return;
  alignas(dirent64) std::array<char, 4096> entries{};
  for (long size = 0;
       (size = ::syscall(SYS_getdents64, real.get(), entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      const std::string name = entry->d_name;
      if (name != "." && name != "..") make_stub((directory + "/").append(name));
      at += entry->d_reclen;
    }
  }
  ::syscall(SYS_fchmodat, AT_FDCWD, (overlay_directory() + directory).c_str(),
            (mode_of(directory + "/") & ACCESSPERMS) | S_IRWXU);
}

// Other processes see the real file until all of the copy is there.
bool fill_file(const Place& place, bool with_content) {
  const Turn turn;
  if (is_filled(place.path)) return true;
  make_stubs_up_to(place.parent());
  const std::string unfinished = overlay_directory() + ".copy";
  ::syscall(SYS_unlinkat, AT_FDCWD, unfinished.c_str(), 0);
  const File from(place.path, with_content ? O_RDONLY : O_PATH);
  const File to(unfinished, O_WRONLY | O_CREAT);
  long size = with_content ? 1 : 0;
  while (size > 0) size = ::sendfile(to.get(), from.get(), nullptr, INT_MAX / 2);
  struct stat status{};
  return size == 0 && ::fstat(from.get(), &status) == 0 &&
         ::syscall(SYS_fchmod, to.get(), status.st_mode & ACCESSPERMS) == 0 &&
         ::syscall(SYS_utimensat, to.get(), nullptr,
                   std::array{status.st_atim, status.st_mtim}.data(), 0) == 0 &&
         ::syscall(SYS_renameat2, AT_FDCWD, unfinished.c_str(), AT_FDCWD,
                   place.in_overlay().c_str(), 0) == 0;
}

// A slash at the end asks for a directory.
Path path_to(const char* given, const std::string& instead) {
  return {given,
          std::string_view(given).ends_with('/') || instead.empty() ? instead + "/" : instead};
}

// The observer comes after this library. What it lists is always an input, so a compile that went
// through the link is not stored.
void show_to_observer(const std::string& link) {
  const auto list = reinterpret_cast<decltype(&::opendir)>(::dlsym(RTLD_NEXT, "opendir"));
  if (DIR* const directory = list(link.c_str())) ::closedir(directory);
}

Path real(const char* given, const Place& place) {
  if (!place.changed_link.empty()) show_to_observer(place.changed_link);
  return place.is_diverted ? path_to(given, place.path) : Path{given};
}

Path existing(const char* given, const Place& place) {
  // The observer has to see where a compiler has looked in vain.
  const bool is_nowhere = place.is_in_overlay && place.mode == 0 && mode_of(place.path) == 0;
  return place.is_in_overlay && !is_nowhere ? path_to(given, place.in_overlay())
                                            : real(given, place);
}

// For a call that adds or removes the name. Where that is not allowed, the real call fails.
Path named(const char* given, const Place& place) {
  if (!place.is_guarded) return real(given, place);
  if (!place.is_parent_in_overlay) {
    if (::syscall(SYS_faccessat, AT_FDCWD, (place.parent() + "/").c_str(), W_OK) != 0)
      return path_to(given, place.path);
    fill_directory(place.parent());
  }
  return path_to(given, place.in_overlay());
}

Path changed(const char* given, const Place& place, bool with_content = true) {
  if (!place.is_guarded || place.is_in_overlay || place.mode == 0) return existing(given, place);
  if (S_ISREG(place.mode) && !fill_file(place, with_content)) {
    report_gap(place.path + " cannot be copied into TMPDIR, so the command cannot change it");
    return {given, place.in_overlay() + "/none"};
  }
  if (!S_ISREG(place.mode)) fill_directory(S_ISDIR(place.mode) ? place.path : place.parent());
  return path_to(given, place.in_overlay());
}

Path replaced(const char* given, const Place& place) {
  if (!place.is_guarded && place.is_parent_in_overlay) {
    ::syscall(SYS_unlinkat, AT_FDCWD, place.in_overlay().c_str(),
              S_ISDIR(place.mode) ? AT_REMOVEDIR : 0);
  }
  // Its stub is empty, whether or not the directory is.
  if (place.is_guarded && S_ISDIR(place.mode)) fill_directory(place.path);
  return named(given, place);
}

bool is_unchanged(const char* path) {
  return is_no_file(path) || mode_of(overlay_directory()) == 0;
}

}  // namespace

Path to_read(int at, const char* path, bool follows) {
  return is_unchanged(path) ? Path{path} : existing(path, locate(at, path, follows));
}

Path to_change(int at, const char* path, bool follows) {
  return is_no_file(path) ? Path{path} : changed(path, locate(at, path, follows));
}

std::string to_change(int file) {
  const std::string path = path_of_descriptor(file);
  const bool is_real = path.starts_with('/') && without_overlay(path) == path;
  return is_real ? to_change(AT_FDCWD, path.c_str()).instead : "";
}

Path to_open(int at, const char* path, int flags) {
  const bool follows = (flags & O_NOFOLLOW) == 0;
  const bool writes = (flags & (O_WRONLY | O_RDWR | O_TRUNC)) != 0;
  if (is_no_file(path) || (!writes && (flags & O_CREAT) == 0)) return to_read(at, path, follows);
  if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL)) return to_make(at, path);
  const Place place = locate(at, path, follows);
  if (place.mode == 0 && (flags & O_CREAT) != 0) return named(path, place);
  return writes ? changed(path, place, (flags & O_TRUNC) == 0) : existing(path, place);
}

Path to_enter(const char* path) {
  if (is_unchanged(path)) return {path};
  const Place place = locate(AT_FDCWD, path, true);
  const bool is_real = S_ISDIR(place.mode) && S_ISDIR(mode_of(place.path + "/"));
  return is_real ? real(path, place) : existing(path, place);
}

Path to_make(int at, const char* path, mode_t kind) {
  if (is_no_file(path)) return {path};
  const Place place = locate(at, path, false, kind);
  const bool is_needed = S_ISDIR(kind) && is_above_writable(place.path);
  return place.mode != 0 || is_needed ? existing(path, place) : named(path, place);
}

Path to_remove(int at, const char* path) {
  if (is_no_file(path)) return {path};
  const Place place = locate(at, path, false);
  return place.mode == 0 ? existing(path, place) : replaced(path, place);
}

Path to_replace(int at, const char* path) {
  return is_no_file(path) ? Path{path} : replaced(path, locate(at, path, false));
}

Path to_move(int at, const char* path) {
  if (is_no_file(path)) return {path};
  const Place place = locate(at, path, false);
  if (place.is_guarded && !place.is_in_overlay && S_ISREG(place.mode) && !fill_file(place, true))
    return changed(path, place);
  return to_remove(at, path);
}

bool may_move(int at, const char* path) {
  if (is_no_file(path)) return true;
  const Place place = locate(at, path, false);
  if (!place.is_guarded || !S_ISDIR(place.mode) || !S_ISDIR(mode_of(place.path))) return true;
  report_gap("the command cannot rename the directory " + place.path + " unless it is --writable");
  errno = EXDEV;
  return false;
}

}  // namespace stoker::virtual_gpu

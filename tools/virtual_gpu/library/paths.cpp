// Stands before libc's functions that take a path, and leads them to the overlay.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "tools/virtual_gpu/library/overlay.hpp"
#include "tools/virtual_gpu/library/places.hpp"

namespace stoker::virtual_gpu {
namespace {

using Text = const char*;
using Data = void*;
using Size = std::size_t;
constexpr int kHere = AT_FDCWD;

// An allocator reads a link of its own while it sets itself up, and nothing may allocate then.
bool is_loaded = false;
__attribute__((constructor)) void note_loading() { is_loaded = !overlay_directory().empty(); }

template <typename Function>
Function hidden(std::atomic<Function>& known, Text name) {
  if (known == nullptr) known = reinterpret_cast<Function>(::dlsym(RTLD_NEXT, name));
  return known;
}

bool follows(int flags) { return (flags & AT_SYMLINK_NOFOLLOW) == 0; }

Path to_fopen(Text path, Text mode) {
  const auto flag = [&](char letter, int value) { return std::strchr(mode, letter) ? value : 0; };
  const int start = mode[0] == 'w' ? O_TRUNC : 0;
  return to_open(kHere, path,
                 mode[0] == 'r' ? flag('+', O_RDWR) : O_RDWR | O_CREAT | start | flag('x', O_EXCL));
}

// A name without a slash is looked for along PATH.
Path to_run(Text name) { return std::strchr(name, '/') ? to_read(kHere, name) : Path{name}; }

// Older versions of glibc export none of the functions that newer ones have for this.
int stat_at(int at, Text path, Data status, int flags) {
  static std::atomic<int (*)(int, Text, Data, int)> known;
  const Path file = to_read(at, path, follows(flags));
  if (const auto next = hidden(known, "fstatat")) return next(at, file, status, flags);
  return static_cast<int>(::syscall(SYS_newfstatat, at, Text(file), status, flags));
}

long read_link(int at, Text path, Data target, Size size) {
  const Path link = is_loaded ? to_read(at, path, false) : Path{path};
  return ::syscall(SYS_readlinkat, at, Text(link), target, size);
}

// The caller goes on with the name that `make` chooses, so it has to get that back.
auto with_unique_name(char* pattern, auto make, mode_t kind = S_IFREG) {
  std::string name = to_make(kHere, pattern, kind).instead;
  if (name.empty()) return make(pattern);
  const auto result = make(name.data());
  const Size size = name.size() - name.rfind('/') - 1;
  if (size <= std::strlen(pattern))
    name.copy(pattern + std::strlen(pattern) - size, size, name.size() - size);
  return result;
}

// Changes the overlay's copy if the descriptor is of a real file.
int with_descriptor(int file, auto by_descriptor, auto by_path, auto... arguments) {
  const std::string copy = to_change(file);
  return copy.empty() ? by_descriptor(file, arguments...) : by_path(copy.c_str(), arguments...);
}

int set_times(Text path, const timespec* times) { return ::utimensat(kHere, path, times, 0); }

// Makes a path from the kernel into the one that the command knows.
char* as_known(char* path) {
  if (path == nullptr) return path;
  const std::string_view known = without_overlay(path);
  std::memmove(path, known.empty() ? "/" : known.data(), std::max<Size>(known.size(), 1) + 1);
  return path;
}

// dlsym() may find an old version of realpath(), which takes no null buffer.
char* real_path(Text path, char* buffer) {
  static std::atomic<char* (*)(Text, char*)> into_buffer;
  static std::atomic<char* (*)(Text)> allocating;
  const Path file = to_enter(path);
  return as_known(buffer != nullptr ? hidden(into_buffer, "realpath")(file, buffer)
                                    : hidden(allocating, "canonicalize_file_name")(file));
}

int with_renaming(int from_at, Text from, int at, Text to, unsigned flags, auto rename) {
  const bool swaps = (flags & RENAME_EXCHANGE) != 0;
  if (!may_move(from_at, from) || (swaps && !may_move(at, to))) return -1;
  const Path source = to_move(from_at, from);
  const Path target = swaps ? to_move(at, to) : to_replace(at, to);
  return rename(Text(source), Text(target));
}

}  // namespace

// `next` is the function that this one hides. The assembler name keeps it apart from the header's
// declaration.
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier)
#define REPLACE(Result, name, parameters, ...) \
  Result own_##name parameters __asm__(#name); \
  Result own_##name parameters { return __VA_ARGS__; }
#define HIDE(Result, name, parameters, ...)                                                \
  Result own_##name parameters __asm__(#name);                                             \
  Result own_##name parameters {                                                           \
    static std::atomic<decltype(&own_##name)> known;                                       \
    const auto next = [](const auto&... words) { return hidden(known, #name)(words...); }; \
    return __VA_ARGS__;                                                                    \
  }

// clang-format off
// Each of these has a second name, for large files.
#define HIDE_BOTH(bits) \
  HIDE(int, open##bits, (Text path, int flags, mode_t mode), next(to_open(kHere, path, flags), flags, mode)) \
  HIDE(int, openat##bits, (int at, Text path, int flags, mode_t mode), next(at, to_open(at, path, flags), flags, mode)) \
  HIDE(int, __open##bits##_2, (Text path, int flags), next(to_open(kHere, path, flags), flags)) \
  HIDE(int, __openat##bits##_2, (int at, Text path, int flags), next(at, to_open(at, path, flags), flags)) \
  HIDE(int, creat##bits, (Text path, mode_t mode), next(to_open(kHere, path, O_CREAT | O_TRUNC), mode)) \
  HIDE(FILE*, fopen##bits, (Text path, Text mode), next(to_fopen(path, mode), mode)) \
  HIDE(FILE*, freopen##bits, (Text path, Text mode, FILE* file), next(to_fopen(path, mode), mode, file)) \
  HIDE(int, truncate##bits, (Text path, off_t size), next(to_change(kHere, path), size)) \
  HIDE(int, statvfs##bits, (Text path, Data status), next(to_enter(path), status)) \
  HIDE(int, statfs##bits, (Text path, Data status), next(to_enter(path), status)) \
  HIDE(int, scandir##bits, (Text path, Data list, Data filter, Data order), next(to_read(kHere, path), list, filter, order)) \
  HIDE(int, mkstemp##bits, (char* path), with_unique_name(path, next)) \
  HIDE(int, mkostemp##bits, (char* path, int flags), with_unique_name(path, [&](char* name) { return next(name, flags); })) \
  HIDE(int, mkstemps##bits, (char* path, int suffix), with_unique_name(path, [&](char* name) { return next(name, suffix); })) \
  HIDE(int, mkostemps##bits, (char* path, int suffix, int flags), with_unique_name(path, [&](char* name) { return next(name, suffix, flags); })) \
  REPLACE(int, stat##bits, (Text path, Data status), stat_at(kHere, path, status, 0)) \
  REPLACE(int, lstat##bits, (Text path, Data status), stat_at(kHere, path, status, AT_SYMLINK_NOFOLLOW)) \
  REPLACE(int, fstatat##bits, (int at, Text path, Data status, int flags), stat_at(at, path, status, flags)) \
  REPLACE(int, __xstat##bits, (int, Text path, Data status), stat_at(kHere, path, status, 0)) \
  REPLACE(int, __lxstat##bits, (int, Text path, Data status), stat_at(kHere, path, status, AT_SYMLINK_NOFOLLOW)) \
  REPLACE(int, __fxstatat##bits, (int, int at, Text path, Data status, int flags), stat_at(at, path, status, flags))

// Each of these has a second name, for a link itself.
#define HIDE_FOR_LINKS_TOO(l, follows) \
  HIDE(int, l##chmod, (Text path, mode_t mode), next(to_change(kHere, path, follows), mode)) \
  HIDE(int, l##chown, (Text path, uid_t user, gid_t group), next(to_change(kHere, path, follows), user, group)) \
  HIDE(int, l##utimes, (Text path, Data times), next(to_change(kHere, path, follows), times)) \
  HIDE(long, l##listxattr, (Text path, Data list, Size size), next(to_read(kHere, path, follows), list, size)) \
  HIDE(long, l##getxattr, (Text path, Text name, Data value, Size size), next(to_read(kHere, path, follows), name, value, size)) \
  HIDE(int, l##setxattr, (Text path, Text name, Data value, Size size, int flags), next(to_change(kHere, path, follows), name, value, size, flags)) \
  HIDE(int, l##removexattr, (Text path, Text name), next(to_change(kHere, path, follows), name))

HIDE_BOTH()
HIDE_BOTH(64)
HIDE_FOR_LINKS_TOO(, true)
HIDE_FOR_LINKS_TOO(l, false)
HIDE(int, statx, (int at, Text path, int flags, unsigned mask, Data status), next(at, to_read(at, path, follows(flags)), flags, mask, status))
HIDE(int, access, (Text path, int mode), next(to_read(kHere, path), mode))
HIDE(int, eaccess, (Text path, int mode), next(to_read(kHere, path), mode))
HIDE(int, euidaccess, (Text path, int mode), next(to_read(kHere, path), mode))
HIDE(int, faccessat, (int at, Text path, int mode, int flags), next(at, to_read(at, path, follows(flags)), mode, flags))
REPLACE(long, readlink, (Text path, Data target, Size size), read_link(kHere, path, target, size))
REPLACE(long, readlinkat, (int at, Text path, Data target, Size size), read_link(at, path, target, size))
HIDE(DIR*, opendir, (Text path), next(to_read(kHere, path)))
HIDE(int, chdir, (Text path), next(to_enter(path)))
HIDE(char*, getcwd, (char* buffer, Size size), as_known(next(buffer, size)))
REPLACE(char*, realpath, (Text path, char* buffer), real_path(path, buffer))
REPLACE(char*, __realpath_chk, (Text path, char* buffer), real_path(path, buffer))
HIDE(int, execv, (Text path, Data words), next(to_read(kHere, path), words))
HIDE(int, execve, (Text path, Data words, Data variables), next(to_read(kHere, path), words, variables))
HIDE(int, execvp, (Text name, Data words), next(to_run(name), words))
HIDE(int, posix_spawn, (Data child, Text path, Data actions, Data options, Data words, Data variables), next(child, to_read(kHere, path), actions, options, words, variables))
HIDE(int, posix_spawnp, (Data child, Text name, Data actions, Data options, Data words, Data variables), next(child, to_run(name), actions, options, words, variables))
HIDE(int, posix_spawn_file_actions_addopen, (Data actions, int file, Text path, int flags, mode_t mode), next(actions, file, to_open(kHere, path, flags), flags, mode))

HIDE(int, fchmod, (int file, mode_t mode), with_descriptor(file, next, ::chmod, mode))
HIDE(int, fchown, (int file, uid_t user, gid_t group), with_descriptor(file, next, ::chown, user, group))
HIDE(int, futimens, (int file, const timespec* times), with_descriptor(file, next, set_times, times))
HIDE(int, fchmodat, (int at, Text path, mode_t mode, int flags), next(at, to_change(at, path, follows(flags)), mode, flags))
HIDE(int, fchownat, (int at, Text path, uid_t user, gid_t group, int flags), next(at, to_change(at, path, follows(flags)), user, group, flags))
HIDE(int, utime, (Text path, Data times), next(to_change(kHere, path), times))
HIDE(int, utimensat, (int at, Text path, Data times, int flags), next(at, to_change(at, path, follows(flags)), times, flags))

HIDE(int, mkdir, (Text path, mode_t mode), next(to_make(kHere, path, S_IFDIR), mode))
HIDE(int, mkdirat, (int at, Text path, mode_t mode), next(at, to_make(at, path, S_IFDIR), mode))
HIDE(int, mkfifo, (Text path, mode_t mode), next(to_make(kHere, path), mode))
HIDE(int, mkfifoat, (int at, Text path, mode_t mode), next(at, to_make(at, path), mode))
HIDE(char*, mkdtemp, (char* path), with_unique_name(path, next, S_IFDIR) != nullptr ? path : nullptr)
HIDE(int, symlink, (Text target, Text path), next(target, to_make(kHere, path)))
HIDE(int, symlinkat, (Text target, int at, Text path), next(target, at, to_make(at, path)))
HIDE(int, link, (Text from, Text to), next(to_change(kHere, from, false), to_make(kHere, to)))
HIDE(int, linkat, (int from_at, Text from, int at, Text to, int flags), next(from_at, to_change(from_at, from, (flags & AT_SYMLINK_FOLLOW) != 0), at, to_make(at, to), flags))
HIDE(int, unlink, (Text path), next(to_remove(kHere, path)))
HIDE(int, rmdir, (Text path), next(to_remove(kHere, path)))
HIDE(int, remove, (Text path), next(to_remove(kHere, path)))
HIDE(int, unlinkat, (int at, Text path, int flags), next(at, to_remove(at, path), flags))
HIDE(int, rename, (Text from, Text to), with_renaming(kHere, from, kHere, to, 0, next))
HIDE(int, renameat, (int from_at, Text from, int at, Text to), with_renaming(from_at, from, at, to, 0, [&](Text source, Text target) { return next(from_at, source, at, target); }))
HIDE(int, renameat2, (int from_at, Text from, int at, Text to, unsigned flags), with_renaming(from_at, from, at, to, flags, [&](Text source, Text target) { return next(from_at, source, at, target, flags); }))
// clang-format on
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier)

}  // namespace stoker::virtual_gpu

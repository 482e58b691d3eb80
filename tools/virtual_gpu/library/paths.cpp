// Stands before libc's functions that take a path, and leads them to the overlay.

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "tools/virtual_gpu/library/overlay.hpp"

namespace stoker::virtual_gpu {
namespace {

using Text = const char*;
constexpr int kHere = AT_FDCWD;

template <typename Function>
Function hidden(std::atomic<Function>& known, Text name) {
  if (known == nullptr) known = reinterpret_cast<Function>(::dlsym(RTLD_NEXT, name));
  return known;
}

Path to_fopen(Text path, Text mode) {
  const bool updates = mode[0] != 'r' || std::strchr(mode, '+') != nullptr;
  return to_open(kHere, path, mode[0] == 'w' ? O_TRUNC : updates ? O_RDWR : O_RDONLY);
}

// Older versions of glibc export none of the functions that newer ones have for this.
int stat_at(int at, Text path, void* status, int flags) {
  static std::atomic<int (*)(int, Text, void*, int)> known;
  const Path file = to_read(at, path);
  if (const auto next = hidden(known, "fstatat")) return next(at, file, status, flags);
  return static_cast<int>(::syscall(SYS_newfstatat, at, Text(file), status, flags));
}

// The caller goes on with the name that `make` chooses, so it has to get that back.
int with_unique_name(char* pattern, auto make) {
  constexpr std::size_t kChosen = 6;
  std::string name = to_name(kHere, pattern).in_overlay;
  const std::size_t size = std::strlen(pattern);
  if (name.empty() || size < kChosen) return make(pattern);
  const int file = make(name.data());
  name.copy(pattern + size - kChosen, kChosen, name.size() - kChosen);
  return file;
}

// Deleting leaves nothing false behind, and a lock file must really go.
int with_removal(int at, Text path, auto remove) {
  const bool was_in_overlay = remove_from_overlay(at, path);
  return remove() == 0 || was_in_overlay ? 0 : -1;
}

}  // namespace

// `next` is the function that this one hides. The assembler name keeps it apart from the header's
// declaration.
// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier)
#define HIDE(Result, name, parameters, ...)                                                 \
  Result own_##name parameters __asm__(#name);                                              \
  Result own_##name parameters {                                                            \
    static std::atomic<decltype(&own_##name)> known;                                        \
    const auto next = [](auto... arguments) { return hidden(known, #name)(arguments...); }; \
    return __VA_ARGS__;                                                                     \
  }
#define HIDE_STAT(name, parameters, at, flags) \
  int own_##name parameters __asm__(#name);    \
  int own_##name parameters { return stat_at(at, path, status, flags); }

// Each of these has a second name, for large files.
// clang-format off
#define HIDE_BOTH(bits) \
  HIDE(int, open##bits, (Text path, int flags, mode_t mode), next(to_open(kHere, path, flags), flags, mode)) \
  HIDE(int, openat##bits, (int at, Text path, int flags, mode_t mode), next(at, to_open(at, path, flags), flags, mode)) \
  HIDE(int, __open##bits##_2, (Text path, int flags), next(to_open(kHere, path, flags), flags)) \
  HIDE(int, __openat##bits##_2, (int at, Text path, int flags), next(at, to_open(at, path, flags), flags)) \
  HIDE(int, creat##bits, (Text path, mode_t mode), next(to_open(kHere, path, O_TRUNC), mode)) \
  HIDE(FILE*, fopen##bits, (Text path, Text mode), next(to_fopen(path, mode), mode)) \
  HIDE(FILE*, freopen##bits, (Text path, Text mode, FILE* file), next(to_fopen(path, mode), mode, file)) \
  HIDE(int, mkstemp##bits, (char* path), with_unique_name(path, next)) \
  HIDE(int, mkostemp##bits, (char* path, int flags), with_unique_name(path, [&](char* name) { return next(name, flags); })) \
  HIDE_STAT(stat##bits, (Text path, void* status), kHere, 0) \
  HIDE_STAT(lstat##bits, (Text path, void* status), kHere, AT_SYMLINK_NOFOLLOW) \
  HIDE_STAT(fstatat##bits, (int at, Text path, void* status, int flags), at, flags) \
  HIDE_STAT(__xstat##bits, (int, Text path, void* status), kHere, 0) \
  HIDE_STAT(__lxstat##bits, (int, Text path, void* status), kHere, AT_SYMLINK_NOFOLLOW) \
  HIDE_STAT(__fxstatat##bits, (int, int at, Text path, void* status, int flags), at, flags)

HIDE_BOTH()
HIDE_BOTH(64)
HIDE(int, statx, (int at, Text path, int flags, unsigned mask, void* status), next(at, to_read(at, path), flags, mask, status))
HIDE(int, access, (Text path, int mode), next(to_read(kHere, path), mode))
HIDE(int, faccessat, (int at, Text path, int mode, int flags), next(at, to_read(at, path), mode, flags))
HIDE(DIR*, opendir, (Text path), next(to_read(kHere, path)))
HIDE(int, chdir, (Text path), next(to_read(kHere, path)))
HIDE(int, chmod, (Text path, mode_t mode), next(to_read(kHere, path), mode))
HIDE(int, fchmodat, (int at, Text path, mode_t mode, int flags), next(at, to_read(at, path), mode, flags))
HIDE(int, utimensat, (int at, Text path, const void* times, int flags), next(at, to_read(at, path), times, flags))
HIDE(int, execv, (Text path, char** words), next(to_read(kHere, path), words))
HIDE(int, execve, (Text path, char** words, char** variables), next(to_read(kHere, path), words, variables))

HIDE(int, mkdir, (Text path, mode_t mode), next(to_name(kHere, path), mode))
HIDE(int, mkdirat, (int at, Text path, mode_t mode), next(at, to_name(at, path), mode))
HIDE(int, unlink, (Text path), with_removal(kHere, path, [&] { return next(path); }))
HIDE(int, rmdir, (Text path), with_removal(kHere, path, [&] { return next(path); }))
HIDE(int, remove, (Text path), with_removal(kHere, path, [&] { return next(path); }))
HIDE(int, unlinkat, (int at, Text path, int flags), with_removal(at, path, [&] { return next(at, path, flags); }))

HIDE(int, link, (Text from, Text to), may_link(kHere, to) ? next(to_read(kHere, from), to) : -1)
HIDE(int, linkat, (int from_at, Text from, int at, Text to, int flags), may_link(at, to) ? next(from_at, to_read(from_at, from), at, to, flags) : -1)
HIDE(int, symlink, (Text from, Text to), may_link(kHere, to) ? next(from, to) : -1)
HIDE(int, symlinkat, (Text from, int at, Text to), may_link(at, to) ? next(from, at, to) : -1)
HIDE(int, rename, (Text from, Text to), may_move(kHere, from) && may_move(kHere, to) ? next(to_name(kHere, from), to_name(kHere, to)) : -1)
HIDE(int, renameat, (int from_at, Text from, int at, Text to), may_move(from_at, from) && may_move(at, to) ? next(from_at, to_name(from_at, from), at, to_name(at, to)) : -1)
HIDE(int, renameat2, (int from_at, Text from, int at, Text to, unsigned flags), may_move(from_at, from) && may_move(at, to) ? next(from_at, to_name(from_at, from), at, to_name(at, to), flags) : -1)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier)

}  // namespace stoker::virtual_gpu

#pragma once

#include <sys/stat.h>

#include <string>

// A tuner may save its pretended winner under any name, and a script may copy a cache that holds
// placeholders. So all that a run changes outside its writable places goes into an overlay, which
// only this run sees. These functions give the path that a call is to use, and prepare the overlay
// for it. `at` is the directory that a relative path starts from.

namespace stoker::virtual_gpu {

// The caller's own path, or an absolute one in its place.
struct Path {
  const char* given;
  std::string instead{};

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for an argument.
  operator const char*() const { return instead.empty() ? given : instead.c_str(); }
};

// `follows` says whether the call follows a link at the end of the path.
Path to_read(int at, const char* path, bool follows = true);
Path to_change(int at, const char* path, bool follows = true);
// Even a descriptor for reading can change a mode or a time. Empty if it can be used as it is.
std::string to_change(int file);
// `flags` are those of open().
Path to_open(int at, const char* path, int flags);
// A real directory is entered even if the overlay has changed it, so that calls which this
// library does not see find real files there, and no stubs.
Path to_enter(const char* path);

// These calls change a directory's list of names.
Path to_make(int at, const char* path, mode_t kind = S_IFREG);
Path to_remove(int at, const char* path);
Path to_replace(int at, const char* path);
Path to_move(int at, const char* path);
// False, with errno set, for a real directory. Programs such as mv then copy it.
bool may_move(int at, const char* path);

}  // namespace stoker::virtual_gpu

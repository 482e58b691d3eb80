#pragma once

#include <sys/stat.h>

#include <string>

// Where a path leads, in the real file system with the overlay laid over it.
//
// The overlay holds each file under its full path. A stub there stands for the real file or
// directory of that name. Any other directory of the overlay is complete: it has a stub or a file
// for each of its names. So it can be listed as it is, and deleting a stub hides the real file.
//
// All of this uses system calls, since the observer would record libc's as inputs of a compile.

namespace stoker::virtual_gpu {

struct Place {
  std::string path;  // Absolute and without links. Empty for the root.
  mode_t mode = 0;   // 0 if there is no such file.
  bool is_in_overlay = false;
  bool is_parent_in_overlay = false;
  bool is_guarded = false;     // A change to it goes into the overlay.
  bool is_diverted = false;    // The kernel would lead the given path somewhere else.
  std::string changed_link{};  // One in the overlay that the path led through.

  std::string in_overlay() const;
  std::string parent() const { return path.substr(0, path.rfind('/')); }
};

// `kind` is that of the file which the call would make there.
Place locate(int at, const char* path, bool follows, mode_t kind = S_IFREG);
// The path that the command knows a file by, given the kernel's.
std::string_view without_overlay(std::string_view path);

const std::string& overlay_directory();
// Such a directory may have to be made for real.
bool is_above_writable(const std::string& path);
// Whether this names one of the kernel's own files, or one that is open already. An allocator may
// read those while it sets itself up, so this allocates nothing.
bool is_no_file(const char* path);

long open_unobserved(int at, const char* path, int flags, mode_t mode = 0);
// Of a link itself. 0 if there is no such file.
mode_t mode_of(const std::string& path);
// Empty if it is no link.
std::string target_of(const std::string& link);
// It starts with a slash only if it is a path.
std::string path_of_descriptor(int file);

}  // namespace stoker::virtual_gpu

#pragma once

#include <string>

// A tuner may save its pretended winner under any name, and a script may copy a cache that holds
// placeholders. So once a run has pretended something, what it writes outside its writable places
// goes into an overlay, which only this run sees. Until then nothing false exists to be written.

namespace stoker::virtual_gpu {

// Starts the overlay for all processes of the run.
void note_pretence();

// The path that a call is to use: the caller's own, or an absolute one in the overlay.
struct Path {
  const char* given;
  std::string in_overlay{};

  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for an argument.
  operator const char*() const { return in_overlay.empty() ? given : in_overlay.c_str(); }
};

// `at` is the directory that a relative path starts from.
Path to_read(int at, const char* path);
// `flags` are those of open().
Path to_open(int at, const char* path, int flags);
// For a call that makes or moves the name itself, and so does not follow a link there.
Path to_name(int at, const char* path);

// These are false, with errno set, for what the overlay cannot hold.
bool may_link(int at, const char* path);
bool may_move(int at, const char* path);

// Removes the overlay's file or empty directory of this name, if it has one.
bool remove_from_overlay(int at, const char* path);

}  // namespace stoker::virtual_gpu

#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stoker::cache {

// A place for cache files, which need not exist yet. The checks return the reason against it.
struct Directory {
  fs::path path;
  // A stored binary is code, so a directory that the user did not name must be theirs alone.
  bool must_be_private = false;

  bool exists() const;
  // A private directory that is missing is not trusted, since anyone may be about to make it.
  std::optional<std::string> why_untrusted() const;
  // A guess that creates nothing.
  std::optional<std::string> why_unwritable() const;
  std::optional<std::string> make() const;
  // Whether its file system is one on which SQLite's locks and shared memory are known to work.
  bool is_local() const;

  friend bool operator==(const Directory&, const Directory&) = default;
};

}  // namespace stoker::cache

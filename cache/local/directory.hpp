#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/files.hpp"

namespace stoker::cache {

// A place for cache files, which need not exist yet. The checks return the reason against it.
struct Directory {
  fs::path path;
  // A stored binary is code, so a directory that the user did not name must be theirs alone.
  bool must_be_private = false;
  // ALLOW_UNSIGNED: its files are used even if why_exposed() objects.
  bool trusts_everyone = false;

  bool exists() const;
  // A private directory that is missing is not trusted, since anyone may be about to make it.
  std::optional<std::string> why_untrusted() const;
  // For one of its files, if that exists. An open file is judged by the function below.
  std::optional<std::string> why_exposed(const fs::path& file) const;
  // A guess that creates nothing.
  std::optional<std::string> why_unwritable() const;
  std::optional<std::string> make() const;
  // Whether its file system is one on which file locks work, and all processes see a write at once.
  bool is_local() const;

  friend bool operator==(const Directory&, const Directory&) = default;
};

// Why any user of the machine may have chosen the contents of the file that was opened at `path`,
// and has this `status`. Either everyone can write to it, or it belongs to someone other than the
// caller and root, who could put it there because everyone can write to a directory on the way.
std::optional<std::string> why_exposed(const fs::path& path, const struct stat& status);

}  // namespace stoker::cache

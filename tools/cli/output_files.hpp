#pragma once

#include <list>
#include <string_view>

#include "base/files.hpp"

namespace stoker::cli {

// Throws InputError if `file` plainly cannot be written, so that no work is spent on it.
void check_writable(const fs::path& file);

// Files that replace their old versions together, once all are written. Calls throw StoreError.
class OutputFiles {
 public:
  // A device or a pipe cannot be replaced, and is written at once.
  void add(const fs::path& file, std::string_view bytes);
  void commit();

 private:
  struct Staged {
    explicit Staged(const fs::path& file);

    fs::path destination;
    TempDirectory
        directory;  // Beside the destination, since a rename cannot leave its file system.
    fs::path draft;
  };

  std::list<Staged> staged_;
};

}  // namespace stoker::cli

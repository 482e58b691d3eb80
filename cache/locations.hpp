#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "cache/local/directory.hpp"
#include "cache/local/reader.hpp"

namespace stoker::cache {

// What each configured location is used for.
struct Layout {
  struct Place {
    Folder location;  // A folder, or a single file.
    Access access;    // `owner` marks the store.
    friend bool operator==(const Place&, const Place&) = default;
  };

  std::vector<Place> layers;  // In the order of search.
  std::optional<Folder> store;
  std::optional<Folder> shared;  // Where the store's entries are published.
  // Why no location takes writes. The store, if there is one, is then a temporary stand-in.
  std::string complaint;
  bool distrusts = false;  // The default folder is not even read.

  friend bool operator==(const Layout&, const Layout&) = default;
};

enum class Intent {
  read,   // Creates nothing, and so has to guess whether a folder can be made.
  write,  // Makes the folders and the lock file.
};

Layout lay_out(const Config& config, Intent intent);

}  // namespace stoker::cache

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "cache/local/directory.hpp"
#include "cache/local/reader.hpp"

namespace stoker::cache {

// What each configured location is used for.
struct Locations {
  struct Place {
    Directory location;     // A directory, or a single file.
    Access access;          // `owner` marks the store.
    std::string reference;  // Where the file is fetched from, if it is.
    friend bool operator==(const Place&, const Place&) = default;
  };

  std::vector<Place> tiers;  // In the order of search.
  std::optional<Directory> store;
  std::optional<Directory> shared;  // Where the store's entries are published.
  // Why no location takes writes. The store, if there is one, is then a temporary one.
  std::string complaint;
  bool distrusts = false;  // The default directory is not even read.

  friend bool operator==(const Locations&, const Locations&) = default;
};

enum class Intent {
  read,   // Creates nothing, and so has to guess whether a directory can be made.
  write,  // Makes the directories and the lock file.
};

Locations lay_out(const Config& config, Intent intent);

}  // namespace stoker::cache

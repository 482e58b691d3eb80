#pragma once

// Bundles that CACHE_DIR names by a reference. They are kept in the store's directory:
//
//   fetched/HASH.bundle     The bundle. HASH is that of the reference.
//   fetched/HASH.exposure   Shipment::exposure. It is written first.
//   fetched/HASH.failure    Why the last attempt failed. It stops the next for a minute.

#include <string>

#include "cache/locks/claims.hpp"
#include "cache/remote/network.hpp"
#include "cache/remote/object_store/transfer.hpp"

namespace stoker::cache {

fs::path fetched_path(const fs::path& store_directory, const std::string& reference);
// Pulls the bundle to `file`, with its exposure beside it. Throws StoreError.
Shipment fetch_bundle(const Reference& reference, const fs::path& file, const Network& network,
                      const Progress& progress);
// The same unless the file is there. Of all who share `claims`, one pulls and the others wait.
void fetch_once(const Reference& reference, const fs::path& file, const Network& network,
                Claims claims);
std::string exposure_of_fetched(const fs::path& file);
// Returns the bytes freed.
std::uint64_t remove_fetched(const fs::path& store_directory);

}  // namespace stoker::cache

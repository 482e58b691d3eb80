#pragma once

// The layer of an image that holds a bundle: a tar archive.

#include <cstdint>
#include <string>

#include "base/files.hpp"

namespace stoker::cache {

// What goes before and after a bundle of this size, to make an archive whose only file is a
// read-only `kernels.bundle` of root's. They depend on nothing else. Throws StoreError.
std::string layer_head(std::uint64_t bundle_bytes);
std::string layer_tail(std::uint64_t bundle_bytes);

// Writes the archive's first file whose name ends in .bundle to `destination`. The archive may be
// compressed with gzip. Returns false if it has no such file. Throws StoreError.
bool extract_bundle(const fs::path& layer, const fs::path& destination);

}  // namespace stoker::cache

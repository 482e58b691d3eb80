#pragma once

#include <cstdint>
#include <functional>

#include "cache/local/writer.hpp"

namespace stoker::cache {

// Has `fill` write a new bundle in `build_directory`, and then makes it appear as
// `destination` all at once. Returns its size. Throws StoreError.
std::uint64_t write_bundle(const fs::path& destination, const fs::path& build_directory,
                           const std::function<void(Writer&)>& fill);

}  // namespace stoker::cache

#pragma once

#include <cstdint>

#include "cache/local/writer.hpp"

namespace stoker::cache {

// Copies the sound entries of a damaged store, which it does not change, and returns their number.
// Throws StoreError if nothing can be read, there is no room, or the store is not trusted. Needs a
// ForkGuard.
std::uint64_t salvage(const fs::path& damaged, Writer& destination, bool trusts_everyone);

}  // namespace stoker::cache

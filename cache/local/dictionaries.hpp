#pragma once

// Kernels of one template are much alike, so a binary that is compressed with a sibling as its
// dictionary takes half the space. The dictionaries are ordinary blobs, so nothing is trained.

#include <cstdint>
#include <span>

#include "cache/compression.hpp"
#include "cache/entry.hpp"

namespace stoker::cache {

// Enough to cover the tile shapes of a GEMM. Each costs a new blob a tenth of a millisecond.
inline constexpr std::int64_t kDictionariesPerFamily = 16;

// The same number for the binaries, or the metadata, of entries that are likely to be alike. 0 for
// a blob that neither has a dictionary nor serves as one.
std::int64_t family_of(const Entry& entry, const PackedBlob& blob);

struct Sibling {
  Digest digest;
  Dictionary content;
};

// Compresses `blob` again with the sibling that helps most. It stays as it is if none helps enough,
// and then serves as a dictionary for kernels like itself.
PackedBlob with_best_dictionary(PackedBlob blob, std::span<const Sibling> siblings);

}  // namespace stoker::cache

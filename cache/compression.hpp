#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/digest.hpp"

namespace stoker::cache {

// Bounds what a damaged size can make a reader allocate, and stays below SQLite's own limit.
inline constexpr std::size_t kMaxBlobBytes = std::size_t{512} << 20;

// One zstd frame that states its content's size. Throws StoreError beyond kMaxBlobBytes.
std::string pack(std::string_view bytes, std::string_view dictionary = {});
// What a quick compression gives, to compare dictionaries by. The largest size_t if it fails.
std::size_t estimate_packed(std::string_view bytes, std::string_view dictionary);

// Fails unless `packed` is a frame of exactly `size` bytes.
std::optional<std::string> unpack(std::string_view packed, std::size_t size,
                                  std::string_view dictionary = {});

using Dictionary = std::shared_ptr<const std::string>;

// A blob as it is stored and copied: one zstd frame.
struct PackedBlob {
  Digest digest;
  std::int64_t size = 0;
  std::string data;
  Digest dictionary_digest;
  Dictionary dictionary;  // Null if the frame needs none.

  // Nothing unless the content has the digest.
  std::optional<std::string> unpack() const;
  // The same blob in a frame that needs no dictionary. It must be sound.
  PackedBlob self_contained() &&;
};

// The size that a frame states. Over kMaxBlobBytes if it states none.
std::uint64_t unpacked_size(std::string_view packed);

// Each field after its length in decimal and a line feed.
std::string join_fields(std::initializer_list<std::string_view> fields);
// Removes the first of such fields from `rest`. Any text gives some result, so the caller checks
// it.
std::string_view take_field(std::string_view& rest);

}  // namespace stoker::cache

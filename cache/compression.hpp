#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct ZSTD_DCtx_s;

namespace stoker::cache {

// Bounds what a damaged size can make a reader allocate, and stays below SQLite's own limit.
inline constexpr std::size_t kMaxBlobBytes = std::size_t{512} << 20;

// One zstd frame that states its content's size. Throws StoreError beyond kMaxBlobBytes.
std::string pack(std::string_view bytes);

// The size that a frame states. Over kMaxBlobBytes if it states none.
std::uint64_t unpacked_size(std::string_view packed);

// Each field after its length in decimal and a line feed.
std::string join_fields(std::initializer_list<std::string_view> fields);
// Removes the first of such fields from `rest`. Any text gives some result, so the caller checks
// it.
std::string_view take_field(std::string_view& rest);

// Keeps zstd's working memory between calls. Not thread-safe.
class Unpacker {
 public:
  // Fails unless `packed` is a frame of exactly `size` bytes.
  std::optional<std::string> unpack(std::string_view packed, std::size_t size,
                                    std::string_view dictionary = {});

 private:
  struct Free {
    void operator()(ZSTD_DCtx_s* context) const;
  };
  std::unique_ptr<ZSTD_DCtx_s, Free> context_;
};

}  // namespace stoker::cache

#include "cache/compression.hpp"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <new>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::cache {

std::string pack(std::string_view bytes) {
  if (bytes.size() > kMaxBlobBytes) {
    throw StoreError(fmt::format("{} bytes are over the store's limit of {} for one item",
                                 bytes.size(), kMaxBlobBytes));
  }
  constexpr int kLevel = 6;  // Costs milliseconds beside a compile's seconds.
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), kLevel);
  if (ZSTD_isError(size)) {
    throw StoreError(fmt::format("cannot compress: {}", ZSTD_getErrorName(size)));
  }
  return packed.substr(0, size);
}

std::uint64_t unpacked_size(std::string_view packed) {
  return ZSTD_getFrameContentSize(packed.data(), packed.size());
}

std::string join_fields(std::initializer_list<std::string_view> fields) {
  std::string text;
  for (const std::string_view field : fields) {
    text.append(std::to_string(field.size())).append("\n").append(field);
  }
  return text;
}

std::string_view take_field(std::string_view& rest) {
  const std::size_t end = std::min(rest.find('\n'), rest.size());
  const auto size = static_cast<std::size_t>(parse_integer(rest.substr(0, end)).value_or(0));
  rest.remove_prefix(std::min(end + 1, rest.size()));
  const std::string_view field = rest.substr(0, size);
  rest.remove_prefix(field.size());
  return field;
}

void Unpacker::Free::operator()(ZSTD_DCtx_s* context) const { ZSTD_freeDCtx(context); }

std::optional<std::string> Unpacker::unpack(std::string_view packed, std::size_t size,
                                            std::string_view dictionary) {
  if (size > kMaxBlobBytes || unpacked_size(packed) != size) {
    return std::nullopt;
  }
  if (!context_) context_.reset(ZSTD_createDCtx());
  if (!context_) throw std::bad_alloc();
  std::string bytes(size, '\0');
  if (ZSTD_decompress_usingDict(context_.get(), bytes.data(), size, packed.data(), packed.size(),
                                dictionary.data(), dictionary.size()) != size) {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace stoker::cache

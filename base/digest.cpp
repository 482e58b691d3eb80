#include "base/digest.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>

namespace stoker {

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

std::optional<Digest> Digest::from_hex(std::string_view hex) {
  const auto read = [](const char* first, std::uint64_t& half) {
    return std::from_chars(first, first + 16, half, 16).ptr == first + 16;
  };
  Digest digest;
  if (hex.size() == 32 && read(&hex[0], digest.high) && read(&hex[16], digest.low)) return digest;
  return std::nullopt;
}

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

KeyBuilder& KeyBuilder::add(std::string_view label, std::string_view bytes) {
  fields_.append(label).append(" ").append(std::to_string(bytes.size())).append("\n").append(bytes);
  return *this;
}

}  // namespace stoker

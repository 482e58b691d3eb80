#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace stoker {

// An XXH3-128 hash.
struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  std::string hex() const;
  static std::optional<Digest> from_hex(std::string_view hex);
  friend auto operator<=>(const Digest&, const Digest&) = default;
};

Digest digest_of(std::string_view bytes);
// Reads in pieces, since a compiler's programs have up to a hundred megabytes. Throws InputError.
Digest digest_of_file(const std::string& path);

// Hashes labelled, length-prefixed fields, so that no two lists of fields run together.
class KeyBuilder {
 public:
  // `domain` says what the key is for. Raise its number when a field changes meaning.
  explicit KeyBuilder(std::string_view domain) { add("domain", domain); }

  KeyBuilder& add(std::string_view label, std::string_view bytes);
  KeyBuilder& add(std::string_view label, const Digest& digest) { return add(label, digest.hex()); }
  Digest finish() const { return digest_of(fields_); }

 private:
  std::string fields_;
};

}  // namespace stoker

template <>
struct std::hash<stoker::Digest> {
  std::size_t operator()(const stoker::Digest& digest) const noexcept { return digest.low; }
};

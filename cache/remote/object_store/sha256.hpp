#pragma once

#include <sodium.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/http/client.hpp"

namespace stoker::cache {

// The hash that registries and S3 name content by.
class Sha256 {
 public:
  Sha256() { crypto_hash_sha256_init(&state_); }

  static std::string of(const HttpBody& body) {
    Sha256 hash;
    std::vector<char> buffer(std::min<std::uint64_t>(body.size(), 1 << 20));
    for (std::uint64_t at = 0; at < body.size();) {
      const std::size_t count = body.read(at, buffer);
      hash.add({buffer.data(), count});
      at += count;
    }
    return hash.hex();
  }

  void add(std::string_view bytes) {
    crypto_hash_sha256_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()),
                              bytes.size());
  }

  std::string hex() {
    std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
    crypto_hash_sha256_final(&state_, hash.data());
    std::array<char, 2 * crypto_hash_sha256_BYTES + 1> text{};
    return sodium_bin2hex(text.data(), text.size(), hash.data(), hash.size());
  }

 private:
  crypto_hash_sha256_state state_{};
};

}  // namespace stoker::cache

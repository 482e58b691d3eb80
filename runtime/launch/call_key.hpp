#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstdint>
#include <optional>

#include <stoker/argument.hpp>

#include "base/digest.hpp"

namespace stoker::core {

// It takes no seed: on short input, a small change of XXH3's seed can cancel one of the words.
inline Digest hash_words(const void* words, std::size_t count) {
  const XXH128_hash_t hash = XXH3_128bits(words, count * sizeof(std::uint64_t));
  return {hash.high64, hash.low64};
}

// Gathers all that tells one call from another, to be hashed once.
class CallWords {
 public:
  // The first two words say what is called, and which version of it.
  CallWords(std::uint64_t subject, std::uint64_t version, Values values) {
    add(subject);
    add(version);
    for (const auto& [name, value] : values) add(name.hash(), value);
  }

  void add(std::uint64_t word) {
    if (count_ < words_.size()) words_[count_] = word;
    ++count_;
  }

  void add(const Argument& argument) {
    if (const auto* tensor = std::get_if<Tensor>(&argument)) {
      // A template may ask for an alignment.
      const auto address = reinterpret_cast<std::uintptr_t>(tensor->data());
      add(1 | (tensor->is_dense() ? 0 : 0x40) | (address == 0 ? 0x80 : 0) |
          (address % Tensor::kMaxAlignment) << 24 |
          static_cast<std::uint64_t>(tensor->dtype()) << 8 | tensor->shape().size() << 16);
      for (const std::int64_t extent : tensor->shape()) add(static_cast<std::uint64_t>(extent));
      for (std::size_t axis = 0; !tensor->is_dense() && axis < tensor->shape().size(); ++axis)
        add(static_cast<std::uint64_t>(tensor->stride(axis)));
    } else if (const auto* bytes = std::get_if<Bytes>(&argument)) {
      add(2 | (bytes->data == nullptr ? 0x80 : 0) | bytes->size << 8);
    } else {
      add(3, std::get<Value>(argument));
    }
  }

  // std::nullopt for a call that is too long to be remembered.
  std::optional<Digest> hash() const {
    if (count_ > words_.size()) return std::nullopt;
    return hash_words(words_.data(), count_);
  }

 private:
  void add(std::uint64_t label, const Value& value) {
    // The kind goes in the top bits, where similar names do not differ by small amounts.
    add(label ^ (static_cast<std::uint64_t>(value.kind()) << 61));
    add(value.bits());
  }

  std::array<std::uint64_t, 128> words_;
  std::uint32_t count_ = 0;  // Not of the words' type, so that it can stay in a register.
};

}  // namespace stoker::core

#include "cache/signing/trust.hpp"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "cache/compression.hpp"
#include "cache/local/format.hpp"

namespace stoker::cache {
namespace {

constexpr std::size_t kKeyBytes = crypto_sign_PUBLICKEYBYTES;
constexpr std::size_t kHashBytes = crypto_generichash_BYTES;
constexpr std::size_t kProofAt = kKeyBytes + 3 * kHashBytes;
constexpr std::size_t kVersionAt = kProofAt + crypto_sign_BYTES;
constexpr std::string_view kVersionByte = "\x02";

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

template <std::size_t kSize>
std::string as_text(const std::array<unsigned char, kSize>& bytes) {
  return {bytes.begin(), bytes.end()};
}

std::string message_of(const Entry& entry, std::string_view signer_and_hashes, int version) {
  std::string first = join_fields({fmt::format("stoker entry {}", version), signer_and_hashes,
                                   entry.key.hex(), entry.toolchain.hex(), entry.headers.hex(),
                                   entry.binary.hex(), entry.metadata.hex(), entry.symbol,
                                   entry.name, entry.target, std::to_string(entry.binary_bytes)});
  if (version == 1) return first;
  return first + join_fields({std::to_string(static_cast<int>(entry.kind)), entry.jit});
}

}  // namespace

Trust::Trust(Keys keys, Warnings& warnings)
    : keys_(std::move(keys)), checks_(!keys_.trusted.empty()), warnings_(warnings) {
  if (checks() || signs()) start_sodium();
  // A machine reads back what it has published.
  if (signs()) keys_.trusted.push_back(keys_.signing->public_key());
}

Trust::Hash Trust::hash_of(std::string_view bytes) {
  Hash hash{};
  crypto_generichash(hash.data(), hash.size(), bytes_of(bytes), bytes.size(), nullptr, 0);
  return hash;
}

std::optional<std::string> Trust::objection_to(const Entry& entry) const {
  const std::string_view signature = entry.signature;
  if (signature.empty()) return "is not signed";
  const int version = signature.size() == kVersionAt ? 1 : 2;
  if (signature.size() < kVersionAt ||
      (version == 2 && signature.substr(kVersionAt) != kVersionByte))
    return "has a signature that is malformed, or of a newer format";
  PublicKey signer{};
  std::ranges::copy(signature.substr(0, kKeyBytes), signer.begin());
  if (std::ranges::find(keys_.trusted, signer) == keys_.trusted.end()) {
    return fmt::format("is signed by {}, which is not in TRUSTED_KEYS", text_of(signer));
  }
  constexpr const char* kAltered = "was altered after it was signed";
  const std::optional<Entry> spelled = version == 1 ? to_version_1(entry) : entry;
  if (!spelled) return kAltered;
  const std::string message = message_of(*spelled, signature.substr(0, kProofAt), version);
  if (crypto_sign_verify_detached(bytes_of(signature) + kProofAt, bytes_of(message), message.size(),
                                  signer.data()) != 0) {
    return kAltered;
  }
  return std::nullopt;
}

void Trust::refuse(const Digest& identity, const Origin& origin, std::string_view what) {
  warnings_.add(
      Warnings::Kind::untrusted,
      checks() ? fmt::format("{}: {}. Whatever lacks a trusted signature is refused, and counts as "
                             "a miss",
                             origin.name, what)
               : fmt::format("{}: {}, and {}. Such kernels are refused, and count as misses. Use "
                             "SIGNING_KEY and TRUSTED_KEYS, or set ALLOW_UNSIGNED=1 if you trust "
                             "everyone who can write there",
                             origin.name, what, origin.exposure));
  const Lock lock(mutex_);
  if (refused_.insert(identity).second) ++refusals_;
}

bool Trust::admits(const Entry& entry, const Origin& origin) {
  if (!needs_signature(origin)) return true;
  if (const auto objection = objection_to(entry)) {
    refuse(checksum_of(entry), origin, fmt::format("{} {}", printable(entry.name), *objection));
    return false;
  }
  const char* hash = entry.signature.data() + kKeyBytes;
  const Lock lock(mutex_);
  for (const Digest& blob : blobs_of(entry)) {
    std::memcpy(signed_blobs_[blob].data(), hash, kHashBytes);
    hash += kHashBytes;
  }
  return true;
}

bool Trust::admits(const Digest& blob, std::string_view bytes, const Origin& origin) {
  if (!needs_signature(origin)) return true;
  Hash expected{};
  {
    const Lock lock(mutex_);
    const auto known = signed_blobs_.find(blob);
    if (known == signed_blobs_.end()) return origin.is_own;
    expected = known->second;
  }
  if (hash_of(bytes) == expected) return true;
  refuse(blob, origin, "a kernel's data was altered after it was signed");
  return false;
}

void Trust::sign(Entry& entry, const Blobs& blobs) const {
  if (!may_sign(entry)) return;
  std::string signature = as_text(keys_.signing->public_key());
  for (const Digest& blob : blobs_of(entry)) {
    const std::optional<std::string> bytes = blobs(blob);
    if (!bytes) return;
    signature += as_text(hash_of(*bytes));
  }
  const std::string message = message_of(entry, signature, 2);
  std::array<unsigned char, crypto_sign_BYTES> proof{};
  crypto_sign_detached(proof.data(), nullptr, bytes_of(message), message.size(),
                       keys_.signing->bytes.data());
  entry.signature = signature.append(as_text(proof)).append(kVersionByte);
}

std::string Trust::signer_of(const Entry& entry) const {
  if (signs() && !entry.imported) return as_text(keys_.signing->public_key());
  return entry.signature.substr(0, kKeyBytes);
}

}  // namespace stoker::cache

#pragma once

// An entry's signature, version 2:
//
//   signature = signer hash(headers) hash(binary) hash(metadata) proof version
//
// `signer` is an Ed25519 public key, each hash is the BLAKE2b-256 of a blob's content, and
// `version` is the byte 2. `proof` is Ed25519's 64 bytes over these, each after its length in
// decimal and a line feed:
//
//   "stoker entry 2", the signer and the three hashes, key, toolchain, the three blobs' digests (in
//   hex), symbol, name, target, binary_bytes, kind, jit
//
// So it covers what is loaded (binary, symbol, kind), when (key, toolchain, header list), and what
// would be compiled again (metadata). Digests are XXH3, which an attacker can collide, so they only
// locate a blob: its content is held against the signed hash whenever it is read. `created` and
// `compile_seconds` are not covered. They only order the entries of a key, and feed reports.
//
// Version 1 is still checked, wherever its entry has been copied to. It has no `version` byte, and
// its proof is over "stoker entry 1" and the fields up to binary_bytes as format 1 spells them. So
// it holds only for a kernel or a tuning record that names no JIT.

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "cache/entry.hpp"
#include "cache/signing/keys.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// Where an entry or a blob was read.
struct Origin {
  std::string name;      // A file or a server.
  bool is_own = false;   // A store of this machine.
  std::string exposure;  // Why anyone may have put it there, if that is so.
};

// Signs what leaves this machine, and judges what comes from others. Thread-safe.
class Trust {
 public:
  using Blobs = std::function<std::optional<std::string>(const Digest&)>;

  Trust(Keys keys, Warnings& warnings);

  // With trusted keys, whatever was not compiled here needs a signature. Without them, only what
  // has an exposed origin does, and this machine's own key is the one that counts.
  bool checks() const { return checks_; }
  bool allows_unsigned() const { return keys_.allow_unsigned; }
  bool needs_signature(const Origin& origin) const {
    return checks() || (!origin.exposure.empty() && !allows_unsigned());
  }
  // Whether an entry that was not compiled here may be used. A refusal is counted, and is a
  // warning.
  bool admits(const Entry& entry, const Origin& origin);
  // Whether a blob is what an admitted entry was signed with. One that no such entry names is
  // admitted only from this machine's own store.
  bool admits(const Digest& blob, std::string_view bytes, const Origin& origin);
  // The distinct entries and blobs that were refused.
  std::uint64_t refusals() const { return refusals_; }

  bool signs() const { return keys_.signing.has_value(); }
  // Whether this machine answers for the entry: it compiled it, or has checked its signature.
  bool may_sign(const Entry& entry) const { return signs() && (!entry.imported || checks()); }
  // Replaces the signature if may_sign() holds and the blobs can be read.
  void sign(Entry& entry, const Blobs& blobs) const;
  // The signer's key, or an empty text. An entry that was compiled here has the one it will get.
  std::string signer_of(const Entry& entry) const;

 private:
  using Hash = std::array<unsigned char, 32>;

  static Hash hash_of(std::string_view bytes);
  std::optional<std::string> objection_to(const Entry& entry) const;
  void refuse(const Digest& identity, const Origin& origin, std::string_view what);

  Keys keys_;
  const bool checks_;
  Warnings& warnings_;
  std::atomic<std::uint64_t> refusals_ = 0;
  std::mutex mutex_;
  std::unordered_map<Digest, Hash> signed_blobs_;
  std::unordered_set<Digest> refused_;
};

}  // namespace stoker::cache

#pragma once

// Ed25519 keys as text:
//
//   secret key = "stoker-secret-" 64 hex digits, the seed
//   public key = "stoker-public-" 64 hex digits
//
// A key file holds keys separated by white space. "#" starts a comment.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::cache {

using PublicKey = std::array<unsigned char, 32>;

struct SecretKey {
  std::array<unsigned char, 64> bytes;  // As libsodium keeps it: the seed, then the public key.

  static SecretKey generate();
  PublicKey public_key() const;
};

struct Keys {
  std::optional<SecretKey> signing;
  // If there are any, whatever was compiled elsewhere needs the signature of one of them.
  std::vector<PublicKey> trusted;
  // Without them, only what comes from a place that anyone can write to needs a signature. This
  // lifts that rule.
  bool allow_unsigned = false;
};

std::string text_of(const PublicKey& key);
std::string text_of(const SecretKey& key);

// These take what a setting holds, and throw an InputError that quotes no secret.
// A secret key, or its file.
SecretKey read_signing_key(std::string_view setting);
// Public keys and their files, separated by colons or commas. The result is not empty.
std::vector<PublicKey> read_trusted_keys(std::string_view setting);

// The setting as it may be shown.
std::string without_secret_keys(std::string_view setting);

// Before any other use of libsodium.
void start_sodium();

}  // namespace stoker::cache

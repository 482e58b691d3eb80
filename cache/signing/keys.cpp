#include "cache/signing/keys.hpp"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <iterator>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker::cache {
namespace {

constexpr std::string_view kSecretPrefix = "stoker-secret-";
constexpr std::string_view kPublicPrefix = "stoker-public-";
constexpr std::size_t kLargestKeyFile = 1 << 20;

using KeyBytes = std::array<unsigned char, 32>;

std::string spell(std::string_view prefix, const unsigned char* bytes) {
  std::array<char, 2 * sizeof(KeyBytes) + 1> hex{};
  return std::string(prefix) + sodium_bin2hex(hex.data(), hex.size(), bytes, sizeof(KeyBytes));
}

std::optional<KeyBytes> parse_key(std::string_view word, std::string_view prefix) {
  KeyBytes bytes{};
  if (!word.starts_with(prefix) || word.size() != prefix.size() + 2 * bytes.size()) return {};
  word.remove_prefix(prefix.size());
  if (sodium_hex2bin(bytes.data(), bytes.size(), word.data(), word.size(), nullptr, nullptr,
                     nullptr) != 0) {
    return {};
  }
  return bytes;
}

// Tells a key, even one that was cut short, from a file such as stoker-secret-2026.key.
bool holds_key(std::string_view text, std::string_view prefix) {
  constexpr std::size_t kTellingDigits = 16;
  for (std::size_t at = 0; (at = text.find(prefix, at)) != std::string_view::npos;) {
    at += prefix.size();
    const std::string_view digits = text.substr(at, kTellingDigits);
    if (digits.size() == kTellingDigits &&
        digits.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos) {
      return true;
    }
  }
  return false;
}

// The keys in `item`, which is their text or their file.
std::vector<KeyBytes> read_keys(std::string_view item, std::string_view prefix) {
  const bool is_text = holds_key(item, kSecretPrefix) || holds_key(item, kPublicPrefix);
  const std::string text =
      is_text ? normalize_text(std::string(item)) : read_text(item, kLargestKeyFile);
  const std::string_view where = is_text ? "the value" : item;
  const std::string_view kind = prefix == kSecretPrefix ? "secret" : "public";

  std::vector<KeyBytes> keys;
  for (const std::string_view line : split(text, '\n')) {
    const std::string words = replace_all(line.substr(0, line.find('#')), "\t", " ");
    for (const std::string_view word : split(words, ' ')) {
      if (word.empty()) continue;
      if (const auto key = parse_key(word, prefix)) {
        keys.push_back(*key);
      } else if (parse_key(word, kSecretPrefix) || parse_key(word, kPublicPrefix)) {
        throw InputError(fmt::format("{} holds a {} key, where the {} one belongs", where,
                                     prefix == kSecretPrefix ? "public" : "secret", kind));
      } else {
        throw InputError(fmt::format(
            "{} holds something other than a {} key, which is '{}' and 64 hex digits as "
            "`stoker keygen` writes it",
            where, kind, prefix));
      }
    }
  }
  if (keys.empty()) throw InputError(fmt::format("{} holds no key", where));
  return keys;
}

SecretKey key_from_seed(const KeyBytes& seed) {
  start_sodium();
  SecretKey key{};
  PublicKey ignored{};
  crypto_sign_seed_keypair(ignored.data(), key.bytes.data(), seed.data());
  return key;
}

}  // namespace

void start_sodium() {
  const ForkGuard guard;  // It takes a lock.
  if (sodium_init() < 0) throw Error("libsodium cannot start");
}

SecretKey SecretKey::generate() {
  start_sodium();
  KeyBytes seed{};
  randombytes_buf(seed.data(), seed.size());
  return key_from_seed(seed);
}

PublicKey SecretKey::public_key() const {
  PublicKey key{};
  crypto_sign_ed25519_sk_to_pk(key.data(), bytes.data());
  return key;
}

std::string text_of(const PublicKey& key) { return spell(kPublicPrefix, key.data()); }
std::string text_of(const SecretKey& key) { return spell(kSecretPrefix, key.bytes.data()); }

SecretKey read_signing_key(std::string_view setting) {
  const std::vector<KeyBytes> seeds = read_keys(trim(setting), kSecretPrefix);
  if (seeds.size() > 1) throw InputError(fmt::format("expected one key, got {}", seeds.size()));
  return key_from_seed(seeds.front());
}

std::vector<PublicKey> read_trusted_keys(std::string_view setting) {
  // A whole key file may have been pasted, and its comments may hold colons and commas.
  const bool is_pasted = contains(trim(setting), "\n") && holds_key(setting, kPublicPrefix);
  if (is_pasted || holds_key(setting, kSecretPrefix)) return read_keys(setting, kPublicPrefix);
  std::vector<PublicKey> keys;
  const std::string list = replace_all(setting, ",", ":");
  for (const std::string_view item : split(list, ':')) {
    if (trim(item).empty()) continue;
    std::ranges::copy(read_keys(trim(item), kPublicPrefix), std::back_inserter(keys));
  }
  // An empty list would turn the checks off.
  if (keys.empty()) throw InputError("expected public keys or their files");
  return keys;
}

std::string without_secret_keys(std::string_view setting) {
  if (!holds_key(setting, kSecretPrefix)) return std::string(setting);
  return fmt::format("{}***", kSecretPrefix);
}

}  // namespace stoker::cache

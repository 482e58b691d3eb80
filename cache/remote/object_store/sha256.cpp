// OpenSSL uses the processor's SHA instructions, and so is five times as fast as libsodium. It is
// loaded as libcurl is, and comes with it.

#include "cache/remote/object_store/sha256.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/fork.hpp"

namespace stoker::cache {
namespace {

struct OpenSsl {
  void* (*new_context)();
  void (*free_context)(void*);
  const void* (*sha256)();
  int (*start)(void*, const void*);
  int (*update)(void*, const void*, std::size_t);
  int (*finish)(void*, unsigned char*, unsigned*);
};

OpenSsl load_openssl() {
  void* library = nullptr;
  for (const char* name : {"libcrypto.so.3", "libcrypto.so.1.1"}) {
    if (library == nullptr) library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
  }
  if (library == nullptr)
    throw RemoteError(fmt::format("it needs OpenSSL, which cannot be loaded: {}", ::dlerror()));
  OpenSsl functions{};
  const auto load = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
  };
  load(functions.new_context, "EVP_MD_CTX_new");
  load(functions.free_context, "EVP_MD_CTX_free");
  load(functions.sha256, "EVP_sha256");
  load(functions.start, "EVP_DigestInit");
  load(functions.update, "EVP_DigestUpdate");
  load(functions.finish, "EVP_DigestFinal");
  return functions;
}

const OpenSsl& openssl() {
  const ForkGuard guard;
  static const OpenSsl functions = load_openssl();
  return functions;
}

}  // namespace

Sha256::Sha256() : context_(openssl().new_context(), openssl().free_context) {
  if (!context_ || openssl().start(context_.get(), openssl().sha256()) != 1)
    throw RemoteError("OpenSSL offers no SHA-256");
}

std::string Sha256::of(const HttpBody& body) {
  Sha256 hash;
  std::vector<char> buffer(std::min<std::uint64_t>(body.size(), 1 << 20));
  for (std::uint64_t at = 0; at < body.size();) {
    const std::size_t count = body.read(at, buffer);
    hash.add({buffer.data(), count});
    at += count;
  }
  return hash.hex();
}

void Sha256::add(std::string_view bytes) {
  openssl().update(context_.get(), bytes.data(), bytes.size());
}

std::string Sha256::hex() {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  openssl().finish(context_.get(), hash.data(), nullptr);
  std::array<char, 2 * crypto_hash_sha256_BYTES + 1> text{};
  return sodium_bin2hex(text.data(), text.size(), hash.data(), hash.size());
}

}  // namespace stoker::cache

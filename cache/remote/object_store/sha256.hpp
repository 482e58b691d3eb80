#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cache/remote/http/client.hpp"

namespace stoker::cache {

// The hash that registries and S3 name content by. Throws RemoteError if OpenSSL cannot be loaded.
class Sha256 {
 public:
  Sha256();

  static std::string of(const HttpBody& body);

  void add(std::string_view bytes);
  // Call it once, at the end.
  std::string hex();

 private:
  std::unique_ptr<void, void (*)(void*)> context_;
};

}  // namespace stoker::cache

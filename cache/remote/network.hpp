#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include <stoker/error.hpp>

namespace stoker::cache {

// Trouble with a server. The message has the cause, and neither the address nor a credential.
class RemoteError : public StoreError {
 public:
  using StoreError::StoreError;
};

// What it takes to reach a server, besides its address.
struct Network {
  // The first of these variables that is set, or an empty text.
  std::string variable(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      const auto found = environment.find(name);
      if (found != environment.end() && !found->second.empty()) return found->second;
    }
    return {};
  }

  std::map<std::string, std::string, std::less<>> environment;  // Credentials are found through it.
  bool allow_http = false;  // Also to other hosts than this one.
};

// Hears how many bytes of a transfer are done, out of how many.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

}  // namespace stoker::cache

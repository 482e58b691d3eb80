#pragma once

#include <string>

#include "cache/remote/network.hpp"

namespace stoker::cache {

struct DockerLogin {
  bool empty() const { return basic.empty() && identity_token.empty(); }

  std::string basic;           // "user:password" in base 64.
  std::string identity_token;  // An OAuth refresh token, in its place.
};

// What `docker login` has kept for a registry, in Docker's config.json or with a credential helper.
// Empty if there is none. Throws RemoteError.
DockerLogin find_docker_login(const std::string& registry, const Network& network);

}  // namespace stoker::cache

#pragma once

#include <string>

#include "cache/remote/http/client.hpp"
#include "cache/remote/object_store/reference.hpp"

namespace stoker::cache {

// One repository of an OCI registry, which it logs in to when it is challenged. For one thread.
// Throws RemoteError.
class Registry {
 public:
  Registry(const Reference& reference, bool pushes, const Network& network);

  // The request's `url` is relative to /v2/NAME/, or a URL that the registry gave.
  HttpResponse send(HttpRequest request);
  // The same, but it throws unless the request succeeds.
  HttpResponse require(HttpRequest request);
  std::string describe(const HttpResponse& response) const;
  // Whether the registry asked for credentials, and was given some.
  bool is_logged_in() const { return is_logged_in_; }

 private:
  void log_in(const std::string& challenge);

  const std::string host_;
  HttpClient http_;
  std::string scope_;
  std::string base_;
  std::string authorization_;
  bool is_logged_in_ = false;
  bool has_answered_ = false;
};

}  // namespace stoker::cache

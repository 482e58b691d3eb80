#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace stoker::cache {

// What REMOTE says:
//
//   redis://[[user:]password@]host[:port][/db][?option=value&...]
//   redis+unix://[[user:]password@]/path[?option=value&...]
//   rediss://...   The first form over TLS, which takes the options ca, cert and key too.
//   s3://bucket[/prefix][?option=value&...]
//
// `valkey` may stand for `redis`, and `unix` for `redis+unix`. An IPv6 host is in brackets, and any
// part may be percent-encoded.
struct RemoteAddress {
  // Throws an InputError that quotes no part of `url`, since any may be a misplaced password.
  static RemoteAddress parse(std::string_view url);

  // For messages: the URL without options, and with *** for the password.
  std::string text() const;
  // For listings: the same with the options that are not at their defaults.
  std::string text_with_options() const;

  std::string host;
  int port = 6379;
  std::string socket;  // In place of host and port.
  std::string user;
  std::string password;
  int database = 0;
  bool tls = false;
  // PEM files. Without the first, the system's authorities are trusted.
  std::string ca_file;
  std::string cert_file;
  std::string key_file;

  std::string bucket;  // Set only for S3.
  std::string prefix;  // Empty, or ending in a slash.

  std::chrono::milliseconds timeout{2000};  // For one exchange, with resolving and connecting.
  std::chrono::milliseconds lease{10'000};  // How long a claim outlives its machine.
  bool read_only = false;
};

}  // namespace stoker::cache

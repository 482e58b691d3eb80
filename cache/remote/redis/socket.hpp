#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "base/files.hpp"
#include "cache/remote/address.hpp"
#include "cache/remote/network.hpp"

namespace stoker::cache {

using Deadline = std::chrono::steady_clock::time_point;

// The other end has gone, as after a restart. A new connection may work.
class Disconnected : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// A stream whose every step ends by a deadline, and which never raises SIGPIPE. hiredis's own
// sockets do neither: they resolve names with no limit, start the clock anew at each byte, and use
// write(). TLS comes from libcurl. Throws RemoteError.
class Socket {
 public:
  Socket(const RemoteAddress& address, Deadline deadline);
  Socket(Socket&&) noexcept;
  ~Socket();

  // Sends from the front of `pending` until something arrives, and returns what did. It does both
  // at once, since a server may answer a long pipeline before it has read all of it.
  std::string_view transfer(std::string_view& pending, std::span<char> buffer, Deadline deadline);

 private:
  class Tls;

  // One of the two is set.
  Descriptor socket_;
  std::unique_ptr<Tls> tls_;
};

}  // namespace stoker::cache

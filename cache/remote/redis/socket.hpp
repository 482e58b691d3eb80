#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string_view>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "cache/remote/address.hpp"

namespace stoker::cache {

using Deadline = std::chrono::steady_clock::time_point;

// Trouble with the remote tier. The message has the cause, and not the address.
class RemoteError : public StoreError {
 public:
  using StoreError::StoreError;
};

// The other end has gone, as after a restart. A new connection may work.
class Disconnected : public RemoteError {
 public:
  using RemoteError::RemoteError;
};

// A stream whose every step ends by a deadline, and which never raises SIGPIPE. hiredis's own
// sockets do neither: they resolve names with no limit, start the clock anew at each byte, and use
// write(). Throws RemoteError.
class Socket {
 public:
  Socket(const RemoteAddress& address, Deadline deadline);

  // Sends from the front of `pending` until something arrives, and returns what did. It does both
  // at once, since a server may answer a long pipeline before it has read all of it.
  std::string_view transfer(std::string_view& pending, std::span<char> buffer, Deadline deadline);

 private:
  Descriptor socket_;
};

}  // namespace stoker::cache

#pragma once

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>

// What a standby compiler, its broker and the front end that it answers agree on. See
// standby/broker.hpp for the whole picture. Like the library, this needs only libc.
//
// Both kinds of connection are SOCK_SEQPACKET sockets in the abstract namespace, so they leave no
// file behind. Orders and requests are files of fields, each of which ends in a zero byte.

namespace stoker::action::preload {

// The address at which a front end asks whether its work has been done for it. The broker sends
// the path of the file that holds the messages if so, and else closes the connection.
inline constexpr const char* kBrokerVariable = "STOKER_OBSERVER_BROKER";
// The file of the Orders that turn a front end into a standby.
inline constexpr const char* kOrdersVariable = "STOKER_OBSERVER_ORDERS";

// A standby's descriptors. The log's modification time is that of its last use.
inline constexpr int kLogDescriptor = 100;
inline constexpr int kTemporaryDescriptor = 101;
inline constexpr int kListenerDescriptor = 102;

// The first byte of a message to a standby.
enum class Ask : char {
  ready = '?',  // Answered once it has paused, with the CPU time that it took to get there.
  run = 'r',    // The path of a Request follows. Answered when the forked compiler has ended.
  leave = 'x',  // It takes no new connections, and ends after those that it has.
};

struct Answer {
  std::int64_t status;  // As wait() gives it.
  double seconds;
};

// File names differ from one compile to the next, so a standby is started with placeholders for
// their parts. Each is kMark, a letter for its number, and kFiller up to its length.
inline constexpr char kMark[] = "zQstandby";
inline constexpr std::size_t kMarkSize = sizeof(kMark) - 1;
inline constexpr char kFiller = 'Q';
inline constexpr std::size_t kMostPlaceholders = 26;
// So much filler is left behind a value, so that a name that is written at its old length shows.
inline constexpr std::size_t kLeastFiller = 24;

class Fields {
 public:
  Fields(const char* bytes, std::size_t size) : next_(bytes), end_(bytes + size) {}

  // Null after the last.
  const char* next() {
    const void* stop = next_ == end_ ? nullptr : std::memchr(next_, '\0', end_ - next_);
    if (stop == nullptr) return nullptr;
    const char* field = next_;
    next_ = static_cast<const char*>(stop) + 1;
    return field;
  }

  bool read(auto&... fields) { return (((fields = next()) != nullptr) && ...); }

 private:
  const char* next_;
  const char* end_;
};

struct Orders {
  const char* address;
  const char* idle_seconds;
  const char* busy_seconds;  // The limit on its way to the pause.
  const char* store;         // It leaves when this directory is gone.
  const char* temporary;     // TMPDIR until the pause.
  const char* input;         // The file that differs from one compile to the next.
  // The file that holds the shared start of `input`, at whose end it pauses. If this is empty, it
  // pauses before it opens `input`.
  const char* prefix;
  const char* directory;  // What getcwd() gives until the pause.

  bool read(Fields fields) {
    return fields.read(address, idle_seconds, busy_seconds, store, temporary, input, prefix,
                       directory);
  }
};

struct Request {
  const char* client;  // The process whose cores the compiler may use.
  const char* directory;
  const char* temporary;
  const char* log;
  const char* output;  // The files for stdout and stderr.
  const char* errors;
  const char* offset;  // Where the input goes on after the prefix.
  // These end with an empty field, and the environment's entries follow.
  const char* values[kMostPlaceholders];
  std::size_t value_count;
  Fields environment{nullptr, 0};

  bool read(Fields fields) {
    if (!fields.read(client, directory, temporary, log, output, errors, offset)) return false;
    for (value_count = 0;;) {
      const char* value = fields.next();
      if (value != nullptr && *value == '\0') break;
      if (value == nullptr || value_count == kMostPlaceholders) return false;
      values[value_count++] = value;
    }
    environment = fields;
    return true;
  }
};

// Puts the value in place of the placeholder at `text`, and moves the rest of the name up. Anything
// but a whole file name that ends before `end` is a stale copy in some buffer, and is left alone.
inline void fill_placeholder(char* text, const char* end, const Request& request) {
  if (static_cast<std::size_t>(end - text) <= kMarkSize) return;
  const auto number = static_cast<std::size_t>(text[kMarkSize] - 'a');
  if (number >= request.value_count) return;
  char* rest = text + kMarkSize + 1;
  while (rest != end && *rest == kFiller) ++rest;
  char* last = rest;
  while (last != end && static_cast<unsigned char>(*last) > ' ' && *last != '"') ++last;
  const std::size_t size = std::strlen(request.values[number]);
  if (last == end || *last != '\0' || size + kLeastFiller > static_cast<std::size_t>(rest - text))
    return;
  std::memcpy(text, request.values[number], size);
  std::memmove(text + size, rest, last - rest + 1);
}

struct Address {
  explicit Address(const char* name) {
    const std::size_t length = std::min(std::strlen(name), sizeof(value.sun_path) - 1);
    std::memcpy(value.sun_path + 1, name, length);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&value); }

  sockaddr_un value{.sun_family = AF_UNIX};
  socklen_t size;
};

// The process at the other end, if it is this user's and sees the same files. Else 0. An abstract
// address has no permissions, so both ends of every connection ask this.
inline pid_t trusted_peer(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != ::geteuid())
    return 0;
  char path[48];
  std::snprintf(path, sizeof(path), "/proc/%d/ns/mnt", peer.pid);
  struct stat theirs{};
  struct stat ours{};
  const bool is_same = ::syscall(SYS_newfstatat, -1, path, &theirs, 0) == 0 &&
                       ::syscall(SYS_newfstatat, -1, "/proc/self/ns/mnt", &ours, 0) == 0 &&
                       theirs.st_ino == ours.st_ino;
  return is_same ? peer.pid : 0;
}

}  // namespace stoker::action::preload

#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/redis/socket.hpp"

namespace stoker::cache {

// Commands that go to the server together, and are answered in one round trip.
class Pipeline {
 public:
  void add(std::initializer_list<std::string_view> words);

  std::size_t size() const { return size_; }
  std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::size_t size_ = 0;
};

struct Reply {
  enum class Type { nil, integer, text, status, error, list };

  // Whether it is the error whose first word is `code`.
  bool is_error(std::string_view code) const {
    return type == Type::error && text.starts_with(code);
  }

  Type type = Type::nil;
  std::int64_t integer = 0;
  std::string text;
  std::vector<std::string> list;  // For SCAN, the cursor and then the names.
};

// One connection to Valkey or Redis, for one thread at a time. It takes the server's answers for
// hostile input. It throws RemoteError, and is of no use after that.
class RedisConnection {
 public:
  // Also logs in and selects the database.
  RedisConnection(const RemoteAddress& address, Deadline deadline);

  // One reply for each command. `expected_bytes` allows a larger answer.
  std::vector<Reply> exchange(const Pipeline& commands, Deadline deadline,
                              std::uint64_t expected_bytes = 0);

  // Whether the server lets anyone who reaches it write, whatever credentials the address has.
  bool is_open_to_all() const { return is_open_to_all_; }

 private:
  Socket socket_;
  bool is_open_to_all_ = false;
};

}  // namespace stoker::cache

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fork.hpp"
#include "cache/remote/redis/connection.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// The remote tier's server, made safe to depend on: each exchange has a deadline, and a server that
// fails or is slow is left alone for ten times as long as it has cost. Thread-safe and fork-safe;
// no lock is held during a wait.
class RedisClient {
 public:
  RedisClient(RemoteAddress address, std::shared_ptr<Warnings> warnings);

  // No replies while the server is in trouble. `expected_bytes` allows a longer and larger answer.
  std::optional<std::vector<Reply>> ask(const Pipeline& commands, std::uint64_t expected_bytes = 0);
  // Whether ask() would try.
  bool is_in_use();
  // Returns whether the reply has this type, and complains if not.
  bool expect(const Reply& reply, Reply::Type type);
  // Counts trouble. Only the first is a warning.
  void complain(std::string_view cause);
  // Whether any connection so far has found that the server lets anyone write.
  bool is_open_to_all() const { return is_open_to_all_; }
  std::string last_trouble();
  std::uint64_t errors() const { return errors_; }

  // What is wrong with a reply that was not expected, in words that are safe to log.
  std::string describe(const Reply& reply) const;
  // Text from the server, made safe to log.
  std::string quote(std::string_view text) const;

  const RemoteAddress& address() const { return address_; }

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Reply> exchange(const Pipeline& commands, Deadline deadline,
                              std::uint64_t expected_bytes);
  void rest(Clock::duration lost, std::string_view cause);
  void note_slow(Clock::time_point start);

  const RemoteAddress address_;
  const std::shared_ptr<Warnings> warnings_;
  std::atomic<std::uint64_t> errors_ = 0;
  std::atomic<bool> is_open_to_all_ = false;
  std::mutex mutex_;
  std::vector<RedisConnection> idle_;
  std::string last_trouble_;
  Clock::time_point rest_until_;
  Clock::duration slow_time_{};  // Of exchanges that succeeded, but slowly. It fades.
  Clock::time_point last_slow_;
  ForkHook hook_;
};

}  // namespace stoker::cache

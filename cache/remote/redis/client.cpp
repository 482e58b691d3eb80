#include "cache/remote/redis/client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

using namespace std::chrono_literals;

constexpr int kRestPerLoss = 10;
constexpr std::chrono::milliseconds kShortestRest = 1s;
constexpr std::uint64_t kLeastBytesPerSecond = 2 << 20;
constexpr std::size_t kMostIdleConnections = 4;

}  // namespace

RedisClient::RedisClient(RemoteAddress address, std::shared_ptr<Warnings> warnings)
    : address_(std::move(address)),
      warnings_(std::move(warnings)),
      // On a shared connection, parent and child would read each other's replies.
      hook_({.in_child = [this] { idle_.clear(); }}) {}

bool RedisClient::is_in_use() {
  const Lock lock(mutex_);
  return Clock::now() >= rest_until_;
}

std::vector<Reply> RedisClient::exchange(const Pipeline& commands, Deadline deadline,
                                         std::uint64_t expected_bytes) {
  std::optional<RedisConnection> connection;
  if (const Lock lock(mutex_); !idle_.empty()) {
    connection.emplace(std::move(idle_.back()));
    idle_.pop_back();
  }
  std::vector<Reply> replies;
  try {
    if (connection) replies = connection->exchange(commands, deadline, expected_bytes);
  } catch (const Disconnected&) {
    connection.reset();  // It was restarted, or drops idle clients. Every command can be repeated.
  }
  if (!connection)
    replies = connection.emplace(address_, deadline).exchange(commands, deadline, expected_bytes);

  if (connection->is_open_to_all()) is_open_to_all_ = true;

  // These concern the connection or the whole server, not one command.
  for (const char* code : {"NOAUTH", "LOADING", "BUSY", "DENIED", "MASTERDOWN", "MOVED", "ASK",
                           "CLUSTERDOWN", "ERR max number"}) {
    for (const Reply& reply : replies) {
      if (reply.is_error(code)) throw RemoteError(describe(reply));
    }
  }
  // After a failover the name leads to the new primary, which only a new connection finds.
  const bool is_replica =
      std::ranges::any_of(replies, [](const Reply& reply) { return reply.is_error("READONLY"); });
  if (const Lock lock(mutex_); !is_replica && idle_.size() < kMostIdleConnections) {
    idle_.push_back(std::move(*connection));
  }
  return replies;
}

std::optional<std::vector<Reply>> RedisClient::ask(const Pipeline& commands,
                                                   std::uint64_t expected_bytes) {
  if (commands.size() == 0) return std::vector<Reply>();
  if (!is_in_use()) return std::nullopt;
  const auto allowance =
      address_.timeout + std::chrono::milliseconds((commands.bytes().size() + expected_bytes) *
                                                   1000 / kLeastBytesPerSecond);
  const auto start = Clock::now();
  try {
    std::vector<Reply> replies = exchange(commands, start + allowance, expected_bytes);
    if (Clock::now() - start > allowance / 20) note_slow(start);
    return replies;
  } catch (const RemoteError& error) {
    // A process that was stopped meanwhile has lost more, but not to the server.
    rest(std::min<Clock::duration>(Clock::now() - start, allowance), error.what());
    return std::nullopt;
  }
}

// A server that always answers just in time would otherwise cost nearly a timeout for each call.
void RedisClient::note_slow(Clock::time_point start) {
  const Clock::duration limit = 3 * address_.timeout;
  {
    const Lock lock(mutex_);
    start = std::max(start, last_slow_);  // Threads that wait together count once.
    slow_time_ -= std::min(slow_time_, (start - last_slow_) / kRestPerLoss);
    last_slow_ = Clock::now();
    slow_time_ += last_slow_ - start;
    if (slow_time_ < limit) return;
    slow_time_ = {};
  }
  rest(limit, "it answers too slowly");
}

void RedisClient::rest(Clock::duration lost, std::string_view cause) {
  complain(cause);
  const Lock lock(mutex_);
  rest_until_ = std::max(
      rest_until_, Clock::now() + std::max<Clock::duration>(kShortestRest, kRestPerLoss * lost));
  idle_.clear();
}

std::string RedisClient::last_trouble() {
  const Lock lock(mutex_);
  return last_trouble_;
}

void RedisClient::complain(std::string_view cause) {
  ++errors_;
  {
    const Lock lock(mutex_);
    last_trouble_ = cause;
  }
  warnings_->add(
      Warnings::Kind::remote,
      fmt::format("the remote tier {}: {}; Stoker carries on without what it cannot give or take",
                  address_.text(), cause));
}

bool RedisClient::expect(const Reply& reply, Reply::Type type) {
  if (reply.type != type) complain(describe(reply));
  return reply.type == type;
}

std::string RedisClient::describe(const Reply& reply) const {
  if (reply.type != Reply::Type::error) return "its answer makes no sense";
  if (reply.is_error("NOAUTH")) return "it wants a password";
  if (reply.is_error("OOM")) return "it is full, so new kernels are not shared";
  if (reply.is_error("MOVED")) return "it is part of a cluster, which is not supported";
  return fmt::format("it says '{}'", quote(reply.text));
}

std::string RedisClient::quote(std::string_view text) const {
  if (address_.password.empty()) return printable(text);
  return printable(replace_all(text, address_.password, "***"));
}

}  // namespace stoker::cache

#include "cache/remote/remote_store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "cache/remote/object_store/s3_store.hpp"
#include "cache/remote/redis/redis_store.hpp"

namespace stoker::cache {
namespace {

constexpr int kRestPerLoss = 10;
constexpr std::chrono::seconds kShortestRest{1};
constexpr std::uint64_t kLeastBytesPerSecond = 2 << 20;

}  // namespace

std::shared_ptr<RemoteStore> RemoteStore::open(const RemoteAddress& address, const Network& network,
                                               std::shared_ptr<Warnings> warnings) {
  if (!address.bucket.empty())
    return std::make_shared<S3Store>(address, network, std::move(warnings));
  return std::make_shared<RedisStore>(address, std::move(warnings));
}

bool RemoteStore::is_in_use() {
  const Lock lock(mutex_);
  return Clock::now() >= rest_until_;
}

bool RemoteStore::attempt(std::size_t round_trips, std::uint64_t bytes,
                          const std::function<void(Clock::time_point)>& exchange) {
  if (!is_in_use()) return false;
  const Clock::duration allowance = static_cast<std::int64_t>(round_trips) * address_.timeout +
                                    std::chrono::milliseconds(bytes * 1000 / kLeastBytesPerSecond);
  const auto start = Clock::now();
  try {
    exchange(start + allowance);
    if (Clock::now() - start > allowance / 20) note_slow(start);
    return true;
  } catch (const RemoteError& error) {
    // If this process was stopped meanwhile, the extra time is not the server's fault.
    rest(std::min(Clock::now() - start, allowance), error.what());
    return false;
  }
}

// A server that always answers just in time would otherwise cost nearly a timeout for each call.
void RemoteStore::note_slow(Clock::time_point start) {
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

void RemoteStore::rest(Clock::duration lost, std::string_view cause) {
  complain(cause);
  const Lock lock(mutex_);
  rest_until_ = std::max(
      rest_until_, Clock::now() + std::max<Clock::duration>(kShortestRest, kRestPerLoss * lost));
}

std::string RemoteStore::last_trouble() {
  const Lock lock(mutex_);
  return last_trouble_;
}

void RemoteStore::complain(std::string_view cause) {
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

std::string RemoteStore::quote(std::string_view text) const {
  if (address_.password.empty()) return printable(text);
  return printable(replace_all(text, address_.password, "***"));
}

}  // namespace stoker::cache

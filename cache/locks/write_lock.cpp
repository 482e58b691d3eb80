#include "cache/locks/write_lock.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "cache/local/file_names.hpp"
#include "cache/locks/lock_file.hpp"

namespace stoker::cache {

using Clock = std::chrono::steady_clock;

std::int64_t WriteLock::attempt(const std::function<void()>& body) {
  const ForkGuard guard;
  const fs::path path = directory_.path / kLockName;
  // Opened for each write, because the directory may have been deleted since the last.
  LockFile file([&] {
    if (const auto reason = directory_.make()) throw StoreError(*reason);
    return open_lock_file(path);
  });
  // Each turn has its own tag, so that a waiter can tell a queue that moves from one that is stuck.
  const std::int64_t tag = 1 + Clock::now().time_since_epoch().count() % (kMaxTag - 1);
  const LockFile::Outcome outcome = file.try_lock(kWritePlace, tag);
  if (outcome == LockFile::Outcome::unavailable) {
    throw StoreError(fmt::format("cannot lock {}: {}", path.string(), error_text(errno)));
  }
  if (outcome == LockFile::Outcome::held_by_another) return file.holder(kWritePlace).value_or(-1);
  body();
  return 0;
}

bool WriteLock::try_hold(const std::function<void()>& body) { return attempt(body) == 0; }

void WriteLock::hold(const std::function<void()>& body) {
  const Clock::time_point give_up = Clock::now() + 12 * patience_;
  Clock::time_point turn_began;
  std::int64_t last_holder = 0;
  std::chrono::microseconds pause(200);
  while (const std::int64_t holder = attempt(body)) {
    const Clock::time_point now = Clock::now();
    if (std::exchange(last_holder, holder) != holder) turn_began = now;
    if (now - turn_began > patience_) stopped_holder_ = holder;
    if (holder == stopped_holder_ || now > give_up) {
      throw StoreError(fmt::format("another process keeps {} locked, and may be stopped",
                                   (directory_.path / kLockName).string()));
    }
    std::this_thread::sleep_for(pause);
    pause = std::min(pause * 3 / 2, std::chrono::microseconds(10'000));
  }
}

}  // namespace stoker::cache

#include "runtime/backends/cpu/cuda/grid.hpp"

#include <algorithm>

namespace stoker::backends::cpu {
namespace {

// Enough claims to even out the workers, and few enough that they do not contend.
constexpr std::uint64_t kClaimsPerWorker = 16;

}  // namespace

Grid::Grid(const stoker_host::Descriptor& descriptor, void* function, const void* const* arguments,
           const Bounds& bounds, const LaunchConfig& config, unsigned workers,
           std::chrono::seconds time_limit)
    : descriptor(descriptor),
      function(function),
      arguments(arguments),
      bounds(bounds),
      config(config),
      clusters_(config.grid.volume() / config.cluster.volume()),
      stride_(std::max<std::uint64_t>(1, clusters_ / (workers * kClaimsPerWorker))),
      time_limit_(time_limit) {}

std::optional<Grid::Range> Grid::claim() {
  const std::uint64_t begin = next_.fetch_add(stride_, std::memory_order_relaxed);
  if (begin >= clusters_ || failed()) return std::nullopt;
  return Range{begin, std::min(begin + stride_, clusters_)};
}

bool Grid::synchronize() {
  std::unique_lock lock(mutex_);
  const std::uint64_t round = round_;
  if (++arrived_ == clusters_) {
    arrived_ = 0;
    ++round_;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] { return round_ != round || one_left_ || failed(); });
  return round_ != round;
}

void Grid::leave() {
  const std::lock_guard lock(mutex_);
  one_left_ = true;
  changed_.notify_all();
}

std::optional<std::string> Grid::timeout() const {
  if (time_limit_.count() == 0 || std::chrono::steady_clock::now() - start_ < time_limit_) {
    return std::nullopt;
  }
  return "the launch has not ended after " + std::to_string(time_limit_.count()) +
         " s; look for a loop or a wait that never ends, or raise LAUNCH_TIMEOUT";
}

void Grid::check_time() {
  if (const auto error = timeout()) fail(*error);
}

void Grid::fail(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!failed_.exchange(true)) failure_ = message;
  changed_.notify_all();
}

}  // namespace stoker::backends::cpu

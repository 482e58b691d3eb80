#include <algorithm>
#include <chrono>
#include <memory>
#include <vector>

#include <stoker/device.hpp>

#include "runtime/launch/device_state.hpp"

namespace stoker {
namespace {

constexpr int kFewestRuns = 3;
constexpr int kMostRuns = 100;

// Writing this many times the L2's size leaves nothing of the last run in it. It also keeps the
// device busy while the next run is being launched, so the launch's own cost is not timed.
constexpr std::size_t kFlushFactor = 4;

}  // namespace

Timing Device::time(const std::function<void()>& work, const TimingOptions& options) const {
  backends::Driver& driver = state_->driver;
  const int ordinal = info().ordinal;
  const auto l2 = info().facts.find("device.l2_bytes");
  const std::size_t flush_bytes = l2 != info().facts.end() ? kFlushFactor * l2->second : 0;
  const DeviceMemory flushed = allocate(flush_bytes);

  // Nothing waits between the runs, so that the device never idles and lowers its clock.
  const auto measure = [&](int runs) {
    std::vector<std::unique_ptr<backends::Event>> events(2 * runs);
    for (auto& event : events) event = driver.make_event(ordinal);
    for (std::size_t i = 0; i < events.size(); i += 2) {
      if (options.prepare) options.prepare();
      if (flush_bytes > 0) driver.clear(ordinal, flushed.get(), flush_bytes, nullptr);
      events[i]->record();
      work();
      events[i + 1]->record();
    }
    synchronize();
    std::vector<double> times;
    for (std::size_t i = 0; i < events.size(); i += 2)
      times.push_back(events[i + 1]->seconds_since(*events[i]));
    return times;
  };
  const auto runs_that_fit = [&](int trial_runs) {
    const auto start = std::chrono::steady_clock::now();
    measure(trial_runs);
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    const double fit = options.seconds * trial_runs / std::max(spent.count(), 1e-9);
    return fit >= kMostRuns ? kMostRuns : fit > 0 ? static_cast<int>(fit) : 0;
  };

  // The first run may load code, so work that is quick enough gets a second warm-up.
  int runs = runs_that_fit(1);
  if (runs > 0) runs = runs_that_fit(1 + runs / 4);
  std::vector<double> times = measure(std::max(runs, kFewestRuns));
  std::ranges::sort(times);
  const std::size_t count = times.size();
  const double median = (times[(count - 1) / 2] + times[count / 2]) / 2;
  const double middle_half = times[count - 1 - count / 4] - times[count / 4];
  return {median, median > 0 ? middle_half / median : 0, static_cast<int>(count)};
}

}  // namespace stoker

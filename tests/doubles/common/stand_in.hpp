#pragma once

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/doubles/common/memory.hpp"
#include "tests/doubles/control.hpp"

#define STAND_IN_EXPORT extern "C" [[gnu::visibility("default")]]

namespace stoker::doubles {

// The object behind a handle, or null if it is not one of `objects`.
template <typename T>
T* find_handle(std::list<T>& objects, const void* handle) {
  const auto found = std::ranges::find_if(objects, [&](const T& one) { return &one == handle; });
  return found == objects.end() ? nullptr : &*found;
}

// The machine of a program that has no Control: a comma list in `variable`, else one `usual`.
inline Machine machine_from(const char* variable, const char* usual) {
  const char* value = std::getenv(variable);
  std::istringstream list(value != nullptr ? value : usual);
  Machine machine;
  for (std::string name; std::getline(list, name, ',');) machine.devices.push_back(name);
  return machine;
}

struct Event {
  const void* context;
  std::optional<double> seconds;  // The clock when it was recorded.
  bool reached = false;           // Its stream has been waited for since.
};

// What both stand-in libraries keep. A function holds `mutex` from start to end.
// Each launch of a kernel whose symbol holds the text of STAND_IN_FAULTY_KERNEL faults.
class StandIn : public Control {
 public:
  static constexpr double kUsualSeconds = 10e-6;

  void start_recording() final {
    const std::lock_guard lock(mutex);
    recording_ = true;
  }
  void reset(const Machine& machine) final {
    const std::lock_guard lock(mutex);
    recording_ = true;
    launches_.clear();
    calls_.clear();
    failures_.clear();
    next_fault_ = 0;
    memory = {};
    events.clear();
    duration_ = nullptr;
    ++generation_;
    power_on(machine);
  }
  std::vector<Launch> take_launches() final {
    const std::lock_guard lock(mutex);
    return std::exchange(launches_, {});
  }
  int calls(const std::string& function) final {
    const std::lock_guard lock(mutex);
    return calls_[function];
  }
  void fail_next(const std::string& function, int status) final {
    const std::lock_guard lock(mutex);
    failures_[function] = status;
  }
  void fault_next_launch(int status) final {
    const std::lock_guard lock(mutex);
    next_fault_ = status;
  }
  std::size_t live_allocations() final {
    const std::lock_guard lock(mutex);
    return memory.count();
  }
  std::size_t live_events() final {
    const std::lock_guard lock(mutex);
    return events.size();
  }
  void time_launches(std::function<double(const Launch&)> seconds) final {
    const std::lock_guard lock(mutex);
    duration_ = std::move(seconds);
  }

  void reach_events(const void* context) {
    for (Event& event : events) event.reached |= event.context == context && event.seconds;
  }
  bool destroy_event(const void* handle) {
    return events.remove_if([&](const Event& event) { return &event == handle; }) != 0;
  }

  // Counts a call, and returns the status that a test has ordered for it, or 0.
  int note(const char* function) {
    if (!recording_) return 0;
    ++calls_[function];
    return std::exchange(failures_[function], 0);
  }

  // Records the launch that `describe` returns, and returns the fault that it is to have, or 0.
  template <typename Describe>
  int accept(const Describe& describe, int usual_fault) {
    clock += duration_ ? duration_(describe()) : kUsualSeconds;
    if (recording_) launches_.push_back(describe());
    if (log_ != nullptr) {
      const Launch launch = describe();
      std::ofstream(log_, std::ios::app)
          << launch.symbol << " device=" << launch.device << " blocks=" << launch.grid[0]
          << " arguments=" << launch.arguments.size() << '\n';
    }
    if (faulty_ != nullptr && describe().symbol.find(faulty_) != std::string::npos)
      return usual_fault;
    return std::exchange(next_fault_, 0);
  }

  // The calling thread's own state, which a reset clears.
  template <typename State>
  State& of_thread() {
    // Never destroyed, since a static Runtime calls in after the main thread's objects have gone.
    static auto* const all = new std::list<std::pair<int, State>>;
    thread_local auto& own = all->emplace_back();
    if (own.first != generation_) own = {generation_, State{}};
    return own.second;
  }

  std::mutex mutex;
  Memory memory;
  std::list<Event> events;
  double clock = 0;  // Only work moves it, so times are exact.

 protected:
  ~StandIn() = default;
  virtual void power_on(const Machine& machine) = 0;

 private:
  const char* log_ = std::getenv("STAND_IN_LAUNCH_LOG");
  const char* faulty_ = std::getenv("STAND_IN_FAULTY_KERNEL");
  std::function<double(const Launch&)> duration_;
  bool recording_ = false;
  int generation_ = 0;
  int next_fault_ = 0;
  std::vector<Launch> launches_;
  std::map<std::string, int> calls_;
  std::map<std::string, int> failures_;
};

}  // namespace stoker::doubles

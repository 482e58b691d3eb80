#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include <stoker/plan.hpp>
#include <stoker/reports.hpp>

#include "runtime/compile/request.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "runtime/plan/history.hpp"

// From a plan to the distinct kernels that it stands for. Calls throw InputError, and compile
// nothing.

namespace stoker::core {

struct ExpandedPlan {
  // Returns the request's place, which it shares with any equal one.
  std::size_t add(compile::Request request);

  std::uint64_t combinations = 0;
  std::vector<compile::Request> requests;  // Distinct, in the plan's order.
  std::unordered_map<Digest, std::size_t> places;
  std::vector<EarlierCall> calls;   // Of a history. Only a prewarm makes them.
  std::set<Digest> stored_sources;  // The keys of the requests whose source comes from a history.
  std::vector<PrewarmReport::Failure> skipped;
  // Whose winners it rests on: the name of a template, a target and a device model.
  std::set<std::array<std::string, 3>> tuned;
};

// Lays an item's facts over a plan's while it lives. A copy of the plan's for each item would take
// time in proportion to their product.
class ItemFacts {
 public:
  ItemFacts(Facts& plan, const Facts& item);
  ItemFacts(const ItemFacts&) = delete;
  ItemFacts& operator=(const ItemFacts&) = delete;
  ~ItemFacts();

 private:
  Facts& plan_;
  std::vector<std::pair<Facts::iterator, std::optional<std::int64_t>>> earlier_;
};

// Where the items without a target go, if there are any. That may be the calling thread's device.
std::optional<Destination> own_destination(const Plan& plan,
                                           const std::vector<std::string>& targets,
                                           RuntimeState& runtime);

// `targets` replace the plan's own. When it works for another thread, `here` is that thread's
// own_destination(). `with_remote` is as for read_history().
ExpandedPlan expand(const Plan& plan, const std::vector<std::string>& targets,
                    RuntimeState& runtime, const std::stop_token& stop = {},
                    const std::optional<Destination>& here = {}, bool with_remote = false);

// With the device's target and facts in place of the plan's. `on_kernel` adds to `expanded`.
void expand_for_device(const Plan& plan, const DeviceInfo& device, RuntimeState& runtime,
                       const std::stop_token& stop, ExpandedPlan& expanded,
                       const std::function<void(PlannedKernel)>& on_kernel);

// See Runtime::derive_plan().
Plan derive_plan(const Plan& plan, const std::vector<std::string>& targets, RuntimeState& runtime);

}  // namespace stoker::core

#include "runtime/backends/cpu/ascend/c_api/threads.hpp"

#include <algorithm>
#include <array>

#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/numbers.hpp"

namespace stoker::ascend {
namespace {

constexpr std::int64_t kMaxSimtThreads = 2048;

}  // namespace

STOKER_FIBER_FRAME void Threads::run(backends::cpu::Fiber& core, const ThreadsCall& call) {
  const auto count = static_cast<std::int64_t>(
      std::min(1.0 * call.size.x * call.size.y * call.size.z, double{INT32_MAX}));
  check_range("the number of threads", count, 1, kMaxSimtThreads);
  core_ = &core;
  call_ = call;
  threads_ = std::vector<Thread>(count);
  for (bool any_left = true; any_left;) {
    for (std::int64_t first = 0; first < count; first += kWarpLanes) {
      const auto warp =
          std::span(threads_).subspan(first, std::min<std::int64_t>(kWarpLanes, count - first));
      do {
        for (Thread& thread : warp) {
          if (thread.state == State::ready) resume(thread);
        }
      } while (combine(warp));
    }
    any_left = false;
    for (Thread& thread : threads_) {
      if (thread.state != State::at_barrier) continue;
      thread.state = State::ready;
      any_left = true;
    }
  }
}

STOKER_FIBER_FRAME void Threads::wait_at_barrier() { suspend(State::at_barrier); }

STOKER_FIBER_FRAME void Threads::meet(const Site& site, WarpCall& call) {
  if (running_ != nullptr) {
    running_->site = site;
    running_->call = &call;
  }
  suspend(State::in_warp_call);
}

STOKER_FIBER_FRAME void Threads::start(void* threads) {
  Threads& self = *static_cast<Threads*>(threads);
  self.call_.body(self.call_.context);
  self.suspend(State::ended);
}

STOKER_FIBER_FRAME void Threads::resume(Thread& thread) {
  const auto rank = static_cast<unsigned>(&thread - threads_.data());
  if (!thread.fiber) {
    if (spare_.empty()) spare_.push_back(std::make_unique<backends::cpu::Fiber>(rank));
    thread.fiber = std::move(spare_.back());
    spare_.pop_back();
    thread.fiber->reset(start, this);
  }
  const stoker_host::Index& size = call_.size;
  *call_.index = {rank % size.x, rank / size.x % size.y, rank / size.x / size.y};
  running_ = &thread;
  core_->switch_to(*thread.fiber);
  running_ = nullptr;
  if (thread.state == State::ended) spare_.push_back(std::move(thread.fiber));
}

STOKER_FIBER_FRAME void Threads::suspend(State state) {
  if (running_ == nullptr) refuse("only a __simt_vf__ function that asc_vf_call runs may do this");
  running_->state = state;
  running_->fiber->switch_to(*core_);
}

bool Threads::combine(std::span<Thread> warp) {
  // Lanes that a branch has parted come together again if the call on the earliest line goes first.
  const Thread* leader = nullptr;
  for (const Thread& thread : warp) {
    if (thread.state != State::in_warp_call) continue;
    if (leader == nullptr || thread.site.line < leader->site.line) leader = &thread;
  }
  if (leader == nullptr) return false;

  const Site site = leader->site;
  const WarpCall kind = *leader->call;
  std::array<WarpCall*, kWarpLanes> calls = {};
  std::array<std::uint64_t, kWarpLanes> values = {};
  std::vector<std::uint64_t> parts;
  for (unsigned lane = 0; lane < warp.size(); ++lane) {
    Thread& thread = warp[lane];
    if (thread.state != State::in_warp_call || thread.site.line != site.line ||
        thread.site.file != site.file || thread.site.what != site.what) {
      continue;
    }
    thread.state = State::ready;
    calls[lane] = thread.call;
    values[lane] = thread.call->value;
    parts.push_back(values[lane] << (kind.form == WarpCall::Form::ballot ? lane : 0));
  }
  if (kind.form != WarpCall::Form::shuffle) reduce_pairwise(kind.function, kind.type, parts);
  for (WarpCall* call : calls) {
    if (call == nullptr) continue;
    const unsigned source = call->source % kWarpLanes;
    // A lane that takes no part gives a NaN, like memory that was never written.
    call->value = kind.form != WarpCall::Form::shuffle ? parts.front()
                  : calls[source] != nullptr           ? values[source]
                                                       : ~std::uint64_t{0};
  }
  return true;
}

}  // namespace stoker::ascend

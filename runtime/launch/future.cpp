#include "runtime/launch/future.hpp"

#include <utility>

namespace stoker::core {

std::shared_ptr<Future> Future::start(KernelCompiler& compiler, Work work) {
  std::vector<compile::Request> requests = std::move(work.requests);
  std::shared_ptr<Future> future(
      new Future(compiler, compile::name_of(requests.front(), requests.size())));
  future->unloaded_ = std::ssize(requests);
  const auto shared = std::make_shared<const Work>(std::move(work));
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const auto deliver = [future, shared, i](compile::Outcome outcome) {
      State pending = State::pending;
      if (future->state_ != pending) return;
      try {
        shared->load(i, std::move(outcome));
        if (--future->unloaded_ != 0) return;
        future->kernel_ = &shared->result();
      } catch (...) {
        if (future->unloaded_.exchange(0) <= 0) return;
        future->error_ = std::current_exception();
      }
      future->state_.compare_exchange_strong(pending, State::done);
    };
    future->waiters_.push_back(
        compiler.scheduler.submit(std::move(requests[i]), shared->known_to_miss, deliver));
  }
  return future;
}

bool Future::ready() const {
  if (state_ != State::pending) return true;
  compiler_->scheduler.resume_after_fork();
  return compiler_->is_cancelled();
}

bool Future::wait_until(Clock::Time deadline, const std::stop_token& stop) const {
  if (ready()) return true;
  compile::Metrics& metrics = compiler_->metrics;
  const action::Span span(metrics.trace, "wait", name_, &metrics.wait_seconds);
  for (const auto& each : waiters_) {
    if (const auto waiter = each.lock()) compiler_->scheduler.promote(*waiter);
  }
  return compiler_->scheduler.wait([this] { return ready(); }, deadline, stop);
}

bool Future::wait_until(Clock::Time deadline) const {
  bool is_ready = ready();
  if (!is_ready)
    compiler_->may_wait(
        [&](const std::stop_token& stop) { is_ready = wait_until(deadline, stop); });
  return is_ready;
}

const LoadedKernel& Future::result() const {
  if (state_ != State::done) throw Cancelled();
  if (kernel_ == nullptr) std::rethrow_exception(error_);
  return *kernel_;
}

void Future::cancel() {
  State pending = State::pending;
  if (!state_.compare_exchange_strong(pending, State::cancelled)) return;
  for (const auto& each : waiters_) {
    if (const auto waiter = each.lock()) compiler_->scheduler.withdraw(*waiter);
  }
}

}  // namespace stoker::core

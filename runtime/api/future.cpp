#include <stoker/future.hpp>

#include "runtime/launch/future.hpp"

namespace stoker {

bool KernelFuture::ready() const { return future_->ready(); }
bool KernelFuture::wait_until(Clock::time_point deadline) const {
  return future_->wait_until(deadline);
}
void KernelFuture::cancel() const { future_->cancel(); }

Kernel KernelFuture::get(Clock::time_point deadline) const {
  if (!wait_until(deadline))
    throw Timeout("the kernel was not ready by the deadline; its compile goes on");
  return Kernel(future_->result());
}

}  // namespace stoker

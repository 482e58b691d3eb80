#include <stoker/future.hpp>

#include "runtime/launch/miss_queue.hpp"

namespace stoker {

bool KernelFuture::ready() const { return ticket_->ready(); }
bool KernelFuture::wait_until(Clock::time_point deadline) const {
  return ticket_->wait_until(deadline);
}
void KernelFuture::cancel() const { ticket_->cancel(); }

Kernel KernelFuture::get(Clock::time_point deadline) const {
  if (!wait_until(deadline))
    throw Timeout("the kernel was not ready by the deadline; its compile goes on");
  return Kernel(ticket_->result());
}

}  // namespace stoker

#pragma once

namespace stoker::backends {

// While any thread captures a graph in the default mode, a load or an allocation on another would
// fail and spoil the capture. This exempts the calling thread while it lives. CUDA and ACL both do
// it through a function that swaps the thread's mode.
template <typename Status, typename Mode>
class RelaxedCapture {
 public:
  explicit RelaxedCapture(Status (*exchange)(Mode*))
      : exchange_(exchange), relaxed_(exchange(&mode_) == Status::success) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (relaxed_) exchange_(&mode_);
  }

 private:
  Mode mode_ = Mode::relaxed;
  Status (*exchange_)(Mode*);
  bool relaxed_;  // A device without graphs refuses.
};

}  // namespace stoker::backends

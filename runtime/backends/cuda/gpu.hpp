#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include <stoker/device.hpp>

#include "runtime/backends/cuda/api.hpp"

namespace stoker::backends::cuda {

// One device. Making one creates no context. Thread-safe.
class Gpu {
 public:
  Gpu(const Api& api, int ordinal);

  const Api& api() const { return api_; }
  DeviceHandle handle() const { return handle_; }
  int attribute(DeviceAttribute attribute) const;
  // 90 for compute capability 9.0.
  int arch() const;
  DeviceInfo describe() const;
  // "device 0 (NVIDIA H100)"
  std::string label() const;
  bool runs(std::string_view target) const;

  // Whether the calling thread's context, whoever made it, is on this device.
  bool is_current() const {
    DeviceHandle current;
    return api_.cuCtxGetDevice(&current) == Status::success && current == handle_;
  }

  // Puts the calling thread on the device while it lives.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Api& api_;
    bool pushed_ = false;
  };

 private:
  std::string name() const;
  Handle primary_context() const;

  const Api& api_;
  int ordinal_;
  DeviceHandle handle_ = 0;
  mutable std::atomic<Handle> primary_context_{nullptr};
};

}  // namespace stoker::backends::cuda

#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include <stoker/device.hpp>

#include "runtime/backends/ascend/api.hpp"
#include "templates/include/stoker/ascend_chips.hpp"

namespace stoker::backends::ascend {

// One device. Making one creates no context. Thread-safe.
class Npu {
 public:
  // Throws DriverError for a chip that Stoker does not support.
  Npu(const Api& api, int ordinal);

  const Api& api() const { return api_; }
  const stoker::ascend::Chip& chip() const { return *chip_; }
  std::uint32_t cube_cores() const { return cube_cores_; }
  std::uint32_t vector_cores() const { return vector_cores_; }
  DeviceInfo describe() const;
  // "device 0 (Ascend910B3)"
  std::string label() const;

  // Whether the calling thread's context, whoever made it, is on this device.
  bool is_current() const {
    std::int32_t current;
    return api_.worked(api_.aclrtGetDevice(&current)) && current == ordinal_;
  }

  // Puts the calling thread on the device while it lives. ACL cannot take a context away again, so
  // a thread that had none keeps this one.
  class Scope {
   public:
    enum class Context {
      any,      // Keep the thread's own context, which the host's streams need.
      lasting,  // The device's default one, which no host can destroy while Stoker holds it.
    };

    explicit Scope(const Npu& npu, Context context = Context::any);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Api& api_;
    Handle previous_ = nullptr;
  };

 private:
  std::int64_t attribute(DeviceAttribute attribute) const;
  void enter_default_context() const;

  const Api& api_;
  int ordinal_;
  std::string name_;
  const stoker::ascend::Chip* chip_ = nullptr;
  std::uint32_t cube_cores_ = 0;
  std::uint32_t vector_cores_ = 0;
  mutable std::atomic<Handle> default_context_{nullptr};
};

}  // namespace stoker::backends::ascend

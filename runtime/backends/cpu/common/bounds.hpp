#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <stoker/argument.hpp>

#include <host/abi.h>
#include "runtime/backends/cpu/common/allocations.hpp"
#include "runtime/backends/cpu/common/shared_object.hpp"
#include "runtime/backends/driver.hpp"

namespace stoker::backends::cpu {

// The memory that one launch may write. A call knows the size of each tensor. A launch
// with bare pointers is held to the ends of the driver's own allocations. Thread-safe.
class Bounds {
 public:
  // A range that holds the access, or else why it is out of bounds.
  struct Verdict {
    Range allowed;
    std::string problem;
  };

  Bounds(const CallMemory& call, const Allocations& allocations, SharedObject& object);

  Verdict judge_write(Range access) const;
  // For an access through a pointer that started at `origin`. Empty unless that is in a tensor or
  // an allocation, and the access leaves it.
  std::string leaves(std::uintptr_t origin, Range access, bool writes) const;

  SharedObject& object;

 private:
  struct TensorRange {
    Range range;
    std::optional<std::size_t> argument;  // Unset for a persistent workspace.
    bool is_input = false;
  };

  std::optional<Verdict> judge_within_tensors(Range access) const;
  Verdict judge_by_allocations(Range access) const;
  const TensorRange* nearest_tensor(std::uintptr_t address) const;
  const std::vector<std::uintptr_t>& other_pointers() const;

  std::span<const Argument> call_;
  const Allocations& allocations_;
  std::vector<TensorRange> tensors_;
  mutable std::once_flag searched_;
  mutable std::vector<std::uintptr_t> other_pointers_;
};

// While it lives, what a kernel writes on this thread is checked first (see host/writes.h).
class CheckedWrites {
 public:
  // Gives the stack or on-chip memory of the running block that holds an address, if any does.
  using LocalMemory = std::function<std::optional<Range>(std::uintptr_t)>;

  CheckedWrites(const Bounds& bounds, LocalMemory local_memory);
  CheckedWrites(const CheckedWrites&) = delete;
  CheckedWrites& operator=(const CheckedWrites&) = delete;
  ~CheckedWrites();

  // For the model's own code, which hands one thread's values to another.
  template <typename Action>
  static void suspend_for(const Action& action) {
    CheckedWrites* const suspended = std::exchange(current, nullptr);
    action();
    current = suspended;
  }

  // Makes a loaded binary report its writes. Binaries of Stoker 1.0 report none.
  static void connect(const SharedObject& object);

 private:
  static const char* check(const void* address, std::size_t bytes) noexcept;
  const char* check_anew(Range access) noexcept;

  static inline thread_local constinit CheckedWrites* current = nullptr;

  const Bounds& bounds_;
  LocalMemory local_memory_;
  std::array<Range, 4> recent_{};  // The ranges that allowed the latest writes.
  std::string problem_;
};

}  // namespace stoker::backends::cpu

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "runtime/backends/cpu/common/allocations.hpp"

namespace stoker::backends::cpu {

// A shared object that was loaded from memory, so no file system's noexec matters.
class SharedObject {
 public:
  // Throws DriverError.
  explicit SharedObject(std::string_view binary);
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  // The address in memory of a symbol that has this value in the file.
  void* at(std::uint64_t address) const { return reinterpret_cast<void*>(base_ + address); }
  // An exported symbol, or null.
  void* find(const char* symbol) const;
  // The range that holds the address, if that is in the object's variables or in its heap.
  std::optional<Range> memory_at(std::uintptr_t address) const;

  Allocations heap;  // What its kernels have allocated.

 private:
  void* handle_;
  std::uintptr_t base_;
  std::size_t image_bytes_ = 0;
  std::size_t thread_local_bytes_ = 0;
};

}  // namespace stoker::backends::cpu

#pragma once

#include <cstdint>
#include <string_view>

namespace stoker::backends::cpu {

// A shared object that was loaded from memory, so no file system's noexec matters.
class SharedObject {
 public:
  // Throws DriverError.
  explicit SharedObject(std::string_view binary);
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  // Where a symbol with this value in the file is now.
  void* at(std::uint64_t address) const { return reinterpret_cast<void*>(base_ + address); }

 private:
  void* handle_;
  std::uintptr_t base_;
};

}  // namespace stoker::backends::cpu

#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <map>
#include <string>

namespace stoker::doubles {

// Device memory. As on a device, its addresses fault if the host follows them, and a new
// allocation is not cleared.
class Memory {
 public:
  static constexpr std::size_t kCapacity = std::size_t{16} << 30;

  // Null if the device is full.
  void* allocate(std::size_t size) {
    if (size > kCapacity) return nullptr;
    void* address = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return nullptr;
    blocks_[reinterpret_cast<std::uintptr_t>(address)].assign(size, '\xcd');
    return address;
  }

  bool release(void* address) {
    const auto block = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
    if (block == blocks_.end()) return false;
    ::munmap(address, block->second.size());
    blocks_.erase(block);
    return true;
  }

  // The bytes behind a range, or null unless one allocation holds all of it.
  char* find(const void* address, std::size_t size) {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    auto block = blocks_.upper_bound(start);
    if (block == blocks_.begin()) return nullptr;
    auto& [base, bytes] = *--block;
    const std::size_t offset = start - base;
    return offset < bytes.size() && size <= bytes.size() - offset ? &bytes[offset] : nullptr;
  }

  std::size_t count() const { return blocks_.size(); }

 private:
  std::map<std::uintptr_t, std::string> blocks_;
};

}  // namespace stoker::doubles

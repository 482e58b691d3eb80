#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <cstring>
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
    blocks_[reinterpret_cast<std::uintptr_t>(address)] = {size};
    return address;
  }

  bool release(void* address) {
    const auto block = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
    if (block == blocks_.end()) return false;
    ::munmap(address, block->second.size);
    blocks_.erase(block);
    return true;
  }

  // The bytes behind a range, or null unless one allocation holds all of it.
  char* find(const void* address, std::size_t size) {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    auto block = blocks_.upper_bound(start);
    if (block == blocks_.begin()) return nullptr;
    auto& [base, held] = *--block;
    const std::size_t offset = start - base;
    if (offset >= held.size || size > held.size - offset) return nullptr;
    held.bytes.resize(held.size, held.filler);
    return &held.bytes[offset];
  }

  // These two return false unless one allocation holds all of each range.
  bool fill(void* address, std::size_t size, char byte) {
    const auto whole = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
    if (whole != blocks_.end() && whole->second.size == size) {
      whole->second = {size, byte};
      return true;
    }
    char* bytes = find(address, size);
    return bytes != nullptr && std::memset(bytes, byte, size) != nullptr;
  }
  bool copy(void* to, const void* from, std::size_t size) {
    char* target = find(to, size);
    const char* source = find(from, size);
    return target != nullptr && source != nullptr && std::memmove(target, source, size) != nullptr;
  }

  std::size_t count() const { return blocks_.size(); }

 private:
  // Its bytes are made when they are first needed, so one that is only ever cleared costs nothing.
  struct Block {
    std::size_t size;
    char filler = '\xcd';
    std::string bytes;
  };

  std::map<std::uintptr_t, Block> blocks_;
};

}  // namespace stoker::doubles

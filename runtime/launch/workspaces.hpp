#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "runtime/backends/driver.hpp"
#include "runtime/launch/lookup_table.hpp"

namespace stoker::core {

// The workspaces that Stoker clears or owns, on one device. Thread-safe. Calls throw DriverError.
class Workspaces {
 public:
  Workspaces(backends::Driver& driver, int device) : driver_(driver), device_(device) {}
  Workspaces(const Workspaces&) = delete;
  Workspaces& operator=(const Workspaces&) = delete;
  ~Workspaces();

  void clear(void* memory, std::size_t bytes, void* stream) const {
    driver_.clear(device_, memory, bytes, stream);
  }

  // A persistent workspace of at least `bytes`, which is zero at first. Each thread and stream has
  // its own, since only their calls are sure to run one after another. It stays until the Runtime
  // ends, because a captured graph may use it. Only its first use takes a lock.
  void* persistent(std::uint64_t template_id, std::size_t argument, std::size_t bytes,
                   void* stream);
  // Frees the calling thread's persistent workspaces of a template that no graph has captured.
  void discard(std::uint64_t template_id);

 private:
  struct Block {
    std::uint64_t template_id;
    std::uint64_t thread;
    mutable void* memory = nullptr;  // Only its thread touches it.
  };

  backends::Driver& driver_;
  const int device_;
  std::mutex mutex_;  // Guards writes to the table.
  LookupTable<Block> blocks_;
};

}  // namespace stoker::core

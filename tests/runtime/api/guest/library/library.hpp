#pragma once

#include <cstddef>
#include <string>

namespace stoker::test {

// A library that uses Stoker under a prefix of its own. Its `the_library()` returns one.
class GuestLibrary {
 public:
  // Makes its Runtime from the process's environment.
  virtual void start() = 0;
  virtual void stop() = 0;
  virtual std::string setting(const std::string& name) = 0;
  // Compiles and prewarms a kernel, looks after the store, and returns its number of entries.
  virtual std::size_t fill_store(const std::string& target) = 0;
  virtual int device_count() = 0;
  // Runs a kernel that writes `number` on the CPU: "compiled 7", "cached 7" or "missed".
  virtual std::string run(int number) = 0;

 protected:
  ~GuestLibrary() = default;
};

}  // namespace stoker::test

#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "base/files.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::test {

// The variable is for a build that has been moved.
inline const std::string kKernels = [] {
  const char* directory = std::getenv("CONFORMANCE_KERNELS");
  return directory != nullptr ? directory : STOKER_SOURCE_DIR "/tests/conformance/kernels";
}();

// The back end under test, which CONFORMANCE_SUBJECT names:
//
//   host (the default), host-dav-2201, host-dav-3510    the CPU
//   stand-in-cuda, stand-in-cann-RELEASE-TARGET         two devices that run no code
//   cuda, ascend                                        the machine's real devices
class Subject {
 public:
  // One for the process, so that each kernel is compiled once.
  static Subject& get();

  Runtime& runtime() { return *runtime_; }
  // With the same store.
  Runtime another_runtime() const { return Runtime(options_); }

  bool speaks_ascend_c() const { return speaks_ascend_c_; }
  bool runs_code() const { return !library_ || !library_->is_stand_in(); }
  // A file of kernels/.
  Source source(const std::string& file, const std::string& entry = {}) const;
  // A stream of the thread's current device, made as an embedding program would.
  void* make_stream() const;
  // What has reached a stand-in since the last call.
  std::vector<doubles::Launch> take_launches() const;

 private:
  explicit Subject(const std::string& name);

  TempDirectory directory_;
  bool speaks_ascend_c_;
  std::optional<doubles::Library> library_;
  RuntimeOptions options_;
  std::optional<Runtime> runtime_;
};

// An array in a device's memory.
template <typename T>
class Buffer {
 public:
  Buffer(const Device& device, const std::vector<T>& values)
      : device_(device), count_(values.size()), memory_(device.allocate(count_ * sizeof(T))) {
    device_.copy_in(data(), values.data(), count_ * sizeof(T));
  }

  T* data() const { return static_cast<T*>(memory_.get()); }
  std::vector<T> read(void* stream = nullptr) const {
    std::vector<T> values(count_);
    device_.synchronize(stream);
    device_.copy_out(values.data(), data(), count_ * sizeof(T));
    return values;
  }

 private:
  Device device_;
  std::size_t count_;
  DeviceMemory memory_;
};

}  // namespace stoker::test

#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "tests/doubles/control.hpp"

namespace stoker::doubles {

inline const std::string kCudaStandIn = STOKER_BINARY_DIR "/tests/doubles/cuda/libcuda.so.1";

// The root of a stand-in toolkit. `release` is "8.5" or "9.2".
inline std::string cann_stand_in(const std::string& release) {
  return STOKER_BINARY_DIR "/tests/doubles/cann-" + release;
}

// A driver library as the embedding program sees it. Once a stand-in is open, the dynamic loader
// gives it to whoever asks for that library by its bare name.
class Library {
 public:
  explicit Library(const std::string& path) : handle_(::dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw std::runtime_error(::dlerror());
  }

  // The arguments' types have to be the function's own.
  template <typename Result = int, typename... Args>
  Result call(const char* function, Args... args) const {
    void* address = ::dlsym(handle_, function);
    if (address == nullptr) throw std::runtime_error(::dlerror());
    return reinterpret_cast<Result (*)(Args...)>(address)(args...);
  }

  bool is_stand_in() const { return ::dlsym(handle_, "stand_in_control") != nullptr; }
  Control& control() const { return *call<Control*>("stand_in_control"); }

 private:
  void* handle_;
};

// For comparing with Launch::arguments.
template <typename T>
std::string bytes_of(const T& value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): many arguments are pointers.
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace stoker::doubles

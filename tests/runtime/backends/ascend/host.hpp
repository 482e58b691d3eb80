#pragma once

#include "runtime/backends/ascend/driver.hpp"
#include "tests/doubles/library.hpp"
#include "tests/runtime/backends/ascend/binaries.hpp"
#include "tests/support/check.hpp"
#include "tests/support/forked.hpp"

// A program that has the stand-in ACL open.

namespace stoker::test {

inline constexpr const char* k910B = "Ascend910B3";  // 20 cube and 40 vector cores.
inline constexpr const char* k950 = "Ascend950PR_9599";

inline std::unique_ptr<backends::Driver> open_driver(const TextMap& environment) {
  return backends::ascend::open_driver(Settings({.environment = environment}));
}

struct Host {
  explicit Host(const std::string& release)
      : library(doubles::cann_stand_in(release) + "/lib64/libascendcl.so") {}

  void start(const std::vector<std::string>& devices, const TextMap& environment = {}) {
    control.reset({devices});
    driver = open_driver(environment);
  }

  std::unique_ptr<backends::Function> load(const Sketch& sketch, int device = 0) const {
    return driver->load(device, sketch.bytes(), {"k"});
  }

  template <typename... Args>
  doubles::Launch launch(const backends::Function& function, const LaunchConfig& config,
                         const Args&... args) {
    const std::array<const void*, sizeof...(Args)> pointers = {&args...};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): many arguments are pointers.
    function.launch(config, pointers.data(),
                    std::array<std::uint32_t, sizeof...(Args)>{sizeof(Args)...});
    return control.take_launches().at(0);
  }

  std::string refusal(const Sketch& sketch, const LaunchConfig& config) {
    return error_of<InputError>([&] { launch(*load(sketch), config); });
  }

  // The handle that a function of ACL makes.
  template <typename... Args>
  void* make(const char* function, Args... args) const {
    void* handle = nullptr;
    REQUIRE(library.call(function, &handle, args...) == 0);
    return handle;
  }

  doubles::Library library;
  doubles::Control& control = library.control();
  std::unique_ptr<backends::Driver> driver;
};

// A process can hold only one libascendcl.so, so each release gets a process of its own.
inline void on_each_release(const std::function<void(Host&)>& body) {
  for (const std::string release : {"8.5", "9.2"}) {
    CAPTURE(release);
    CHECK(Forked([&] {
            Host host(release);
            body(host);
          }).passed());
  }
}

}  // namespace stoker::test

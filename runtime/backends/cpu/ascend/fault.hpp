#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include <host/ascend/model/calls.h>

namespace stoker::ascend {

// A mistake that would fail or hang on the chip. The launch adds the call and the core to the text.
class Fault : public std::runtime_error {
 public:
  explicit Fault(const std::string& message, std::optional<Site> site = {})
      : std::runtime_error(message), site(site) {}

  std::optional<Site> site;  // The call to blame, if that is not the running one.
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

inline void check_range(const char* name, std::int64_t value, std::int64_t low, std::int64_t high) {
  if (value < low || value > high) {
    refuse("{} is {}, outside the range from {} to {}", name, value, low, high);
  }
}

inline void check_multiple(const char* name, std::int64_t value, std::int64_t unit) {
  if (value % unit != 0) refuse("{} is {}, which is not a multiple of {}", name, value, unit);
}

// "add.asc:12"
inline std::string place_of(const Site& site) {
  return site.file != nullptr ? fmt::format("{}:{}", site.file, site.line) : "the kernel's start";
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace stoker::ascend

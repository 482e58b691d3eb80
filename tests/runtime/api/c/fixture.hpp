#pragma once

#include <array>
#include <string>
#include <vector>

#include <stoker/stoker.h>

#include "tests/runtime/launch/fixture.hpp"

#define REQUIRE_OK(call)                                                    \
  do {                                                                      \
    const stoker_status status = (call);                                    \
    REQUIRE_MESSAGE(status == STOKER_OK, std::string(stoker_last_error())); \
  } while (false)

#define CHECK_FAILS(call, status, text)        \
  do {                                         \
    CHECK((call) == (status));                 \
    CHECK_CONTAINS(stoker_last_error(), text); \
  } while (false)

#define CHECK_REFUSED(call, text) CHECK_FAILS(call, STOKER_INPUT_ERROR, text)

namespace stoker::test {

// A handle that is destroyed at the end of its scope.
template <typename T, void (*destroy)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { destroy(handle_); }

  T** out() {
    destroy(handle_);
    handle_ = nullptr;
    return &handle_;
  }
  operator T*() const { return handle_; }

 private:
  T* handle_ = nullptr;
};

using OwnedRuntime = Owned<stoker_runtime, stoker_runtime_destroy>;
using OwnedMemory = Owned<stoker_memory, stoker_memory_destroy>;
using OwnedFuture = Owned<stoker_future, stoker_future_destroy>;
using OwnedBinary = Owned<stoker_binary, stoker_binary_destroy>;
using OwnedPlan = Owned<stoker_plan, stoker_plan_destroy>;
using OwnedReport = Owned<stoker_report, stoker_report_destroy>;

struct Text : Owned<char, stoker_text_destroy> {
  std::string str() const { return static_cast<char*>(*this); }
};

inline std::vector<stoker_pair> pairs_of(const TextMap& map) {
  std::vector<stoker_pair> pairs;
  for (const auto& [name, value] : map) pairs.push_back({name.c_str(), value.c_str()});
  return pairs;
}

// A runtime in a sandbox, made through C.
struct CRuntime : OwnedRuntime {
  explicit CRuntime(const Sandbox& sandbox, const TextMap& more = {},
                    stoker_runtime_options options = {}) {
    const RuntimeOptions wanted = sandbox.options(more);
    const auto settings = pairs_of(wanted.settings);
    const auto environment = pairs_of(sandbox.environment);
    options.size = sizeof options;
    options.settings = settings.data();
    options.setting_count = settings.size();
    options.environment = environment.data();
    options.environment_count = environment.size();
    REQUIRE_OK(stoker_runtime_create(&options, out()));
  }

  stoker_device* device() const {
    stoker_device* current = nullptr;
    REQUIRE_OK(stoker_device_current(*this, &current));
    return current;
  }
  stoker_status find_fill(int n, const stoker_kernel** kernel,
                          stoker_on_miss on_miss = STOKER_ON_MISS_DEFAULT) const {
    const stoker_named_value value{"n", stoker_int(n)};
    const stoker_lookup_options options{.size = sizeof options, .on_miss = on_miss};
    return stoker_kernel_from_template(*this, "fill", &value, 1, &options, kernel);
  }
  stoker_status request_fill(int n, OwnedFuture& future) const {
    const stoker_named_value value{"n", stoker_int(n)};
    return stoker_request_template(*this, nullptr, "fill", &value, 1, future.out());
  }
};

template <typename Info, typename Handle, typename Given>
Info ask(stoker_status (*describe)(Handle*, Info*), const Given& handle) {
  Info info{.size = sizeof info};
  REQUIRE_OK(describe(handle, &info));
  return info;
}

}  // namespace stoker::test

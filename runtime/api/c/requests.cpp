// Background requests (futures), and compiling without loading.

#include <cmath>

#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

namespace {

using Clock = KernelFuture::Clock;

Clock::time_point deadline_after(double seconds) {
  constexpr double kCentury = 100 * 365.0 * 24 * 3600;  // The clock overflows after three.
  if (std::isnan(seconds)) throw InputError("seconds is not a number");
  if (seconds < 0 || seconds > kCentury) return Clock::time_point::max();
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

}  // namespace

stoker_status stoker_request_template(stoker_runtime* runtime, stoker_device* device,
                                      const char* template_name, const stoker_named_value* values,
                                      size_t value_count, stoker_future** future) {
  return guarded([&] {
    stoker_future*& result = need(future, "future");
    const ValueList given(values, value_count, "values");
    result = new stoker_future{on_device(runtime, device, [&](auto& where) {
      return where.request(template_name_of(template_name), given.list());
    })};
  });
}

stoker_status stoker_request_source(stoker_runtime* runtime, stoker_device* device,
                                    const stoker_source* source, const char* kernel_name,
                                    stoker_future** future) {
  return guarded([&] {
    stoker_future*& result = need(future, "future");
    result = new stoker_future{on_device(runtime, device, [&](auto& where) {
      return where.request(source_of(source), text_of(kernel_name));
    })};
  });
}

stoker_status stoker_future_ready(const stoker_future* future, int32_t* ready) {
  return guarded([&] { need(ready, "ready") = need(future, "future").ready(); });
}

stoker_status stoker_future_get(const stoker_future* future, double seconds,
                                const stoker_kernel** kernel) {
  return guarded([&] {
    const stoker_kernel*& result = need(kernel, "kernel");
    result = handle_of(need(future, "future").get(deadline_after(seconds)));
  });
}

stoker_status stoker_future_cancel(const stoker_future* future) {
  return guarded([&] { need(future, "future").cancel(); });
}

void stoker_future_destroy(stoker_future* future) { delete future; }

stoker_status stoker_compile_template(stoker_runtime* runtime, const char* template_name,
                                      const stoker_named_value* values, size_t value_count,
                                      const char* target, stoker_binary** binary) {
  return guarded([&] {
    stoker_binary*& result = need(binary, "binary");
    Runtime& self = need(runtime, "runtime");
    const ValueList given(values, value_count, "values");
    result = new stoker_binary{
        self.compile(template_name_of(template_name), given.list(), text_of(target))};
  });
}

stoker_status stoker_compile_source(stoker_runtime* runtime, const stoker_source* source,
                                    const char* target, stoker_binary** binary) {
  return guarded([&] {
    stoker_binary*& result = need(binary, "binary");
    Runtime& self = need(runtime, "runtime");
    result = new stoker_binary{self.compile(source_of(source), text_of(target))};
  });
}

stoker_status stoker_binary_describe(const stoker_binary* binary, stoker_binary_info* info) {
  return guarded([&] {
    const Binary& self = need(binary, "binary");
    write_record(info, "stoker_binary_info", self, {.byte_count = self.bytes.size()});
  });
}

void stoker_binary_destroy(stoker_binary* binary) { delete binary; }

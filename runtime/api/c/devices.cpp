// Devices, their memory and their clocks.

#include <exception>

#include "base/text.hpp"
#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

namespace {

void check_copy(const void* to, const void* from, std::size_t bytes) {
  if (bytes != 0 && to == nullptr) refuse_null("the copy's destination");
  if (bytes != 0 && from == nullptr) refuse_null("the copy's source");
}

// Ends a timing without replacing the message of the call that failed in it.
struct WorkFailed : std::exception {};

}  // namespace

stoker_status stoker_device_count(stoker_runtime* runtime, int32_t* count) {
  return guarded([&] { need(count, "count") = need(runtime, "runtime").device_count(); });
}

stoker_status stoker_device_get(stoker_runtime* runtime, int32_t ordinal, stoker_device** device) {
  return guarded(
      [&] { need(device, "device") = handle_of(need(runtime, "runtime").device(ordinal)); });
}

stoker_status stoker_device_current(stoker_runtime* runtime, stoker_device** device) {
  return guarded(
      [&] { need(device, "device") = handle_of(need(runtime, "runtime").current_device()); });
}

stoker_status stoker_device_describe(stoker_device* device, stoker_device_info* info) {
  return guarded([&] { write_record(info, "stoker_device_info", device_of(device).info()); });
}

stoker_status stoker_device_fact(stoker_device* device, const char* name, int64_t* value) {
  return guarded([&] {
    const Facts& facts = device_of(device).info().facts;
    const auto found = facts.find(text_of(name));
    if (found == facts.end()) {
      std::vector<std::string> known;
      known.reserve(facts.size());
      for (const auto& fact : facts) known.push_back(fact.first);
      throw InputError(unknown_name("fact", text_of(name), known));
    }
    need(value, "value") = found->second;
  });
}

stoker_status stoker_device_synchronize(stoker_device* device, void* stream) {
  return guarded([&] { device_of(device).synchronize(stream); });
}

stoker_status stoker_memory_create(stoker_device* device, size_t bytes, stoker_memory** memory) {
  return guarded([&] {
    stoker_memory*& result = need(memory, "memory");
    result = new stoker_memory{device_of(device).allocate(bytes)};
  });
}

void* stoker_memory_address(const stoker_memory* memory) {
  return memory != nullptr ? memory->owned.get() : nullptr;
}

void stoker_memory_destroy(stoker_memory* memory) { delete memory; }

stoker_status stoker_copy_in(stoker_device* device, void* to_device, const void* from_host,
                             size_t bytes) {
  return guarded([&] {
    check_copy(to_device, from_host, bytes);
    device_of(device).copy_in(to_device, from_host, bytes);
  });
}

stoker_status stoker_copy_out(stoker_device* device, void* to_host, const void* from_device,
                              size_t bytes) {
  return guarded([&] {
    check_copy(to_host, from_device, bytes);
    device_of(device).copy_out(to_host, from_device, bytes);
  });
}

stoker_status stoker_copy_within(stoker_device* device, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    check_copy(to, from, bytes);
    device_of(device).copy(to, from, bytes);
  });
}

stoker_status stoker_device_time(stoker_device* device, stoker_status (*work)(void* user),
                                 void* user, double* seconds) {
  stoker_status failure = STOKER_OK;
  const auto run = [&] {
    failure = work(user);
    if (failure != STOKER_OK) throw WorkFailed();
  };
  const stoker_status status = guarded([&] {
    if (work == nullptr) refuse_null("work");
    double& result = need(seconds, "seconds");
    try {
      result = device_of(device).time(run).seconds;
    } catch (const WorkFailed&) {  // NOLINT(bugprone-empty-catch): `failure` has it.
    }
  });
  return failure != STOKER_OK ? failure : status;
}

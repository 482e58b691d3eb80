#include "tests/doubles/ascend/acl/state.hpp"

namespace stoker::doubles::ascend {

void State::power_on(const Machine& machine) {
  const std::vector<Device> models = {
      {"Ascend910B", 1001, 30, 0},        {"Ascend910B1", 2201, 24, 48},
      {"Ascend910B3", 2201, 20, 40},      {"Ascend910B4-1", 2201, 20, 40},
      {"Ascend910_9391", 2201, 24, 48},   {"Ascend950DT_9581", 3510, 32, 64},
      {"Ascend950PR_9599", 3510, 36, 72}, {"Ascend960DT_9691", 9201, 40, 80},
      {"Ascend910B2C", 2201, 24, 48},     {"Ascend910_9362", 2201, 20, 40},
      {"Ascend310P3", 2002, 8, 7},
  };
  initialized = false;
  devices.clear();
  for (const std::string& soc : machine.devices) {
    devices.push_back(models.at(std::ranges::find(models, soc, &Device::soc) - models.begin()));
  }
  contexts.clear();
  streams.clear();
  binaries.clear();
  functions.clear();
}

Device* State::device(std::int64_t ordinal) {
  return ordinal >= 0 && std::cmp_less(ordinal, devices.size()) ? &devices[ordinal] : nullptr;
}

Context* State::create_context(int device) {
  note("create context");
  Context& context = contexts.emplace_back(Context{device});
  context.default_stream = &streams.emplace_back(Stream{&context});
  return &context;
}

int State::refuse(int status, const char* message) {
  thread().recent += message;  // Messages pile up until they are read.
  thread().recent += '\n';
  return status;
}

int State::check_unsafe_call() {
  if (thread().context == nullptr) return refuse(kContextNull, "EE1001: the context is null");
  if (thread().capture_mode == 2 || std::ranges::none_of(streams, &Stream::capturing))
    return kSuccess;
  return refuse(kCaptureForbids, "EE1016: not allowed during a capture");
}

int State::find_stream(void* handle, Stream*& stream) {
  const Context* context = thread().context;
  if (context == nullptr) return refuse(kContextNull, "EE1001: the context is null");
  stream = handle != nullptr ? find_handle(streams, handle) : context->default_stream;
  if (stream != nullptr && stream->context == context) return kSuccess;
  return refuse(kStreamContext, "EE1010: the stream is not in the current context");
}

State& state() {
  static State* const instance = new State;  // A static Runtime may call in as the process ends.
  return *instance;
}

STAND_IN_EXPORT Control* stand_in_control() { return &state(); }

}  // namespace stoker::doubles::ascend

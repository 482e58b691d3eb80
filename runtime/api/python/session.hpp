#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <stoker/runtime.hpp>

#include "runtime/api/python/interpreter.hpp"
#include "runtime/api/python/tensors.hpp"

namespace stoker::python {

// A RuntimeOptions::log that leads to the Python logger of that name.
std::function<void(LogLevel, std::string_view)> log_to(const std::string& logger);

// A Runtime with what Python adds to it. The GIL guards all but `runtime`.
struct Session {
  Session(const RuntimeOptions& options, bool host_tensors)
      : runtime(options), host_tensors(host_tensors) {}

  // With a negative ordinal, the calling thread's current device.
  Device device(int ordinal);
  HostMemory host_memory() { return reach_ ? *reach_ : find_reach(); }
  // The device that the tensors of a call choose.
  Device device_for(const TensorReader& tensors);
  // Throws unless `device` can reach the tensors.
  static void check_reach(const DeviceInfo& device, const TensorReader& tensors);

  Runtime runtime;
  bool host_tensors;
  bool is_driver_open = false;
  std::uint64_t refreshes = 0;
  std::shared_ptr<nb::object> miss_hook;

 private:
  HostMemory find_reach();

  std::optional<HostMemory> reach_;
};

// A Session that stays alive as long as this.
class SessionRef {
 public:
  explicit SessionRef(Session& session) : owner_(nb::find(session)), session_(&session) {}
  Session* operator->() const { return session_; }
  Session& operator*() const { return *session_; }
  PyObject* owner() const { return owner_.ptr(); }

 private:
  nb::object owner_;
  Session* session_;
};

// A tp_traverse for a type whose `kHeld` gives the one object that it holds, or null. A miss hook
// is often a method of the engine that owns the runtime, and the collector has to see that cycle.
template <typename Object, auto kHeld>
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(kHeld(*nb::inst_ptr<Object>(self)));
  return 0;
}

}  // namespace stoker::python

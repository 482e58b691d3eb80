#include "runtime/api/python/callables.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "runtime/api/python/records.hpp"

namespace stoker::python {
namespace {

using namespace nb::literals;

struct TemplateObject {
  vectorcallfunc entry;
  SessionRef session;
  std::unique_ptr<const std::string> text;  // Stays in place, since `name` borrows it.
  Name name;
  std::shared_ptr<const Signature> signature;
  std::uint64_t refreshes;

  // A copy, because another thread may replace it while a call waits.
  std::shared_ptr<const Signature> current_signature() {
    if (const std::uint64_t now = session->refreshes; refreshes != now) {
      signature = read_signature(*session, name);
      refreshes = now;
    }
    return signature;
  }
};

struct KernelObject {
  vectorcallfunc entry;
  KernelHome home;
  Kernel kernel;
};

struct FutureObject {
  KernelHome home;
  KernelFuture future;
};

// A device's launch only joins a queue, which is quicker than letting go of the GIL. The CPU's
// lasts as long as the kernel.
template <typename Launch>
void run(const DeviceInfo& device, const Launch& launch) {
  if (device.is_cpu) return blocking(launch);
  try {
    launch();
  } catch (...) {
    finish_call();
    throw;
  }
  finish_call();
}

std::vector<std::size_t> workspaces_of(const TemplateObject& self, const Device& device,
                                       const TemplateCall& call) {
  return blocking([&] {
    return device.workspace_bytes(self.name, call.arguments.items(), call.options.values);
  });
}

nb::object size_for_template(TemplateObject& self, const Given& given) {
  const auto signature = self.current_signature();
  const TemplateCall call(*signature, given);
  return to_python(workspaces_of(self, self.session->device_for(call.tensors), call));
}

void call_template(TemplateObject& self, const Given& given) {
  const auto signature = self.current_signature();
  TemplateCall call(*signature, given);
  const Device device = self.session->device_for(call.tensors);
  if (call.lacks_workspace()) call.allocate_workspaces(workspaces_of(self, device, call));
  run(device.info(), [&] { device.call(self.name, call.arguments.items(), call.options); });
}

const Signature& signature_of(const KernelObject& self) {
  if (!self.home.signature)
    throw InputError("a kernel from text has no template to give its launch shape; use launch()");
  return *self.home.signature;
}

nb::object size_for_kernel(KernelObject& self, const Given& given) {
  const TemplateCall call(signature_of(self), given);
  return to_python(self.kernel.workspace_bytes(call.arguments.items(), call.options.values));
}

void call_kernel(KernelObject& self, const Given& given) {
  const DeviceInfo& device = self.home.device.info();
  TemplateCall call(signature_of(self), given);
  self.home.session->check_reach(device, call.tensors);
  if (call.lacks_workspace()) {
    call.allocate_workspaces(
        self.kernel.workspace_bytes(call.arguments.items(), call.options.values));
  }
  run(device, [&] { self.kernel.call(call.arguments.items(), call.options); });
}

void launch_kernel(KernelObject& self, const Given& given) {
  const RawLaunch launch(self.kernel.info(), given);
  const DeviceInfo& device = self.home.device.info();
  self.home.session->check_reach(device, launch.tensors);
  run(device, [&] {
    self.kernel.launch_packed(launch.config, launch.pointers.items().data(), launch.sizes.items());
  });
}

template <typename Object, auto kCall, typename Count = std::size_t>
PyObject* enter(PyObject* self, PyObject* const* arguments, Count count, PyObject* keywords) {
  try {
    Object& object = *nb::inst_ptr<Object>(self);
    const Given given(arguments, count, keywords);
    if constexpr (std::is_void_v<decltype(kCall(object, given))>) {
      kCall(object, given);
      Py_RETURN_NONE;
    } else {
      return kCall(object, given).release().ptr();
    }
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

// nanobind has no word for vectorcall, and only an instance shows where it puts the C++ object.
template <typename Object>
nb::object make_callable(Object object) {
  nb::object result = nb::cast(std::move(object), nb::rv_policy::move);
  PyTypeObject* const type = Py_TYPE(result.ptr());
  type->tp_vectorcall_offset = reinterpret_cast<char*>(&nb::inst_ptr<Object>(result)->entry) -
                               reinterpret_cast<char*>(result.ptr());
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  return result;
}

bool wait(const FutureObject& self, std::optional<double> timeout) {
  using Seconds = std::chrono::duration<double>;
  using Clock = KernelFuture::Clock;
  if (timeout && std::isnan(*timeout)) throw InputError("the timeout is nan; expected seconds");
  const Clock::time_point start = Clock::now();
  for (;;) {
    const Seconds left = Seconds(timeout.value_or(INFINITY)) - (Clock::now() - start);
    const auto slice = std::chrono::duration_cast<Clock::duration>(
        std::clamp<Seconds>(left, Seconds::zero(), kPollTime));
    if (blocking([&] { return self.future.wait_for(slice); })) return true;
    if (left <= kPollTime) return false;
    poll();
  }
}

nb::object result(const FutureObject& self, std::optional<double> timeout) {
  using Clock = KernelFuture::Clock;
  const auto deadline = wait(self, timeout) ? Clock::time_point::max() : Clock::now();
  return make_kernel(self.home, blocking([&] { return self.future.get(deadline); }));
}

template <typename Object, auto kCall>
PyMethodDef method(const char* name, const char* help) noexcept {
  const auto function = reinterpret_cast<void (*)()>(&enter<Object, kCall, Py_ssize_t>);
  return {name, reinterpret_cast<PyCFunction>(function), METH_FASTCALL | METH_KEYWORDS, help};
}

constexpr const char* kWorkspaceHelp = "The least size of each workspace of the same call.";

PyMethodDef template_methods[] = {
    method<TemplateObject, size_for_template>("workspace_bytes", kWorkspaceHelp), {}};

PyMethodDef kernel_methods[] = {
    method<KernelObject, launch_kernel>("launch", "Launches with the kernel's own parameters."),
    method<KernelObject, size_for_kernel>("workspace_bytes", kWorkspaceHelp),
    {}};

PyObject* session_of_template(const TemplateObject& self) { return self.session.owner(); }

template <typename Object>
PyObject* session_of(const Object& self) {
  return self.home.session.owner();
}

const PyType_Slot kTemplateSlots[] = {
    {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
    {Py_tp_methods, template_methods},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<TemplateObject, session_of_template>)},
    {}};

const PyType_Slot kKernelSlots[] = {
    {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
    {Py_tp_methods, kernel_methods},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<KernelObject, session_of<KernelObject>>)},
    {}};

const PyType_Slot kFutureSlots[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<FutureObject, session_of<FutureObject>>)},
    {}};

}  // namespace

std::shared_ptr<const Signature> read_signature(Session& session, Name template_name) {
  return std::make_shared<Signature>(
      blocking([&] { return session.runtime.describe(template_name); }));
}

nb::object make_template(Session& session, std::string name) {
  auto text = std::make_unique<const std::string>(std::move(name));
  const Name borrowed(*text);
  const std::uint64_t refreshes = session.refreshes;
  auto signature = read_signature(session, borrowed);
  return make_callable(TemplateObject{enter<TemplateObject, call_template>, SessionRef(session),
                                      std::move(text), borrowed, std::move(signature), refreshes});
}

nb::object make_kernel(const KernelHome& home, Kernel kernel) {
  return make_callable(KernelObject{enter<KernelObject, call_kernel>, home, kernel});
}

nb::object make_future(const KernelHome& home, KernelFuture future) {
  return nb::cast(FutureObject{home, std::move(future)}, nb::rv_policy::move);
}

void bind_callables(nb::module_& module) {
  nb::class_<TemplateObject>(module, "Template", nb::is_final(), nb::type_slots(kTemplateSlots),
                             "Finds the kernel that fits a call's arguments, and launches it.")
      .def_prop_ro("info",
                   [](TemplateObject& self) { return to_python(self.current_signature()->info()); })
      .def("__repr__", [](const TemplateObject& self) {
        return text_to_python(fmt::format("<stoker.Template {}>", *self.text));
      });

  nb::class_<KernelObject>(module, "Kernel", nb::is_final(), nb::type_slots(kKernelSlots),
                           "A kernel that is loaded on one device.")
      .def_prop_ro("info", [](const KernelObject& self) { return to_python(self.kernel.info()); })
      .def_prop_ro("key", [](const KernelObject& self) { return to_python(self.kernel.key()); })
      .def_prop_ro("device",
                   [](const KernelObject& self) { return self.home.device.info().ordinal; })
      .def_prop_ro("was_compiled",
                   [](const KernelObject& self) { return self.kernel.was_compiled(); })
      .def_prop_ro("is_fallback",
                   [](const KernelObject& self) { return self.kernel.is_fallback(); })
      .def(
          "__eq__",
          [](const KernelObject& self, const KernelObject& other) {
            return self.kernel == other.kernel;
          },
          nb::is_operator())
      .def("__hash__",
           [](const KernelObject& self) { return nb::hash(to_python(self.kernel.key())); })
      .def("__repr__", [](const KernelObject& self) {
        return text_to_python(fmt::format("<stoker.Kernel {}>", self.kernel.info().symbol));
      });

  nb::class_<FutureObject>(module, "Future", nb::is_final(), nb::type_slots(kFutureSlots),
                           "A kernel that is being found, compiled and loaded in the background.")
      .def("done", [](const FutureObject& self) { return self.future.ready(); })
      .def("wait", wait, "timeout"_a = nb::none())
      .def("result", result, "timeout"_a = nb::none())
      .def("cancel", [](const FutureObject& self) { blocking([&] { self.future.cancel(); }); });
}

}  // namespace stoker::python

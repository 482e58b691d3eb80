#include "runtime/api/python/callables.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "runtime/api/python/callable_type.hpp"
#include "runtime/api/python/raw_launch.hpp"
#include "runtime/api/python/records.hpp"

namespace stoker::python {
namespace {

using namespace nb::literals;

struct TemplateObject {
  SessionRef runtime;
  std::unique_ptr<const std::string> text;  // Stays in place, since `name` borrows it.
  Name name;
  std::shared_ptr<const Signature> signature;
  std::uint64_t refreshes;

  PyObject* session() const { return runtime.owner(); }
  // A copy, because another thread may replace it while a call waits.
  std::shared_ptr<const Signature> current_signature() {
    if (const std::uint64_t now = runtime->refreshes; refreshes != now) {
      signature = read_signature(*runtime, name);
      refreshes = now;
    }
    return signature;
  }
};

struct KernelObject {
  KernelHome home;
  Kernel kernel;
  std::optional<std::vector<core::ParameterType>> types;  // Read at the first launch().

  PyObject* session() const { return home.session.owner(); }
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
  const TemplateCall call(*signature, given, self.runtime->host_memory());
  return to_python(workspaces_of(self, self.runtime->device_for(call.tensors), call));
}

void call_template(TemplateObject& self, const Given& given) {
  const auto signature = self.current_signature();
  TemplateCall call(*signature, given, self.runtime->host_memory());
  const Device device = self.runtime->device_for(call.tensors);
  if (call.lacks_workspace()) call.allocate_workspaces(workspaces_of(self, device, call));
  run(device.info(), [&] { device.call(self.name, call.arguments.items(), call.options); });
  call.tensors.mark_written();
}

const Signature& signature_of(const KernelObject& self) {
  if (!self.home.signature)
    throw InputError("a kernel from text has no template to give its launch shape; use launch()");
  return *self.home.signature;
}

nb::object size_for_kernel(KernelObject& self, const Given& given) {
  const TemplateCall call(signature_of(self), given, HostMemory::any);
  return to_python(self.kernel.workspace_bytes(call.arguments.items(), call.options.values));
}

void call_kernel(KernelObject& self, const Given& given) {
  const DeviceInfo& device = self.home.device.info();
  TemplateCall call(signature_of(self), given, self.home.session->host_memory());
  Session::check_reach(device, call.tensors);
  if (call.lacks_workspace()) {
    call.allocate_workspaces(
        self.kernel.workspace_bytes(call.arguments.items(), call.options.values));
  }
  run(device, [&] { self.kernel.call(call.arguments.items(), call.options); });
  call.tensors.mark_written();
}

void launch_kernel(KernelObject& self, const Given& given) {
  const KernelInfo& info = self.kernel.info();
  if (!self.types) {
    self.types = core::parameter_types(info, self.home.text ? *self.home.text : std::string_view());
  }
  const RawLaunch launch(info, *self.types, given, self.home.session->host_memory());
  const DeviceInfo& device = self.home.device.info();
  Session::check_reach(device, launch.tensors);
  run(device, [&] { self.kernel.launch_arguments(launch.config, launch.arguments.items()); });
  launch.tensors.mark_written();
}

// Runs kCall(object, args...) for Python, and turns an exception into Python's error.
template <typename Object, auto kCall, typename... Args>
PyObject* guarded(PyObject* self, const Args&... args) {
  try {
    Object& object = CallableType<Object>::of(self);
    if constexpr (std::is_void_v<decltype(kCall(object, args...))>) {
      kCall(object, args...);
      return nb::none().release().ptr();
    } else {
      return nb::cast(kCall(object, args...)).release().ptr();
    }
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

template <typename Object, auto kCall, typename Count = std::size_t>
PyObject* enter(PyObject* self, PyObject* const* arguments, Count count, PyObject* keywords) {
  return guarded<Object, kCall>(self, Given(arguments, count, keywords));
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

template <typename Object, auto kGet>
PyGetSetDef property(const char* name) noexcept {
  return {name, [](PyObject* self, void*) { return guarded<Object, kGet>(self); }};
}

nb::object template_info(TemplateObject& self) {
  return to_python(self.current_signature()->info());
}
nb::object template_repr(const TemplateObject& self) {
  return text_to_python(fmt::format("<stoker.Template {}>", *self.text));
}

PyGetSetDef template_properties[] = {property<TemplateObject, template_info>("info"), {}};

nb::object kernel_info(const KernelObject& self) { return to_python(self.kernel.info()); }
nb::object kernel_key(const KernelObject& self) { return to_python(self.kernel.key()); }
int kernel_device(const KernelObject& self) { return self.home.device.info().ordinal; }
bool was_compiled(const KernelObject& self) { return self.kernel.was_compiled(); }
bool is_fallback(const KernelObject& self) { return self.kernel.is_fallback(); }
nb::object kernel_repr(const KernelObject& self) {
  return text_to_python(fmt::format("<stoker.Kernel {}>", self.kernel.info().symbol));
}

PyGetSetDef kernel_properties[] = {property<KernelObject, kernel_info>("info"),
                                   property<KernelObject, kernel_key>("key"),
                                   property<KernelObject, kernel_device>("device"),
                                   property<KernelObject, was_compiled>("was_compiled"),
                                   property<KernelObject, is_fallback>("is_fallback"),
                                   {}};

PyObject* compare_kernels(PyObject* self, PyObject* other, int operation) {
  using Type = CallableType<KernelObject>;
  if (!Type::holds(other) || (operation != Py_EQ && operation != Py_NE))
    return nb::not_implemented().release().ptr();
  const bool is_same = Type::of(self).kernel == Type::of(other).kernel;
  return nb::bool_(is_same == (operation == Py_EQ)).release().ptr();
}

// Never -1, which stands for an error.
Py_hash_t hash_kernel(PyObject* self) {
  const std::string& key = CallableType<KernelObject>::of(self).kernel.key();
  return static_cast<Py_hash_t>(std::hash<std::string>()(key) >> 1);
}

template <typename T>
PyType_Slot slot(int id, T* pointer) {
  if constexpr (std::is_function_v<T>) {
    return {id, reinterpret_cast<void*>(pointer)};
  } else {
    return {id, const_cast<std::remove_const_t<T>*>(pointer)};
  }
}

PyObject* session_of(const FutureObject& self) { return self.home.session.owner(); }

const PyType_Slot kFutureSlots[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<FutureObject, session_of>)}, {}};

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
  return CallableType<TemplateObject>::make(
      {SessionRef(session), std::move(text), borrowed, std::move(signature), refreshes});
}

nb::object make_kernel(const KernelHome& home, Kernel kernel) {
  return CallableType<KernelObject>::make({home, kernel});
}

nb::object make_future(const KernelHome& home, KernelFuture future) {
  return nb::cast(FutureObject{home, std::move(future)}, nb::rv_policy::move);
}

void bind_callables(nb::module_& module) {
  module.attr("Template") = CallableType<TemplateObject>::create(
      "stoker._native.Template", enter<TemplateObject, call_template>,
      {slot(Py_tp_doc, "Finds the kernel that fits a call's arguments, and launches it."),
       slot(Py_tp_methods, template_methods), slot(Py_tp_getset, template_properties),
       slot(
           Py_tp_repr,
           +[](PyObject* self) { return guarded<TemplateObject, template_repr>(self); })});

  module.attr("Kernel") = CallableType<KernelObject>::create(
      "stoker._native.Kernel", enter<KernelObject, call_kernel>,
      {slot(Py_tp_doc, "A kernel that is loaded on one device."),
       slot(Py_tp_methods, kernel_methods), slot(Py_tp_getset, kernel_properties),
       slot(
           Py_tp_repr, +[](PyObject* self) { return guarded<KernelObject, kernel_repr>(self); }),
       slot(Py_tp_richcompare, compare_kernels), slot(Py_tp_hash, hash_kernel)});

  nb::class_<FutureObject>(module, "Future", nb::is_final(), nb::type_slots(kFutureSlots),
                           "A kernel that is being found, compiled and loaded in the background.")
      .def("done", [](const FutureObject& self) { return self.future.ready(); })
      .def("wait", wait, "timeout"_a = nb::none())
      .def("result", result, "timeout"_a = nb::none())
      .def("cancel", [](const FutureObject& self) { blocking([&] { self.future.cancel(); }); });
}

}  // namespace stoker::python

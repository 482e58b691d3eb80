// stoker._native. The package's Runtime and Store give its calls their defaults and documentation.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stoker/stoker.hpp>

#include "runtime/api/python/artifacts.hpp"
#include "runtime/api/python/callables.hpp"
#include "runtime/api/python/peer_memory.hpp"
#include "runtime/api/python/records.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::python {
namespace {

using Strings = std::vector<std::string>;

// Makes a call without the GIL, and converts what it returns.
template <typename Call>
nb::object ask(const Call& call) {
  return to_python(blocking(call));
}

void create(Session* self, std::string prefix, TextMap settings, TextMap defaults,
            Strings include_dirs, std::optional<TextMap> environment, std::string signature,
            std::string post_hook, const std::string& logger, bool host_tensors) {
  new (self) Session({.prefix = std::move(prefix),
                      .settings = std::move(settings),
                      .defaults = std::move(defaults),
                      .include_dirs = std::move(include_dirs),
                      .environment = std::move(environment),
                      .log = log_to(logger),
                      .signature = std::move(signature),
                      .post_hook = std::move(post_hook),
                      .around_wait = around_wait},
                     host_tensors);
}

// A callback that any thread may call, copy and destroy. It falls silent once `function` is gone.
template <typename Report>
std::function<void(const Report&)> mailer(const std::shared_ptr<nb::object>& function,
                                          std::optional<std::thread::id> recipient) {
  if (function->is_none()) return {};
  return [weak = std::weak_ptr(function), recipient](const Report& report) {
    post(
        [weak, report] {
          if (const auto alive = weak.lock()) (*alive)(to_python(report));
        },
        recipient ? *recipient : asking_thread());
  };
}

// `plan` is a file's name, or JSON text with a list of Sources.
Plan plan_from_python(nb::handle plan) {
  if (nb::isinstance<nb::str>(plan)) {
    const auto file = nb::cast<std::string>(plan);
    return blocking([&] { return read_plan(file); });
  }
  const auto json = nb::cast<std::string>(plan[0]);
  Plan result = blocking([&] { return parse_plan(json); });
  for (const nb::handle source : nb::list(plan[1]))
    result.items.emplace_back(source_from_python(source));
  return result;
}

// Calls action(name, values) for a template's name, or action(source).
template <typename Action>
nb::object with_subject(nb::handle subject, const nb::dict& values, const Action& action) {
  if (!nb::isinstance<nb::str>(subject)) return action(source_from_python(subject));
  const auto name = nb::cast<std::string>(subject);
  const KeywordValues given(values);
  return action(Name(name), given.get());
}

KernelHome home_of(Session& self, nb::handle subject, int ordinal) {
  KernelHome home{SessionRef(self), self.device(ordinal)};
  if (nb::isinstance<nb::str>(subject)) {
    home.signature = read_signature(self, nb::cast<std::string>(subject));
  } else if (std::string text; nb::try_cast(nb::getattr(subject, "text", nb::none()), text)) {
    home.text = std::make_shared<std::string>(std::move(text));
  }
  return home;
}

// Device's calls take a template's name and values, or a Source and the name of a kernel in it.
template <typename Action>
nb::object with_pair(nb::handle subject, const nb::dict& values, std::string_view kernel_name,
                     const Action& action) {
  return with_subject(subject, values, [&](const auto&... what) {
    if constexpr (sizeof...(what) == 1) {
      return action(what..., kernel_name);
    } else {
      return action(what...);
    }
  });
}

nb::object kernel(Session& self, nb::handle subject, const nb::dict& values,
                  const std::string& kernel_name, int ordinal, const nb::object& on_miss,
                  const nb::object& stream) {
  const KernelHome home = home_of(self, subject, ordinal);
  const LookupOptions options{read_policy(on_miss), stream_handle(stream)};
  return with_pair(subject, values, kernel_name, [&](const auto&... what) {
    return make_kernel(home, blocking([&] { return home.device.kernel(what..., options); }));
  });
}

nb::object request(Session& self, nb::handle subject, const nb::dict& values,
                   const std::string& kernel_name, int ordinal) {
  const KernelHome home = home_of(self, subject, ordinal);
  return with_pair(subject, values, kernel_name, [&](const auto&... what) {
    return make_future(home, blocking([&] { return home.device.request(what...); }));
  });
}

nb::object compile(Session& self, nb::handle subject, const nb::dict& values,
                   const std::string& target) {
  return with_subject(subject, values, [&](const auto&... what) {
    return ask([&] { return self.runtime.compile(what..., target); });
  });
}

nb::object why(Session& self, nb::handle subject, const nb::dict& values,
               const std::string& target) {
  return with_subject(subject, values, [&](const auto&... what) {
    return ask([&] { return self.runtime.why(what..., target); });
  });
}

nb::object render(Session& self, const std::string& name, const nb::dict& values,
                  const std::string& target) {
  const KeywordValues given(values);
  return ask([&] { return self.runtime.render(name, given.get(), target); });
}

nb::object layout(Session& self, const std::string& name, const nb::dict& values) {
  const KeywordValues given(values);
  return ask([&] { return self.runtime.layout(name, given.get()); });
}

nb::object prewarm(Session& self, nb::handle plan, Strings targets, const nb::object& progress,
                   bool check) {
  const Plan wanted = plan_from_python(plan);
  const auto function = std::make_shared<nb::object>(progress);
  const PrewarmOptions options{std::move(targets),
                               mailer<PrewarmProgress>(function, asking_thread()), check};
  return ask([&] { return self.runtime.prewarm(wanted, options); });
}

nb::object derive_plan(Session& self, nb::handle plan, const Strings& targets) {
  const Plan wanted = plan_from_python(plan);
  return ask([&] { return plan_to_json(self.runtime.derive_plan(wanted, targets)); });
}

nb::object preload(Session& self, nb::handle plan, std::vector<int> devices,
                   const nb::object& progress) {
  const Plan wanted = plan_from_python(plan);
  const auto function = std::make_shared<nb::object>(progress);
  const PreloadOptions options{std::move(devices),
                               mailer<PrewarmProgress>(function, asking_thread())};
  return ask([&] { return self.runtime.preload(wanted, options); });
}

nb::object tune(Session& self, const std::string& name, const nb::dict& values, int ordinal,
                bool again, const nb::object& progress) {
  const KeywordValues given(values);
  const auto function = std::make_shared<nb::object>(progress);
  const TuneOptions options{self.device(ordinal).info().ordinal, again,
                            mailer<TuneProgress>(function, asking_thread())};
  ++self.refreshes;
  return ask([&] { return self.runtime.tune(name, given.get(), options); });
}

// It keeps the GIL, which `work` needs all along.
nb::object time_work(Session& self, const nb::callable& work, int ordinal, double seconds) {
  return to_python(self.device(ordinal).time([&] { work(); }, {.seconds = seconds}));
}

void seal(Session& self, const nb::object& policy, const nb::object& hook) {
  const OnMiss chosen = read_policy(policy).value_or(OnMiss::error);
  const auto function = std::make_shared<nb::object>(hook);
  self.runtime.seal(chosen, mailer<Miss>(function, std::nullopt));
  self.miss_hook = function;
}

void synchronize(Session& self, int ordinal, const nb::object& stream) {
  const Device device = self.device(ordinal);
  void* const handle = stream_handle(stream);
  blocking([&] { device.synchronize(handle); });
}

nb::object export_bundle(Session& self, const std::string& file, const nb::object& plan,
                         Strings targets) {
  ExportOptions options{.targets = std::move(targets)};
  if (!plan.is_none()) options.plan = plan_from_python(plan);
  return ask([&] { return self.runtime.store().export_bundle(file, options); });
}

template <auto kMethod, typename... Args>
nb::object on_runtime(Session& self, const Args&... args) {
  return ask([&] { return (self.runtime.*kMethod)(args...); });
}

template <auto kMethod, typename... Args>
nb::object on_store(Session& self, const Args&... args) {
  return ask([&] { return (self.runtime.store().*kMethod)(args...); });
}

PyObject* hook_of(const Session& self) { return self.miss_hook ? self.miss_hook->ptr() : nullptr; }

int drop_hook(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<Session>(self)->miss_hook.reset();
  return 0;
}

const PyType_Slot kSessionSlots[] = {
    {Py_tp_traverse, reinterpret_cast<void*>(traverse<Session, hook_of>)},
    {Py_tp_clear, reinterpret_cast<void*>(drop_hook)},
    {}};

void bind_session(nb::module_& module) {
  using std::string;
  const auto some = nb::arg();
  const auto any = nb::arg().none();
  nb::class_<Session>(module, "Session", nb::is_final(), nb::is_weak_referenceable(),
                      nb::type_slots(kSessionSlots))
      .def("__init__", create, some, some, some, some, any, some, some, some, some)
      .def("template", make_template)
      .def("kernel", kernel, some, some, some, some, any, some)
      .def("request", request)
      .def("compile", compile)
      .def("why", why)
      .def("render", render)
      .def("layout", layout)
      .def("prewarm", prewarm, some, some, any, some)
      .def("derive_plan", derive_plan)
      .def("preload", preload, some, some, any)
      .def("tune", tune, some, some, some, some, any)
      .def("time", time_work)
      .def("seal", seal, some, any)
      .def("synchronize", synchronize)
      .def("device",
           [](Session& self, int ordinal) { return to_python(self.device(ordinal).info()); })
      .def("refresh",
           [](Session& self) {
             blocking([&] { self.runtime.refresh(); });
             ++self.refreshes;
           })
      .def("cancel", [](Session& self) { self.runtime.cancel(); })
      .def("shut_down", [](Session& self) { blocking([&] { self.runtime.shut_down(); }); })
      .def("counters", [](Session& self) { return self.runtime.counters().to_json(); })
      .def("prometheus",
           [](Session& self, const string& name) {
             return self.runtime.counters().to_prometheus(name);
           })
      .def("probe", on_runtime<&Runtime::probe>)
      .def("diagnose", on_runtime<&Runtime::diagnose>)
      .def("target", on_runtime<&Runtime::target>)
      .def("device_count", on_runtime<&Runtime::device_count>)
      .def("template_names", on_runtime<&Runtime::template_names>)
      .def("settings", on_runtime<&Runtime::settings>)
      .def("entries", on_store<&Store::list>)
      .def("show", on_store<&Store::show, string>)
      .def("stats", on_store<&Store::stats>)
      .def("remote", on_store<&Store::remote>)
      .def("tunings", on_store<&Store::tunings>)
      .def("forget_tunings", on_store<&Store::forget_tunings, string>)
      .def("verify", on_store<&Store::verify>)
      .def("collect_garbage", on_store<&Store::collect_garbage>)
      .def("clear", on_store<&Store::clear>)
      .def("export_bundle", export_bundle, some, any, some)
      .def("import_sources", on_store<&Store::import_sources, string>)
      .def("import_bundle", on_store<&Store::import_bundle, string>);
}

void translate(const std::exception_ptr& exception, void* /*unused*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error&) {
    raise_current_exception();
  }
}

}  // namespace
}  // namespace stoker::python

NB_MODULE(_native, module) {
  using namespace stoker::python;
  nb::set_leak_warnings(false);  // A daemon thread may hold a kernel to the end.
  nb::register_exception_translator(translate);
  bind_artifacts(module);
  bind_peer_memory(module);
  bind_callables(module);
  bind_session(module);
  module.def("version", [] { return std::string(stoker::version()); });
  module.def("read_source", [](const std::string& file) {
    return ask([&] { return stoker::read_source(file); });
  });
  module.def("is_template_path",
             [](const std::string& name) { return stoker::templates::is_template_path(name); });
  module.def("close_mail", close_mail);
}

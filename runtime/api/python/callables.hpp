#pragma once

#include <memory>
#include <string>

#include <stoker/device.hpp>

#include "runtime/api/python/arguments.hpp"
#include "runtime/api/python/session.hpp"

// stoker.Template, stoker.Kernel and stoker.Future. Their launches go through vectorcall, past
// nanobind's dispatch.

namespace stoker::python {

// What a Kernel needs beside the library's.
struct KernelHome {
  SessionRef session;
  Device device;
  std::shared_ptr<const Signature> signature;  // Null for a kernel from text,
  std::shared_ptr<const std::string> text;     // and this for one from a template.
};

nb::object make_template(Session& session, std::string name);
nb::object make_kernel(const KernelHome& home, Kernel kernel);
nb::object make_future(const KernelHome& home, KernelFuture future);

std::shared_ptr<const Signature> read_signature(Session& session, Name template_name);

void bind_callables(nb::module_& module);

}  // namespace stoker::python

#pragma once

#include "runtime/api/python/interpreter.hpp"

namespace stoker::python {

void bind_artifacts(nb::module_& module);

}  // namespace stoker::python

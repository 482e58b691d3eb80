#pragma once

#include "runtime/api/python/interpreter.hpp"

namespace stoker::python {

void bind_peer_memory(nb::module_& module);

}  // namespace stoker::python

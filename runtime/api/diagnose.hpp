#pragma once

#include <stoker/reports.hpp>

#include "runtime/backends/backend.hpp"
#include "runtime/launch/runtime_state.hpp"

namespace stoker::core {

// Opens the back end's driver and questions its compiler. Problems are reported, not thrown.
BackendStatus diagnose(const backends::Backend& backend, KernelCompiler& compiler);

// The same for what the Runtime itself would use, from what the store remembers of the compiler.
Fit probe(RuntimeState& runtime);

}  // namespace stoker::core

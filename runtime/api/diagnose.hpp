#pragma once

#include <stoker/reports.hpp>

#include "runtime/backends/backend.hpp"
#include "runtime/launch/runtime_state.hpp"

namespace stoker::core {

// How BackendStatus::toolchain_problem starts on a machine that has no such compiler. Any other
// problem is a compiler that is broken.
inline constexpr std::string_view kNotInstalled = "not installed: ";

// Opens the back end's driver and has its compiler compile a trial kernel. Problems are reported,
// not thrown.
BackendStatus diagnose(const backends::Backend& backend, KernelCompiler& compiler);

// The same for what the Runtime itself would use.
Fit probe(RuntimeState& runtime);

}  // namespace stoker::core

#pragma once

#include <stoker/reports.hpp>

#include "runtime/backends/backend.hpp"
#include "runtime/core/supplier.hpp"

namespace stoker::core {

// Opens the back end's driver and questions its compiler. Problems are reported, not thrown.
BackendStatus diagnose(const backends::Backend& backend, Supplier& supplier);

}  // namespace stoker::core

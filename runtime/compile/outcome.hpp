#pragma once

#include <cstddef>
#include <exception>
#include <functional>
#include <string>
#include <variant>

#include "runtime/compile/request.hpp"

namespace stoker::compile {

// The compiler refused one kernel. Other kernels may still compile.
struct CompileFailure {
  std::string kernel;  // Request::name()
  std::string target;
  std::string diagnostics;
  std::string kept_source;  // The path of a copy for people to read. Empty if none could be made.

  // The text of the CompileError that a caller gets.
  std::string message() const;
};

// How a request ended. An exception is trouble that is not this kernel's fault, such as a missing
// compiler.
using Outcome = std::variant<Artifact, CompileFailure, std::exception_ptr>;

// `index` is the request's place among those of the call.
using OnOutcome = std::function<void(std::size_t index, Outcome outcome)>;

// Throws CompileError for a failure, and rethrows an exception.
Artifact artifact_of(Outcome outcome);

}  // namespace stoker::compile

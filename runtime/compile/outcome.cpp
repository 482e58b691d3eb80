#include "runtime/compile/outcome.hpp"

#include <fmt/core.h>

#include <stoker/error.hpp>

namespace stoker::compile {

std::string CompileFailure::message() const {
  return fmt::format("cannot compile {} for {}:\n{}{}{}", kernel, target, diagnostics,
                     kept_source.empty() ? "" : "\nThe source is kept in ", kept_source);
}

Artifact artifact_of(Outcome outcome) {
  if (const auto* error = std::get_if<std::exception_ptr>(&outcome)) std::rethrow_exception(*error);
  if (const auto* failure = std::get_if<CompileFailure>(&outcome))
    throw CompileError(failure->message());
  return std::get<Artifact>(std::move(outcome));
}

}  // namespace stoker::compile

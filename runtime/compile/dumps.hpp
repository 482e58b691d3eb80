#pragma once

#include <string>

#include "runtime/action/log.hpp"
#include "runtime/compile/outcome.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/toolchain/identity.hpp"

// Files that are written for people to look at.

namespace stoker::compile {

// Keeps a copy of the source that failed.
CompileFailure describe_failure(const Request& request, const std::string& diagnostics,
                                const Settings& settings);

// Whether the DUMP_ settings ask for listings of this binary that have not been written.
bool lacks_dump(const Request& request, std::string_view binary, const Settings& settings);

// Writes what lacks_dump() misses. `code` is the front end's output. Trouble is a warning.
void write_dump(const Request& request, const std::string& code, const std::string& binary,
                const CompilerIdentity& identity, const ProcessEnv& env, const action::Log& log);

}  // namespace stoker::compile

#pragma once

#include <string>

#include "runtime/compile/context.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/toolchain/identity.hpp"

// Files that are written for people to look at.

namespace stoker::compile {

// The text of a CompileError: the compiler's words, and where the source has been kept.
std::string describe_failure(const Request& request, const std::string& compiler_words,
                             const Settings& settings);

// Whether the DUMP_ settings ask for listings of this binary that have not been written.
bool lacks_dump(const Request& request, std::string_view binary, const Settings& settings);

// Writes what lacks_dump() misses. `code` is the front end's output. Trouble is a warning.
void write_dump(const Request& request, const std::string& code, const std::string& binary,
                const CompilerIdentity& identity, Context& context);

}  // namespace stoker::compile

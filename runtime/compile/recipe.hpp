#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/source.hpp>
#include <stoker/value.hpp>

#include "base/digest.hpp"

namespace stoker::compile {

// All that goes to a compiler. The directories and the name are not in the key: what was found in
// the directories is checked through each entry's inputs.
struct Recipe : Source {
  std::string target;
  std::vector<std::string> system_include_dirs;
  // The variables that are known to change the compiler's output. Others count as inputs, if read.
  TextValues environment;
  std::string post_hook_digest;
};

// Moves -I, -isystem, -D and -U out of the flags, makes directories absolute, and strips what
// cannot change the binary: a byte-order mark, CRLF, the entry's spacing. Source that only includes
// headers and takes one kernel's address is reduced to that preamble and entry. Throws InputError.
void normalize(Recipe& recipe);
// An entry as normalize() leaves it.
std::string normal_entry(std::string_view given);

// The defines as a header's text.
std::string define_lines(const Recipe& recipe);

Digest key_of(const Recipe& recipe);

// Equal for recipes that differ in their entry alone, and so can be compiled together.
Digest batch_key_of(const Recipe& recipe);

// Equal for recipes with the same include directories. It holds paths, so it is never stored.
Digest directories_key_of(const Recipe& recipe);

}  // namespace stoker::compile

#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"

// Where the preprocessed text of one source may stop being the same as another's.

namespace stoker::action::standby {

struct Prefix {
  std::size_t size = 0;
  Digest digest;  // Of its text, without the source's own name in line markers.
};

// The prefixes that end with a header of the source, or with one of that header's, the shortest
// first. None holds any of the source's own code, so only line markers depend on its name.
std::vector<Prefix> prefixes_of(std::string_view preprocessed, std::string_view source);

// The text with another name for the source in its line markers.
std::string with_source_renamed(std::string_view preprocessed, std::string_view source,
                                std::string_view name);

}  // namespace stoker::action::standby

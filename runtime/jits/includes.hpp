#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/value.hpp>

#include "base/files.hpp"

// A rough reading of #include lines, with no regard to conditions or comments. It serves where no
// compiler has been watched, and never decides whether an entry is fresh.

namespace stoker::jits {

struct Include {
  std::string name;  // Empty if a macro gives it.
  bool is_quoted = false;
};

std::vector<Include> includes_in(std::string_view text);

enum class Follow : std::uint8_t {
  neighbours,  // Only relative names in quotes.
  all,
};

// The path and the content of `file`, and then of the headers that it reaches beside itself and in
// `directories`. Empty if `file` is not a file.
TextValues included_files(const fs::path& file, const std::vector<fs::path>& directories,
                          Follow follow);

}  // namespace stoker::jits

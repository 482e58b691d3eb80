#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/embedded.hpp"
#include "base/files.hpp"

namespace stoker::action {

// "include/a.h" for "/<stoker>/kernels/../include/a.h". Nothing for a path on a disk.
inline std::optional<std::string> embedded_name(std::string_view path) {
  if (!path.starts_with(kEmbeddedRoot)) return std::nullopt;
  path.remove_prefix(kEmbeddedRoot.size());
  return fs::path(path).lexically_normal().relative_path();
}

}  // namespace stoker::action

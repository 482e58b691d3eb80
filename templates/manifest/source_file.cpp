#include <stoker/runtime.hpp>

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "templates/expression/limits.hpp"

namespace stoker {

Source read_source(const std::filesystem::path& file) {
  const fs::path path = absolute_path(file);
  return {.text = read_text(file, templates::limits::kSourceBytes),
          .include_dirs = {path.parent_path()},
          .name = path.filename()};
}

}  // namespace stoker

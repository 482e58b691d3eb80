#pragma once

#include <span>
#include <string_view>

namespace stoker::templates {

struct EmbeddedFile {
  std::string_view path;  // Below templates/, such as "kernels/rmsnorm/template.json".
  std::string_view bytes;
};

// The files of templates/include and templates/kernels, sorted by path.
std::span<const EmbeddedFile> embedded_files();

// Embedded files appear below this folder wherever a path is wanted, as in an include folder.
// It is on no disk.
inline constexpr std::string_view kEmbeddedRoot = "/<stoker>";

}  // namespace stoker::templates

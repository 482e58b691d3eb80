#pragma once

#include <span>
#include <string_view>

namespace stoker {

struct EmbeddedFile {
  std::string_view path;  // In the embedded tree, such as "kernels/rmsnorm/template.json".
  std::string_view bytes;
};

// The files that cmake/embed.cmake lists, sorted by path.
std::span<const EmbeddedFile> embedded_files();

// Embedded files appear below this directory wherever a path is wanted, as in an include directory.
// It is on no disk.
inline constexpr std::string_view kEmbeddedRoot = "/<stoker>";

}  // namespace stoker

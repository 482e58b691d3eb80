#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Where templates are: on a disk, or below kEmbeddedRoot.

namespace stoker::templates {

// The absolute path of a template's template.json. A bare name is looked for in `search_path`,
// among the built-ins, and last in the working directory. Throws InputError.
std::filesystem::path locate_template(std::string_view name,
                                      std::span<const std::filesystem::path> search_path);
// Sorted.
std::vector<std::string> template_names(std::span<const std::filesystem::path> search_path);

// Whether `name` means one directory or file, and is not to be searched for.
bool is_template_path(std::string_view name);
bool is_builtin(std::string_view name);
bool is_embedded(const std::filesystem::path& path);
bool is_file(const std::filesystem::path& path);

// `path` as seen from `directory`: absolute, and without dots. A link at its end is not followed.
std::filesystem::path resolve(const std::filesystem::path& directory,
                              const std::filesystem::path& path);
// Reads an embedded file, or one on disk through read_text(). Throws InputError.
std::string read_template_file(const std::filesystem::path& file, std::size_t limit);

}  // namespace stoker::templates

#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace stoker {

// Drops a UTF-8 byte order mark, and ends every line with "\n". Kernels' keys depend on this.
std::string normalize_text(std::string text);

// A file's bytes as normalized UTF-8. They are UTF-16 or UTF-32 if a byte order mark says so, and
// else UTF-8. Throws InputError, which starts with `name`, if they are not valid text in that form.
std::string decode_text(std::string_view bytes, std::string_view name);

// decode_text() of a file. Throws InputError, also for a file of over `limit` bytes.
std::string read_text(const std::filesystem::path& file, std::size_t limit);

}  // namespace stoker

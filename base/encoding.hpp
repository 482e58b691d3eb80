#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace stoker {

// Text as people save it, as UTF-8 with no byte order mark and "\n" at the ends of lines. Takes
// UTF-8, and UTF-16 and UTF-32 of either byte order, with or without a mark. Never fails: other
// bytes are kept as they are, and a broken UTF-16 or UTF-32 character becomes U+FFFD.
std::string decode_text(std::string_view bytes);

// decode_text() of a file. Throws InputError, also for a file of over `limit` bytes.
std::string read_text(const std::filesystem::path& file, std::size_t limit);

// Appends one character. What is no character becomes U+FFFD.
void append_utf8(std::string& text, char32_t code);

}  // namespace stoker

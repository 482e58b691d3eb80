#include "base/encoding.hpp"

#include <algorithm>
#include <array>

#include "base/files.hpp"

namespace stoker {
namespace {

constexpr char32_t kReplacement = 0xFFFD;
constexpr char32_t kByteOrderMark = 0xFEFF;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

struct WideEncoding {
  std::size_t width;
  bool big_endian;

  char32_t unit(std::string_view bytes, std::size_t at) const {
    char32_t code = 0;
    for (std::size_t i = 0; i < width; ++i) {
      code = code << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return code;
  }

  // Without a mark, the sign is that most characters are ASCII, as in all JSON and source code.
  bool fits(std::string_view bytes) const {
    const std::size_t units = std::min<std::size_t>(bytes.size() / width, 1024);
    if (units == 0) return false;
    if (unit(bytes, 0) == kByteOrderMark) return true;
    std::size_t ascii = 0;
    for (std::size_t i = 0; i < units; ++i) {
      const char32_t code = unit(bytes, i * width);
      if (code == 0) return false;
      ascii += code < 0x80;
    }
    return ascii * 4 > units;
  }

  std::string to_utf8(std::string_view bytes) const {
    std::string text;
    text.reserve(bytes.size() / width);
    std::size_t at = 0;
    for (; at + width <= bytes.size(); at += width) {
      char32_t code = unit(bytes, at);
      if (width == 2 && code >> 10 == 0x36 && at + 4 <= bytes.size() &&
          unit(bytes, at + 2) >> 10 == 0x37) {
        at += 2;
        code = 0x10000 + ((code & 0x3FF) << 10 | (unit(bytes, at) & 0x3FF));
      }
      append_utf8(text, code);
    }
    if (at < bytes.size()) append_utf8(text, kReplacement);
    return text;
  }
};

// UTF-32 goes first, because its little-endian mark begins with that of UTF-16.
constexpr std::array<WideEncoding, 4> kWideEncodings = {
    {{4, false}, {4, true}, {2, false}, {2, true}}};

void unify_line_ends(std::string& text) {
  std::size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (std::size_t i = kept; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = c == '\r' ? '\n' : c;
  }
  text.resize(kept);
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  const auto wide = std::ranges::find_if(
      kWideEncodings, [&](const WideEncoding& encoding) { return encoding.fits(bytes); });
  std::string text = wide == kWideEncodings.end() ? std::string(bytes) : wide->to_utf8(bytes);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  unify_line_ends(text);
  return text;
}

std::string read_text(const std::filesystem::path& file, std::size_t limit) {
  return decode_text(read_file(file, limit));
}

void append_utf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = kReplacement;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> trailing | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
  }
}

}  // namespace stoker

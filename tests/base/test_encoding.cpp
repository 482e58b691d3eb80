#include "base/encoding.hpp"
#include "tests/support/check.hpp"

namespace stoker {
namespace {

template <typename Char>
std::string bytes_of(std::basic_string_view<Char> text, bool big_endian) {
  std::string bytes;
  for (const Char unit : text) {
    for (std::size_t i = 0; i < sizeof(Char); ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof(Char) - 1 - i : i));
    }
  }
  return bytes;
}

TEST_CASE("every encoding gives the same text") {
  const std::string clean = "{\"\u00e9\u4e00\U0001F525\": 1}\n";
  const std::u16string_view utf16 = u"\uFEFF{\"\u00e9\u4e00\U0001F525\": 1}\r\n";
  const std::u32string_view utf32 = U"\uFEFF{\"\u00e9\u4e00\U0001F525\": 1}\r\n";
  CHECK(decode_text(clean) == clean);
  CHECK(decode_text("\xEF\xBB\xBF" + clean) == clean);
  for (const bool big_endian : {false, true}) {
    for (const std::size_t start : {0, 1}) {
      CHECK(decode_text(bytes_of(utf16.substr(start), big_endian)) == clean);
      CHECK(decode_text(bytes_of(utf32.substr(start), big_endian)) == clean);
    }
  }
}

TEST_CASE("every kind of line end becomes a line feed") {
  CHECK(decode_text("a\r\nb\rc\n\r\n\r") == "a\nb\nc\n\n\n");
}

TEST_CASE("odd bytes do not stop decoding") {
  CHECK(decode_text("").empty());
  CHECK(decode_text("// caf\xE9") == "// caf\xE9");
  CHECK(decode_text(std::string("a\0", 2) + "bcdefghijk") == std::string("a\0", 2) + "bcdefghijk");
  CHECK(decode_text(bytes_of<char16_t>(u"\uFEFFz\xD800z", false) + "!") == "z\uFFFDz\uFFFD");
}

}  // namespace
}  // namespace stoker

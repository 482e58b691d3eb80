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

std::string decoded(std::string_view bytes) { return decode_text(bytes, "f"); }

std::string encoding_error(std::string_view bytes) {
  return test::error_of<InputError>([&] { decoded(bytes); });
}

TEST_CASE("every encoding with a byte order mark gives the same text as UTF-8") {
  const std::string clean = "{\"\u00e9\u4e00\U0001F525\": 1}\n";
  CHECK(decoded(clean) == clean);
  CHECK(decoded("\xEF\xBB\xBF" + clean) == clean);
  CHECK(decoded("").empty());
  for (const bool big : {false, true}) {
    CHECK(decoded(bytes_of<char16_t>(u"\uFEFF{\"\u00e9\u4e00\U0001F525\": 1}\r\n", big)) == clean);
    CHECK(decoded(bytes_of<char32_t>(U"\uFEFF{\"\u00e9\u4e00\U0001F525\": 1}\r\n", big)) == clean);
    CHECK(decoded(bytes_of<char16_t>(u"\uFEFF\u4e00\u4e00\u4e00", big)) == "\u4e00\u4e00\u4e00");
  }
}

TEST_CASE("normalizing changes only the mark and the line ends") {
  CHECK(normalize_text("\xEF\xBB\xBF//\xE9\r\nb\rc\n\r\n\r") == "//\xE9\nb\nc\n\n\n");
}

TEST_CASE("bytes that are not text are refused, with their line") {
  CHECK(encoding_error("a\r\n// caf\xE9 b") ==
        "f:2: the byte 0xE9 is not valid UTF-8; save the file as UTF-8");
  CHECK_CONTAINS(encoding_error("\xE4\xB8"), "f:1: the byte 0xE4 is not valid UTF-8");
  CHECK_CONTAINS(encoding_error(bytes_of<char16_t>(u"{\u00e9}", false)),
                 "without a byte order mark");
  CHECK_CONTAINS(encoding_error(bytes_of<char16_t>(u"\uFEFF\n\xD800z", true)),
                 "f:2: the byte 0xD8 is not valid UTF-16");
  CHECK_CONTAINS(encoding_error(bytes_of<char16_t>(u"\uFEFFz", false) + "!"), "not valid UTF-16");
}

}  // namespace
}  // namespace stoker

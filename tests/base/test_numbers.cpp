#include "base/numbers.hpp"
#include "tests/support/check.hpp"

namespace stoker {
namespace {

TEST_CASE("an integer may be spelt in several ways, but never loses a digit") {
  for (const char* text : {"128", " +128\t", "0x80", "128.0", "1.28e2", "0128"}) {
    CHECK_MESSAGE(read_integer(text) == 128, text);
  }
  for (const char* text : {"", "+", "+-1", "0x", "0x-1", "1.5", "1,000", "12 8", "nan", "inf",
                           "9223372036854775808", "9007199254740993.0"}) {
    CHECK_MESSAGE(!read_integer(text), text);
  }
  CHECK(read_integer("-9223372036854775808") == INT64_MIN);
  CHECK(read_unsigned("0xffffffffffffffff") == UINT64_MAX);
  CHECK_FALSE(read_unsigned("-1"));
}

TEST_CASE("reals and booleans are read whole") {
  CHECK(read_real("+1e-6 ") == 1e-6);
  CHECK_FALSE(read_real("1,5"));
  CHECK_FALSE(read_real("1e999"));
  CHECK(read_boolean("TRUE") == true);
  CHECK(read_boolean(" Off") == false);
  CHECK_FALSE(read_boolean("truest").has_value());
}

}  // namespace
}  // namespace stoker

#include <stoker/dtype.hpp>

#include "base/text.hpp"
#include "tests/support/check.hpp"

using namespace stoker;

TEST_CASE("a near miss gets a hint, and a far one does not") {
  const std::vector<std::string> known = {"dtype", "cols", "threads"};
  CHECK(did_you_mean("clos", known) == " (did you mean 'cols'?)");
  CHECK(did_you_mean("THREADS", known) == " (did you mean 'threads'?)");
  CHECK(did_you_mean("banana", known).empty());
  CHECK(unknown_name("param", "x", known) ==
        "unknown param 'x'; expected one of: dtype, cols, threads");
}

TEST_CASE("dtypes are read as people spell them") {
  CHECK(parse_dtype("float16") == DType::f16);
  CHECK(parse_dtype("half") == DType::f16);
  CHECK(parse_dtype("torch.bfloat16") == DType::bf16);
  CHECK(parse_dtype("BF16") == DType::bf16);
  CHECK(parse_dtype("torch.float8_e4m3fn") == DType::f8e4m3);
  CHECK_FALSE(parse_dtype("float64"));
  CHECK_FALSE(parse_dtype("fp8"));  // It could be either kind.
  for (const auto name : kDTypeNames) CHECK(name_of(*parse_dtype(name)) == name);
}

TEST_CASE("only a whole decimal number is an integer") {
  CHECK(parse_integer("-12") == -12);
  CHECK_FALSE(parse_integer("12x"));
  CHECK_FALSE(parse_integer(""));
  CHECK_FALSE(parse_integer("9223372036854775808"));
}

// C++ source, as far as keys and batches read it.

#include "runtime/backends/cuda/dynamic_shared.hpp"
#include "runtime/compile/source_text.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

bool run(std::string_view input) {
  require(compile::without_comments(input).size() <= input.size(), "comments only go away");
  compile::canonical_entry(input);
  const std::size_t leading = compile::leading_includes(input).size;
  require(leading == 0 || input.at(leading - 1) == '\n', "the leading includes are whole lines");
  const bool has_array = backends::cuda::DynamicSharedArrays(input).is_uniform("tile");
  return compile::reduce_to_preamble(input).has_value() || has_array;
}

}  // namespace

Target source_target() {
  return {{"#include <a.h> // c\nusing namespace n;\n"
           "static void f() { auto p = reinterpret_cast<void*>(&k<unsigned int, 1'0>); }\n",
           "auto s = R\"x(\")x\" u8\"\\\"\" '\\''; constexpr int n = 16;\n# 3 \"a.h\"\n"
           "extern __attribute__((shared)) __attribute__((aligned(n))) char tile[];\n",
           "#include <e.h>\n/* c */"},
          run};
}

}  // namespace stoker::fuzz

// C++ source, as far as keys and header lists read it.

#include "runtime/backends/cuda/dynamic_shared.hpp"
#include "runtime/compile/headers/directives.hpp"
#include "runtime/compile/source_text.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

bool run(std::string_view input) {
  require(compile::without_comments(input).size() <= input.size(), "comments only go away");
  compile::canonical_entry(input);
  backends::cuda::DynamicSharedArrays().scan(input);
  const bool is_preamble = compile::reduce_to_preamble(input).has_value();
  return !compile::scan_directives(input).headers.empty() || is_preamble;
}

}  // namespace

Target source_target() {
  return {{"#include <a.h> // c\nusing namespace n;\n"
           "static void f() { auto p = reinterpret_cast<void*>(&k<unsigned int, 1'0>); }\n",
           "#if __has_include(\"b.h\") || __has_include_next(NAME)\n# include_\\\nnext /* */ <c>\n"
           "#define NAME <d.h>\n#endif\nauto s = R\"x(\")x\" u8\"\\\"\" '\\'';\n"
           "extern __shared__ __align__(16) char tile[]; asm(\".incbin\");\n",
           "#include <e.h>\n/*"},
          run};
}

}  // namespace stoker::fuzz

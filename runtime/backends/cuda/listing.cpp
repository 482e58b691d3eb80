#include "runtime/backends/cuda/listing.hpp"

#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {

void add_sass_listing(TextValues& listings, const std::string& cubin, const fs::path& tools,
                      const Settings& settings, const compile::CompileDir& dir) {
  // cuobjdump runs nvdisasm, which it looks for on PATH.
  const std::string path = tools.string() + ":" + action::program_path(settings);
  dir.write("kernel.cubin", cubin);
  for (const auto& [program, option] :
       {std::pair{"cuobjdump", "--dump-sass"}, {"nvdisasm", "--print-code"}}) {
    if (!action::find_program(program, path)) continue;
    listings.emplace_back("sass",
                          dir.run_compiler({program, option, "kernel.cubin"}, {{"PATH", path}}));
    return;
  }
  listings.emplace_back(
      "sass.txt",
      "There is no SASS listing: neither cuobjdump nor nvdisasm is beside ptxas or on PATH.\n");
  listings.emplace_back("cubin", cubin);
}

}  // namespace stoker::backends::cuda

#include "runtime/backends/cuda/listing.hpp"

#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {

void add_sass_listing(TextValues& listings, const std::string& cubin, const fs::path& tools,
                      const Settings& settings, const compile::Workspace& workspace) {
  // cuobjdump runs nvdisasm, which it looks for on PATH.
  const std::string path = tools.string() + ":" + compile::program_path(settings);
  workspace.write("kernel.cubin", cubin);
  for (const auto& [program, option] :
       {std::pair{"cuobjdump", "--dump-sass"}, {"nvdisasm", "--print-code"}}) {
    if (!compile::find_program(program, path)) continue;
    listings.emplace_back(
        "sass", workspace.run_compiler({program, option, "kernel.cubin"}, {{"PATH", path}}));
    return;
  }
  listings.emplace_back(
      "sass.txt",
      "There is no SASS listing: neither cuobjdump nor nvdisasm is beside ptxas or on PATH.\n");
  listings.emplace_back("cubin", cubin);
}

}  // namespace stoker::backends::cuda

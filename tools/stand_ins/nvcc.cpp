// stoker-nvcc: nvcc with a store behind it.

#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "tools/stand_ins/stand_in.hpp"

namespace stoker::stand_ins {
namespace {

constexpr Tool kNvcc = {"nvcc", "sm_", backends::cuda::find_nvcc};

void stand_in_for_nvcc(const Words& arguments) {
  const StandIn stand_in;
  stand_in.serve(kNvcc, arguments, [&] {
    if (contains(stand_in.settings().variable("NVCC_PREPEND_FLAGS"), "-std"))
      throw InputError("NVCC_PREPEND_FLAGS replaces nvcc's default standard");
    CompilerCall call = engines::read_nvcc_call(arguments);
    engines::read_input(call);
    const Binary binary = stand_in.obtain(call);
    write_output(call.output, binary.bytes);
    fmt::print(stderr, "{}", binary.log);
  });
}

}  // namespace
}  // namespace stoker::stand_ins

int main(int argc, char** argv) {
  using namespace stoker::stand_ins;
  return exit_status_of("stoker-nvcc", [&] { stand_in_for_nvcc({argv + 1, argv + argc}); });
}

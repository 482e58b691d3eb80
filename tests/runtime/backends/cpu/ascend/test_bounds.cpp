#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

namespace stoker::test {
namespace {

TEST_CASE("a write past a tensor in the caller's own memory is refused, and does not happen") {
  const TempDirectory directory;
  write_file(directory / "k.asc", R"(#include "kernel_operator.h"
    extern "C" __global__ __vector__ void k(__gm__ float* y, int way, int at) {
      AscendC::GlobalTensor<float> global;
      global.SetGlobalBuffer(way == 0 ? y + at : y);
      const AscendC::LocalTensor<float> local(AscendC::TPosition::VECOUT, 0, 8);
      if (way == 0) global.SetValue(0, 1);
      if (way == 1) global(at) = 1;
      if (way == 2) AscendC::DataCopy(global[at - 7], local, 8);
      if (way == 3) y[at] = 1;
    })");
  write_file(directory / "template.json", R"({"name": "k", "args": [
      {"name": "y", "tensor": "f32", "out": true},
      {"name": "way", "scalar": "i32"}, {"name": "at", "scalar": "i32"}],
    "ascend": {"source": "k.asc", "entry": "k", "blocks": 1}})");
  const std::string name = directory.path();
  for (int way = 0; way < 4; ++way) {
    CAPTURE(way);
    std::array<float, 64> memory{};
    const auto write = [&](int at) {
      runtime_for(k950).call(name,
                             {Tensor(memory.data(), DType::f32, {30}), Value(way), Value(at)});
    };
    for (const int at : {30, 40}) {
      CHECK_CONTAINS(error_of<DriverError>([&] { write(at); }),
                     "argument 1, a tensor of 120 bytes");
    }
    CHECK(std::ranges::count(memory, 0.0F) == 64);
    write(29);
    CHECK(memory[29] != 0);
  }
}

}  // namespace
}  // namespace stoker::test

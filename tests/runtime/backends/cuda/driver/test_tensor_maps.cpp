// Tensor maps that a template declares, on the stand-in driver.

#include <cstring>

#include <stoker/stoker.hpp>

#include "tests/doubles/library.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {
namespace {

struct MapFixture : Sandbox {
  MapFixture() {
    write("tiles/template.json", R"({
      "params": {"tile": {"type": "int", "default": 32}},
      "dims": {"rows": {}, "cols": {}, "pitch": {}},
      "args": [
        {"name": "x", "tensor": "bf16", "shape": ["*rows", "cols"], "strides": ["pitch", 1],
         "map": {"box": [8, "tile"], "swizzle": 64}},
        {"name": "y", "tensor": "f32", "out": true}],
      "cuda": {"source": "tiles.cuh", "entry": "tiles", "grid": [1], "block": [1]}})");
    write("tiles/tiles.cuh", R"(
      struct alignas(64) Map { char bytes[128]; };
      __global__ void tiles(const __grid_constant__ Map x, float* y) { *y = x.bytes[0]; })");
    settings["BACKEND"] = "cuda";
    settings["TEMPLATE_PATH"] = *this / "";
    driver.reset({{"h100"}});
  }

  // The map that reaches the kernel.
  doubles::TensorMap map_of(Runtime& runtime, const Tensor& x, Values values = {}) {
    runtime.call("tiles", {x, Tensor(&y, DType::f32, {1})}, {.values = values});
    doubles::TensorMap map;
    std::memcpy(&map, driver.take_launches().at(0).arguments.at(0).data(), sizeof map);
    return map;
  }

  doubles::Library library{doubles::kCudaStandIn};
  doubles::Control& driver = library.control();
  alignas(16) std::array<char, 4096> memory{};
  float y = 0;
};

TEST_CASE_FIXTURE(MapFixture,
                  "a map is made from the call's tensor, once for each address and shape") {
  Runtime runtime(options());
  const auto tensor = [&](int start, std::int64_t pitch) {
    return Tensor(&memory[start], DType::bf16, {2, 3, 40}, {3 * pitch, pitch, 1});
  };
  const auto call_all = [&] {
    for (const std::int64_t pitch : {40, 64}) {
      for (const int start : {0, 16}) {
        const doubles::TensorMap map = map_of(runtime, tensor(start, pitch));
        CHECK(map.address == &memory[start]);
        CHECK((map.rank == 2 && map.type == 9 && map.swizzle == 2));
        CHECK((map.sizes == std::array<std::uint64_t, 5>{40, 6}));
        CHECK((map.box == std::array<std::uint32_t, 5>{32, 8}));
        CHECK(map.strides[0] == 2 * pitch);
      }
    }
  };
  call_all();
  call_all();
  const int made = driver.calls("cuTensorMapEncodeTiled");
  map_of(runtime, tensor(16, 64));
  CHECK(driver.calls("cuTensorMapEncodeTiled") == made);
  CHECK(map_of(runtime, Tensor(nullptr, DType::bf16, {0, 40})).rank == 0);

  const auto problem = [&](const Tensor& x, int tile) {
    return error_of<InputError>([&] { map_of(runtime, x, {{"tile", tile}}); });
  };
  CHECK_CONTAINS(problem(tensor(8, 40), 32), "must start at a multiple of 16 bytes");
  CHECK_CONTAINS(problem(tensor(0, 44), 32), "a stride of 88 bytes");
  CHECK_CONTAINS(problem(tensor(0, 40), 64), "no more than its swizzle");
  CHECK_CONTAINS(problem(tensor(0, 40), 512), "'tile' in its box is 512");

  driver.reset({{"a100"}});
  Runtime older(options());
  CHECK_CONTAINS(error_of<InputError>([&] { map_of(older, tensor(0, 40)); }), "sm_90 or later");
}

}  // namespace
}  // namespace stoker::test

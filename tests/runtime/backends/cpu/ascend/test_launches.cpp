#include <fmt/core.h>

#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

namespace stoker::test {
namespace {

using Facts4 = std::array<std::int64_t, 4>;  // block_idx, GetBlockIdx, GetBlockNum, GetSubBlockIdx

Kernel identify(std::string_view target, int cubes, int vectors) {
  return kernel_of(target, "launches.asc", fmt::format("identify<{}, {}>", cubes, vectors));
}

std::string compile_error(std::string_view body) {
  const Source source{.text = fmt::format("#include <kernel_operator.h>\n"
                                          "__global__ __vector__ void k() {{\n{}\n}}\n",
                                          body),
                      .name = "k.asc"};
  return error_of<CompileError>([&] { runtime_for(k950).kernel(source); });
}

TEST_CASE("a block has the cores that its kernel declares, also by template arguments") {
  on_both([](std::string_view target) {
    for (const auto& [cubes, vectors] : {std::pair{1, 2}, {1, 1}, {1, 0}, {0, 1}}) {
      std::array<Facts4, 9> actual = {};
      std::array<Facts4, 9> expected = {};
      for (int block = 0; block < 3; ++block) {
        if (cubes == 1) expected[block * 3] = {block, block, 3, 0};
        for (int i = 0; i < vectors; ++i) {
          expected[block * 3 + 1 + i] = {block, block * vectors + i, 3, i};
        }
      }
      identify(target, cubes, vectors).launch({.grid = {3}}, actual.data());
      CHECK(actual == expected);
    }
  });
}

TEST_CASE("arguments of any size arrive, and the source sees its chip") {
  struct Tiling {
    std::int8_t small;
    double large;
  };
  on_both([](std::string_view target) {
    float sum = 0;
    const std::uint16_t four = 0x4400;
    kernel_of(target, "launches.asc", "arguments")
        .launch({}, std::int8_t{-3}, Tiling{5, 0.5}, four, &sum);
    CHECK(sum == (target == k910 ? 2205.5 : 3514.5));
  });
}

TEST_CASE("dynamic UB belongs to its core, and only the 950 has it") {
  std::array<std::int32_t, 2> out = {};
  const LaunchConfig config{.grid = {2}, .shared_bytes = 1024};
  kernel_of(k950, "launches.asc", "dynamic").launch(config, out.data());
  CHECK(out == std::array{10, 11});
  CHECK_CONTAINS(error_of<InputError>([&] {
                   kernel_of(k910, "launches.asc", "dynamic").launch(config, out.data());
                 }),
                 "1024 bytes of dynamic UB are more than the 0 that dav-2201 allows");
}

TEST_CASE("a launch shape that the chip would refuse") {
  std::vector<Facts4> out(3 * 100);
  const auto refusal = [&](int cubes, int vectors, const LaunchConfig& config) {
    return error_of<InputError>([&] { identify(k950, cubes, vectors).launch(config, out.data()); });
  };
  CHECK_CONTAINS(refusal(0, 1, {.grid = {65536}}), "1 to 65535 blocks");
  CHECK_CONTAINS(refusal(0, 1, {.grid = {1, 2}}), "along x");
  CHECK_CONTAINS(refusal(0, 1, {.block = {32}}), "no block of threads");
  CHECK_CONTAINS(refusal(0, 1, {.shared_bytes = 256 * 1024 + 1}), "dynamic UB");
  CHECK_CONTAINS(refusal(1, 0, {.shared_bytes = 32}), "dynamic UB");
  CHECK_CONTAINS(refusal(1, 2, {.grid = {37}}), "at most 36 blocks");
  CHECK(refusal(1, 2, {.grid = {36}}) == "<no error>");
  CHECK(refusal(1, 0, {.grid = {100}}) == "<no error>");
}

TEST_CASE("a kernel that asks which core it is on must say which it has") {
  std::int32_t out = 0;
  CHECK_CONTAINS(error_of<DriverError>(
                     [&] { kernel_of(k950, "launches.asc", "undeclared").launch({}, &out); }),
                 "must say __vector__, __cube__ or __mix__");
}

TEST_CASE("what is not modelled does not compile") {
  CHECK_CONTAINS(compile_error("AscendC::LoadData3DParamsV2<half> convolution;"), "k.asc:3");
  CHECK_CONTAINS(compile_error("#ifdef __DAV_VEC__\n#endif"), "poisoned");
}

TEST_CASE("an entry, the flags of a bisheng command, and clang") {
  Source source = source_of("launches.asc");
  source.entry = "identify<1, 1>";
  source.flags = {"-O2", "-std=c++17", "--npu-arch=dav-2201", "-mllvm",
                  "-enable-hiipu-vf-loop-unroll"};
  for (const char* compiler : {"g++", "clang++"}) {
    CAPTURE(compiler);
    Runtime runtime = new_runtime(k910, {{"HOST_COMPILER", compiler}});
    std::array<Facts4, 3> out = {};
    runtime.kernel(source).launch({}, out.data());
    CHECK(out == std::array<Facts4, 3>{{{0, 0, 1, 0}, {0, 0, 1, 0}}});
  }
}

TEST_CASE("templates see the chip's facts") {
  const Facts& facts = runtime_for(k910).current_device().info().facts;
  CHECK(facts.at("device.cube_cores") == 24);
  CHECK(facts.at("device.vector_cores") == 48);
}

}  // namespace
}  // namespace stoker::test

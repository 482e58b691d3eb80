// AICPU and pure SIMT kernels, from their source to their launch.

#include <stoker/stoker.hpp>

#include "base/text.hpp"
#include "tests/runtime/backends/ascend/host.hpp"

using namespace stoker;
using namespace stoker::test;
using doubles::bytes_of;

namespace {

Runtime runtime_on(const std::string& release, const fs::path& store) {
  return Runtime({.settings = {{"CACHE_DIR", store}, {"BACKEND", "ascend"}},
                  .environment = TextMap{{"ASCEND_HOME_PATH", doubles::cann_stand_in(release)}}});
}

}  // namespace

TEST_CASE("an AICPU kernel is compiled once, loaded, and launched as one block") {
  const Source source = {.text = R"(
struct Ring { int rank, size; };
unsigned helper() { return 0; }
template <int kStep>
__global__ __aicpu__ unsigned send(char tag, Ring ring, void* buffer) { return helper(); }
)",
                         .entry = "send<4>",
                         .flags = {"--cce-aicpu-only"}};
  const TempDirectory store;
  CHECK(Forked([&] {
          Host host("9.2");
          host.start({k950});
          Runtime runtime = runtime_on("9.2", store.path());
          const Kernel kernel = runtime.kernel(source);
          CHECK(kernel.was_compiled());
          CHECK(kernel.info().parameter_sizes == std::vector<std::uint32_t>{1, 8, 8});
          CHECK_FALSE(runtime_on("9.2", store.path()).kernel(source).was_compiled());

          const std::array ring = {3, 8};
          void* const buffer = &host;
          kernel.launch({}, 't', ring, buffer);
          const doubles::Launch launch = host.control.take_launches().at(0);
          CHECK(launch.symbol == "_Z4sendILi4EEjc4RingPv_interface");
          CHECK(launch.arguments == std::vector{bytes_of('t'), bytes_of(ring), bytes_of(buffer)});
          CHECK_NOTHROW(host.driver->synchronize(0, nullptr));
          CHECK_CONTAINS(
              error_of<InputError>([&] { kernel.launch({.grid = {2}}, 't', ring, buffer); }),
              "an AICPU kernel runs as one block, not 2");
        }).passed());
}

TEST_CASE("a pure SIMT kernel is launched as a grid of threads, from CANN 9.2 on") {
  const Source source = {.text = "__global__ void fill(int* out, int value) { *out = value; }",
                         .flags = {"--enable-simt"}};
  const TempDirectory store;
  Runtime builder = runtime_on("9.2", store.path());
  const Binary binary = builder.compile(source, "dav-3510");
  CHECK_CONTAINS(error_of<InputError>([&] { builder.compile(source, "dav-2201"); }),
                 "dav-2201 has no SIMT");

  on_each_release([&](Host& host) {
    host.start({k950});
    const auto load = [&] { return host.driver->load(0, binary.bytes, binary.kernels.at(0)); };
    if (contains(host.driver->version(), "CANN 8.5")) {
      CHECK_CONTAINS(error_of<DriverError>(load), "needs CANN 9.2 or later");
      return;
    }
    const auto function = load();
    const auto launch = [&](const LaunchConfig& config) {
      return host.launch(*function, config, &host, 7);
    };
    const doubles::Launch seen = launch({.grid = {4, 3}, .block = {32, 8, 2}, .shared_bytes = 512});
    CHECK(seen.grid == doubles::Extent{4, 3, 1});
    CHECK(seen.block == doubles::Extent{32, 8, 2});
    CHECK(seen.shared_bytes == 512);
    CHECK(seen.arguments.at(1) == bytes_of(7));
    launch({});  // One thread needs the SIMT launch too.
    CHECK_NOTHROW(host.driver->synchronize(0, nullptr));

    const auto refusal = [&](const LaunchConfig& config) {
      return error_of<InputError>([&] { launch(config); });
    };
    CHECK_CONTAINS(refusal({.block = {64, 33}}), "1 to 2048 threads, not 2112");
    CHECK_CONTAINS(refusal({.grid = {256, 256}}), "65536 blocks exceed");
    CHECK_CONTAINS(refusal({.grid = {1U << 31, 1U << 31, 4}}), "blocks exceed");
    CHECK_CONTAINS(refusal({.shared_bytes = 225 << 10}), "can have 229376");
  });
}

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

enum Way { kStore, kWideStore, kAtomic, kMemset, kMemcpy, kByTable, kByStruct, kOwnMemory };

// A tensor of 30 floats in the middle of the caller's own memory.
struct Writer {
  Writer() {
    write_file(directory / "bounds.cu", Cpu::source("bounds.cu").text);
    write_file(directory / "template.json", R"({"name": "writes", "args": [
        {"name": "y", "tensor": "f32", "out": true}, {"name": "table", "tensor": "i64"},
        {"name": "indirect", "bytes": 8}, {"name": "way", "scalar": "i32"},
        {"name": "at", "scalar": "i32"}],
      "cuda": {"source": "bounds.cu", "entry": "writes", "grid": [1], "block": ["way == 7 ? 2 : 1"]}})");
  }

  std::string write(Way way, int at) {
    const std::string name = directory;
    return error_of<DriverError>([&] {
      cpu().runtime.call(name, {Tensor(y, DType::f32, {30}), Tensor(&table, DType::i64, {1}),
                                by_value(indirect), Value(int{way}), Value(at)});
    });
  }
  std::size_t written() const { return memory.size() - std::ranges::count(memory, 0.0F); }

  const fs::path directory = cpu().directory / "writes";
  alignas(16) std::array<float, 128> memory{};
  float* const y = &memory[32];
  float* table = nullptr;
  float* indirect = nullptr;
};

TEST_CASE_FIXTURE(Writer, "a write past a tensor is a fault, and does not happen") {
  for (const Way way : {kStore, kAtomic, kMemset, kMemcpy}) {
    CAPTURE(way);
    CHECK_CONTAINS(write(way, 30), "to 124 of argument 1, a tensor of 120 bytes");
  }
  CHECK_CONTAINS(write(kWideStore, 28), "out of bounds: it writes bytes 112 to 128");
  CHECK_CONTAINS(write(kStore, -1), "writes bytes -4 to 0");
  CHECK_CONTAINS(write(kStore, 1 << 30), "out of bounds");
  CHECK(written() == 0);

  for (const Way way : {kStore, kAtomic, kMemset, kMemcpy}) CHECK(write(way, 29) == "<no error>");
  CHECK(written() == 30);
}

TEST_CASE_FIXTURE(Writer, "an atomic past a tensor is a fault even if it would change nothing") {
  y[30] = 1e30F;
  CHECK_CONTAINS(write(kAtomic, 30), "a tensor of 120 bytes");
}

TEST_CASE_FIXTURE(Writer, "a kernel may write its own variables and its heap") {
  CHECK(write(kOwnMemory, 3) == "<no error>");
  CHECK(*y == 5);
}

TEST_CASE_FIXTURE(Writer, "a kernel may write through the pointers in a table or a struct") {
  SUBCASE("a table") {
    table = y + 40;
    CHECK(write(kByTable, 2) == "<no error>");
  }
  SUBCASE("a struct") {
    indirect = y + 40;
    CHECK(write(kByStruct, 2) == "<no error>");
  }
  CHECK(y[42] == 1);
  CHECK_CONTAINS(write(kStore, 30), "a tensor of 120 bytes");
}

TEST_CASE("a raw launch is held to the memory that the device allocated") {
  for (const char* compiler : {"g++", "clang++"}) {
    CAPTURE(compiler);
    Cpu with(TextMap{{"HOST_COMPILER", compiler}});
    const DeviceMemory memory = with.runtime.current_device().allocate(120);
    const Kernel kernel = with.kernel("bounds.cu", "writes");
    for (const int way : {kStore, kAtomic, kMemset, kMemcpy}) {
      CAPTURE(way);
      const auto write = [&](int at) {
        kernel.launch({}, memory.get(), nullptr, nullptr, way, at);
      };
      CHECK_NOTHROW(write(29));
      CHECK_CONTAINS(error_of<DriverError>([&] { write(30); }), "of an allocation of 120 bytes");
    }
  }
}

}  // namespace
}  // namespace stoker::test

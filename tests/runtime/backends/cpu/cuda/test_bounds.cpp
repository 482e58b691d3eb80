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

TEST_CASE_FIXTURE(Writer, "a write into an input, or between an output's rows, is a fault") {
  write_file(directory / "rows/template.json", R"({"dims": {"pitch": {}}, "args": [
      {"name": "y", "tensor": "f32", "shape": [3, 4], "strides": ["pitch", 1], "out": true},
      {"name": "x", "tensor": "f32", "shape": [3, 2], "strides": ["pitch", 1]},
      {"name": "at", "scalar": "i32"}],
    "cuda": {"source": "../bounds.cu", "entry": "writes", "grid": [1], "block": [1],
             "args": ["y", {"bytes": 8}, {"bytes": 8}, {"scalar": "i32", "value": 0}, "at"]}})");
  const std::string name = directory / "rows";
  const auto write_at = [&](int at) {
    return error_of<DriverError>([&] {
      cpu().runtime.call(name, {Tensor(y, DType::f32, {3, 4}, {8, 1}),
                                Tensor(y + 4, DType::f32, {3, 2}, {8, 1}), Value(at)});
    });
  };
  for (const int at : {4, 13, 21})
    CHECK_CONTAINS(write_at(at), "argument 2, a tensor that its template declares as an input");
  for (const int at : {6, 15}) CHECK_CONTAINS(write_at(at), "which its strides skip");
  CHECK(written() == 0);
  for (const int at : {0, 3, 8, 19}) CHECK(write_at(at) == "<no error>");
}

TEST_CASE_FIXTURE(Writer, "a raw launch with tensors is held to them, and converts its numbers") {
  const Kernel kernel = cpu().kernel("bounds.cu", "writes");
  const auto write_at = [&](const Argument& at) {
    return error_of<Error>([&] {
      kernel.launch_arguments(
          {}, {Tensor(y, DType::f32, {30}), Tensor(), by_value(indirect), Value(0), at});
    });
  };
  CHECK(write_at(Value(29.0)) == "<no error>");
  CHECK(y[29] == 1);
  CHECK_CONTAINS(write_at(Value(30)), "of argument 1, a tensor of 120 bytes");
  for (const Value& wrong : {Value(0.5), Value(1LL << 31), Value("text")})
    CHECK_CONTAINS(write_at(wrong), "does not fit its parameter, an i32");
  CHECK_CONTAINS(write_at(Tensor()), "is a tensor, but its parameter is no pointer");
}

TEST_CASE("the source of an extern \"C\" kernel gives launch() its types") {
  const Kernel kernel = cpu().runtime.kernel(
      Source{.text = R"(extern "C" __global__ void set(float* y, float x) { *y = x; })"});
  float y = 0;
  CHECK_CONTAINS(error_of<InputError>([&] { kernel.launch({}, &y, 2); }), "cast it to that type");
  kernel.launch_arguments({}, {Tensor(&y, DType::f32, {}), Value(2)});
  CHECK(y == 2);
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

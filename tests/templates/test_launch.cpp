#include <cmath>
#include <cstring>
#include <limits>

#include "templates/expression/scalar.hpp"
#include "tests/support/allocations.hpp"
#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

using enum DType;
using templates::encode_real;
using templates::PackedArguments;

const std::array<char, 2> kMemory{};

Tensor tensor(DType dtype, List<std::int64_t> shape) { return {kMemory.data(), dtype, shape}; }

struct Call {
  Scope scope;
  PackedArguments packed;

  Call(const Template& kernel, List<Argument> arguments, Values values = {})
      : scope(kernel.scope({})) {
    kernel.bind(scope, values);
    kernel.infer(scope, arguments);
    kernel.specialize(scope);
    kernel.pack(scope, arguments, packed);
  }

  template <typename T>
  T get(std::size_t index) const {
    REQUIRE(index < packed.count);
    REQUIRE(packed.sizes[index] == sizeof(T));
    T value;
    std::memcpy(&value, packed.pointers[index], sizeof(T));
    return value;
  }
};

template <typename T>
T scalar(const std::string& dtype, Value value) {
  const Template kernel = make_template(R"("args": [{"name": "s", "scalar": ")" + dtype + "\"}]");
  return Call(kernel, {value}).get<T>(0);
}

TEST_CASE("a call's tensors give its params, dims and launch shape") {
  const Template kernel = scale_rows();
  const Call call(kernel, {tensor(bf16, {100, 7}), Tensor(&kMemory[1], bf16, {100, 7})});
  CHECK(flat(kernel.param_texts(call.scope)) == "dtype=bf16 cols=7 threads=128");
  CHECK(call.packed.count == 3);
  CHECK(call.get<std::uintptr_t>(1) == reinterpret_cast<std::uintptr_t>(&kMemory[1]));
  CHECK(call.get<float>(2) == 2.0F);

  LaunchConfig config;
  kernel.shape_launch(call.scope, Section::cuda, config);
  CHECK(config.grid == Dim3{100, 1, 1});
  CHECK(config.block == Dim3{128, 1, 1});
}

TEST_CASE("a tensor whose condition is false is a null pointer") {
  const Template kernel = make_template(R"(
    "params": {"t": {"type": "dtype"}},
    "args": [{"name": "a", "tensor": "t"}, {"name": "scales", "tensor": "f32", "if": "t == f8e4m3"},
             {"name": "d", "tensor": "f32", "out": true}])");
  const Tensor wide = tensor(f32, {1});
  const Tensor narrow = tensor(f8e4m3, {1});
  CHECK(Call(kernel, {wide, wide}).get<const void*>(1) == nullptr);
  CHECK(Call(kernel, {wide, Tensor(), wide}).get<const void*>(1) == nullptr);
  CHECK(Call(kernel, {narrow, wide, wide}).get<const void*>(1) == kMemory.data());
  CHECK_REFUSED(Call(kernel, {narrow, wide}), "'scales' is missing, but 't == f8e4m3' is true");
  CHECK_REFUSED(Call(kernel, {wide, wide, wide}), "'scales' is given, but");
  CHECK_REFUSED(Call(kernel, {wide, Tensor()}), "argument 'd' is missing");
}

TEST_CASE("a tensor with elements and no address is refused") {
  const Template kernel = make_template(R"("args": [{"name": "a", "tensor": "u8"}])");
  CHECK_REFUSED(Call(kernel, {Tensor(nullptr, u8, {1})}), "tensor 'a' has no memory");
  CHECK(Call(kernel, {Tensor(nullptr, u8, {0})}).get<const void*>(0) == nullptr);
}

TEST_CASE("a written tensor shares memory with another only as its template allows") {
  const Template kernel = make_template(R"("args": [
    {"name": "x", "tensor": "u8"}, {"name": "w", "tensor": "u8"},
    {"name": "y", "tensor": "u8", "out": true, "in_place": "x"},
    {"name": "state", "tensor": "u8", "inout": true, "may_overlap": ["w"]},
    {"name": "room", "tensor": "u8", "shape": [16], "workspace": true}])");
  alignas(16) const std::array<char, 256> memory{};
  // Each argument is a start and a size. The answer is empty for a call that is accepted.
  const auto problem = [&](std::initializer_list<std::pair<int, int>> places) -> std::string {
    std::vector<Argument> arguments;
    for (const auto& [start, size] : places)
      arguments.emplace_back(Tensor(&memory[start], u8, {size}));
    const Call call(kernel, arguments);
    try {
      kernel.check_overlaps(call.packed.storage.data(), call.packed.extents.data(),
                            call.packed.places.data(), arguments);
    } catch (const InputError& error) {
      return error.what();
    }
    return {};
  };
  CHECK(problem({{0, 8}, {8, 8}, {16, 8}, {24, 8}, {32, 16}}) == "");  // They only touch.
  CHECK(problem({{0, 8}, {4, 8}, {16, 8}, {24, 8}, {32, 16}}) == "");  // Two inputs.
  CHECK(problem({{0, 8}, {8, 8}, {0, 8}, {9, 8}, {32, 16}}) == "");
  CHECK(problem({{0, 8}, {8, 8}, {12, 0}, {24, 8}, {32, 16}}) == "");
  CHECK(problem({{48, 8}, {8, 8}, {16, 8}, {24, 8}, {32, 99}}) == "");  // Only 16 are used.
  CHECK_CONTAINS(problem({{0, 8}, {16, 8}, {1, 8}, {24, 8}, {32, 16}}),
                 "'y' is written, but overlaps 'x'");
  CHECK_CONTAINS(problem({{0, 8}, {8, 8}, {0, 4}, {24, 8}, {32, 16}}), "exactly the same memory");
  CHECK_CONTAINS(problem({{0, 8}, {8, 8}, {8, 8}, {24, 8}, {32, 16}}),
                 "'y' is written, but overlaps 'w'");
  CHECK_CONTAINS(problem({{0, 8}, {8, 8}, {16, 9}, {24, 8}, {32, 16}}),
                 "'state' is written, but overlaps 'y'");
  CHECK_CONTAINS(problem({{47, 8}, {8, 8}, {16, 8}, {24, 8}, {32, 16}}),
                 "'room' is written, but overlaps 'x'");

  const auto with = [](const std::string& x, const std::string& y) {
    make_template(R"("args": [{"name": "input", "tensor": "u8")" + x +
                  R"(}, {"name": "y", "tensor": "u8", "out": true)" + y + "}]");
  };
  CHECK_REFUSED(with("", R"(, "in_place": "inptu")"), "did you mean 'input'");
  CHECK_REFUSED(with(R"(, "may_overlap": "y")", ""),
                "belongs on the tensor that the kernel writes");
}

TEST_CASE("a tensor is refused at an address that its template does not take") {
  const Template kernel = make_template(R"("args": [{"name": "a", "tensor": "u8", "align": 8}])");
  alignas(8) const std::array<char, 16> memory{};
  CHECK(Call(kernel, {Tensor(&memory[8], u8, {1})}).get<const void*>(0) == &memory[8]);
  CHECK_REFUSED(Call(kernel, {Tensor(&memory[4], u8, {1})}), "must start at a multiple of 8 bytes");
  CHECK_REFUSED(make_template(R"("args": [{"name": "a", "tensor": "u8", "align": 32}])"),
                "divides 16");
}

TEST_CASE("a fill rule sees the call's values, the element's place and a random number") {
  const Template kernel = make_template(R"(
    "dims": {"n": {}},
    "args": [{"name": "a", "tensor": "f32", "shape": ["n"], "fill": "index * n + random / 2.0"},
             {"name": "b", "tensor": "i32", "shape": ["n"], "fill": "1 / index"},
             {"name": "c", "tensor": "f32", "shape": ["n"], "inout": true}])");
  const CallLayout layout = kernel.layout({}, {{"n", 10}}, {});
  CHECK(layout.tensors[0].fill(3, 5) == 32.5);
  CHECK_REFUSED(layout.tensors[1].fill(0, 0), "divides by zero");
  CHECK(!layout.tensors[2].fill);
  CHECK((layout.tensors[2].is_read() && layout.tensors[2].is_result()));
}

TEST_CASE("a kernel keeps its params from launch to launch, and not its dims") {
  const Template kernel = scale_rows();
  const Scope start = kernel.with_params(
      kernel.scope({}), specialized(kernel, {{"dtype", "f32"}, {"cols", 7}, {"rows", 1}}));
  const auto launch = [&](std::int64_t rows, std::int64_t cols) {
    Scope scope = start;
    kernel.infer(scope, List<Argument>{tensor(f32, {rows, cols}), tensor(f32, {rows, cols})});
    kernel.specialize(scope);
    LaunchConfig config;
    kernel.shape_launch(scope, Section::cuda, config);
    return config;
  };
  CHECK(launch(500, 7).grid.x == 500);
  CHECK(launch(500, 7).block.x == 256);
  CHECK(launch(0, 7).grid.volume() == 0);
  CHECK_REFUSED(launch(1, 8), "tensor 'x' has shape [1, 8]; expected [rows, cols] with cols=7");
  CHECK_REFUSED(launch(std::int64_t{1} << 32, 7), "expected 0 to 4294967295");
}

TEST_CASE("wrong arguments are named") {
  const Template kernel = scale_rows();
  const Tensor x = tensor(f32, {2, 3});
  CHECK_REFUSED(Call(kernel, {x}),
                "argument 'y' is missing; a call takes (tensor x, tensor y, scalar factor)");
  CHECK_REFUSED(Call(kernel, {x, Value(1)}), "argument 'y' cannot be a scalar");
  CHECK_REFUSED(Call(kernel, {x, x, x}), "argument 3 of 3, a tensor, has no place");
  CHECK_REFUSED(Call(kernel, {x, tensor(f16, {2, 3})}), "tensor 'y' has dtype f16; expected f32");
  CHECK_REFUSED(Call(kernel, {x, tensor(f32, {3, 3})}), "tensor 'y' has shape [3, 3]");
  CHECK_REFUSED(Call(kernel, {tensor(f32, {6}), x}), "tensor 'x' has shape [6]");
  CHECK_REFUSED(Call(kernel, {tensor(i8, {2, 3}), x}), "tensor 'x': param 'dtype' cannot be 'i8'");
  CHECK_REFUSED(Call(kernel, {x, x, Value("big")}), "scalar 'factor' cannot be 'big'");
  CHECK_REFUSED(Call(kernel, {x, x, Value(3)}, {{"factor", 4}}), "already 4.0");
  CHECK_REFUSED(Call(kernel, {tensor(f32, {-2, 3}), x}), "tensor 'x' has shape [-2, 3]");
  CHECK_REFUSED(Call(make_template(""), {}), "has no \"args\"");
  const Template optional = make_template(R"("params": {"on": {"type": "bool"}},
      "args": [{"name": "x", "tensor": "f32", "shape": ["on", 3]}])");
  CHECK_REFUSED(Call(optional, {x}), "param 'on' cannot be '2'");
}

Template mixed() {
  return make_template(R"json(
      "params": {"dtype": {"type": "dtype"}, "k": {"type": "int"}},
      "dims": {"m": {}},
      "require": [{"that": "splits < 9"}],
      "args": [
        {"name": "scales", "tensor": "f32", "shape": ["m", "ceil_div(k, 128)"]},
        {"name": "m", "scalar": "u32"},
        {"name": "splits", "scalar": "i8", "default": "k / 100"},
        {"name": "map", "bytes": 2, "align": 2},
        {"name": "a", "tensor": "dtype", "shape": ["m", "k"]},
        {"name": "alpha", "scalar": "dtype", "default": "1.0 / m"}])json",
                       R"("grid": ["m", "splits", 3], "block": 32, "cluster": [2],
                          "smem": "k * 4", "cooperative": "splits > 2", "dependent": false)");
}

TEST_CASE("scalars come from dims, defaults, values and arguments") {
  const Template kernel = mixed();
  const Tensor scales = tensor(f32, {4, 2});
  const Tensor a = tensor(f16, {4, 200});
  const Call plain(kernel, {scales, by_value(kMemory), a});
  CHECK(plain.get<std::uint32_t>(1) == 4);
  CHECK(plain.get<std::int8_t>(2) == 2);
  CHECK(plain.packed.pointers[3] == kMemory.data());
  CHECK(plain.get<std::uint16_t>(5) == 0x3400);

  const Call given(kernel, {scales, Value(5), by_value(kMemory), a}, {{"alpha", -2}});
  CHECK(given.get<std::int8_t>(2) == 5);
  CHECK(given.get<std::uint16_t>(5) == 0xC000);

  LaunchConfig config{.dependent = true};
  kernel.shape_launch(plain.scope, Section::cuda, config);
  CHECK(config.grid == Dim3{4, 2, 3});
  CHECK(config.cluster == Dim3{2, 1, 1});
  CHECK(config.shared_bytes == 800);
  CHECK_FALSE(config.dependent);
  CHECK_FALSE(config.cooperative);
  kernel.shape_launch(given.scope, Section::cuda, config);
  CHECK(config.cooperative);

  CHECK_REFUSED(Call(kernel, {scales, Value(9), by_value(kMemory), a}), "'splits < 9' is false");
  CHECK_REFUSED(Call(kernel, {scales, by_value(1), a}), "struct 'map' has 4 bytes; expected 2");
  CHECK_REFUSED(Call(kernel, {tensor(f32, {4, 1}), by_value(kMemory), a}),
                "expected [m, ceil_div(k, 128)] with k=200, m=4");
}

TEST_CASE("an Ascend launch has blocks and a UB size") {
  const TempDirectory directory;
  write_file(directory / "k.asc", "");
  write_file(directory / "template.json",
             R"({"ascend": {"source": "k.asc", "blocks": "device.cores", "ubuf": 512}})");
  const Template kernel = Template::find(directory.path().native(), {});
  LaunchConfig config;
  kernel.shape_launch(kernel.scope({{"device.cores", 48}}), Section::ascend, config);
  CHECK(config.grid == Dim3{48, 1, 1});
  CHECK(config.shared_bytes == 512);
  CHECK_REFUSED(make_template("").shape_launch({}, Section::cuda, config), "has no \"grid\"");
}

TEST_CASE("a scalar must fit its dtype") {
  constexpr auto kAllOnes = std::numeric_limits<std::uint64_t>::max();
  CHECK(scalar<std::int8_t>("i8", -128) == -128);
  CHECK(scalar<std::uint32_t>("u32", "4294967295") == 4294967295);
  CHECK(scalar<std::int64_t>("i64", "9007199254740993") == 9007199254740993);
  CHECK(scalar<std::uint64_t>("u64", kAllOnes) == kAllOnes);
  CHECK(scalar<std::uint64_t>("u64", "18446744073709551615") == kAllOnes);
  CHECK(scalar<bool>("bool", "true"));
  CHECK(scalar<float>("f32", "0.1") == 0.1F);
  CHECK(scalar<float>("f32", 3.4028235e38) == std::numeric_limits<float>::max());
  CHECK(std::isinf(scalar<float>("f32", "-inf")));
  CHECK(scalar<std::uint16_t>("bf16", 1) == 0x3F80);
  CHECK(scalar<std::uint8_t>("f8e8m0", 0.5) == 126);
  CHECK_REFUSED(scalar<std::int8_t>("i8", 128), "scalar 's' is 128, which does not fit i8");
  CHECK_REFUSED(scalar<std::uint32_t>("u32", -1), "does not fit u32");
  CHECK_REFUSED(scalar<std::uint64_t>("u64", "-1"), "cannot be '-1'; expected u64");
  CHECK_REFUSED(scalar<int>("i32", 1.5), "cannot be '1.5'");
  CHECK_REFUSED(scalar<float>("f32", 1e39), "does not fit f32");
  CHECK_REFUSED(scalar<std::uint16_t>("f16", 65520), "does not fit f16");
  CHECK_REFUSED(scalar<std::uint8_t>("f8e4m3", "inf"), "does not fit f8e4m3");
  CHECK_REFUSED(scalar<std::uint8_t>("f8e8m0", 3), "does not fit f8e8m0");
  CHECK_REFUSED(
      Call(make_template(R"("args": [{"name": "s", "scalar": "u64", "default": "0-1"}])"), {}),
      "does not fit u64");
  CHECK_REFUSED(Call(make_template(R"("args": [{"name": "s", "scalar": "i8"}])"), {}),
                "no value for scalar 's'");
}

TEST_CASE("every small float is hit exactly, and ties go to even") {
  struct Format {
    DType dtype;
    int fraction_bits;
    int bias;
    double largest;
  };
  for (const Format& format :
       {Format{f16, 10, 15, 65504}, Format{bf16, 7, 127, 0x1.fep127}, Format{f8e4m3, 3, 7, 448},
        Format{f8e5m2, 2, 15, 57344}, Format{f4e2m1, 1, 1, 6}}) {
    const auto decode = [&](std::uint64_t bits) {
      const int exponent = bits >> format.fraction_bits;
      const double fraction =
          std::ldexp(bits % (1U << format.fraction_bits), -format.fraction_bits);
      return std::ldexp(fraction + (exponent > 0), std::max(exponent, 1) - format.bias);
    };
    const std::uint64_t sign = 1U << (bits_of(format.dtype) - 1);
    std::uint64_t bits = 0;
    for (; decode(bits) < format.largest; ++bits) {
      const double middle = (decode(bits) + decode(bits + 1)) / 2;
      REQUIRE(encode_real(-decode(bits), format.dtype) == (sign | bits));
      REQUIRE(encode_real(std::nextafter(middle, 0), format.dtype) == bits);
      REQUIRE(encode_real(middle, format.dtype) == bits + bits % 2);
      REQUIRE(encode_real(std::nextafter(middle, INFINITY), format.dtype) == bits + 1);
    }
    CHECK(encode_real(format.largest, format.dtype) == bits);
    CHECK_FALSE(encode_real(decode(bits + 1), format.dtype));
  }
}

TEST_CASE("a layout fills in from the example what the caller leaves open") {
  const Template kernel = scale_rows();
  CHECK(flat(kernel.layout({}, {}, {}).values) ==
        "dtype=f32 cols=1536 threads=256 rows=8 factor=2.0");

  const std::array<NamedTensor, 1> given = {{{"x", tensor(f16, {70, 5})}}};
  const CallLayout layout = kernel.layout({}, {{"factor", "0.1"}}, given);
  CHECK(flat(layout.values) == "dtype=f16 cols=5 threads=128 rows=70 factor=0.1");
  REQUIRE(layout.tensors.size() == 2);
  CHECK(layout.tensors[1].dtype == f16);
  CHECK(layout.tensors[1].shape == std::vector<std::int64_t>{70, 5});
  CHECK(layout.tensors[1].is_result());

  const std::array<NamedTensor, 1> unknown = {{{"xx", tensor(f16, {})}}};
  CHECK_REFUSED(kernel.layout({}, {}, unknown), "unknown tensor 'xx' (did you mean 'x'?)");
  CHECK_REFUSED(kernel.layout({}, {{"cols", 6}}, given), "with cols=6");
  CHECK_REFUSED(kernel.layout({}, {{"rows", std::int64_t{1} << 60}}, {}), "is too large");
}

Template with_fallback(const std::string& fallback) {
  return make_template(R"j("params": {
      "cols": {"type": "int", "min": 1},
      "warps": {"type": "int", "default": "threads / 32"},
      "threads": {"type": "int", "default": "max(32, cols)"},
      "tiles": {"type": "int", "min": 1, "default": "ceil_div(cols, 64)"},
      "share": {"type": "int", "default": "1024 / cols"},
      "split": {"type": "int", "default": "rows * cols"},
      "unroll": {"type": "int", "default": 2}},
    "dims": {"rows": {}}, "require": [{"that": "cols > 8"}],
    "args": [{"name": "x", "tensor": "f32", "shape": ["rows", "cols"]},
             {"name": "cols", "scalar": "u32"}],
    "fallback": )j" + fallback,
                       R"("entry": "k<{{cols}}>", "grid": ["rows"], "block": ["threads"])");
}

TEST_CASE("a fallback replaces its params, and the defaults that follow from them") {
  const auto general = [](const std::string& fallback) {
    const Template kernel = with_fallback(fallback);
    CHECK(kernel.has_fallback());
    return flat(kernel.param_texts(
        kernel.fallback(specialized(kernel, {{"cols", 128}, {"rows", 3}, {"unroll", 4}}))));
  };
  CHECK(general(R"({"cols": 0})") ==
        "cols=0 warps=1 threads=32 tiles=2 share=8 split=384 unroll=4");
  CHECK(general(R"({"cols": 0, "threads": 256, "tiles": 0})") ==
        "cols=0 warps=8 threads=256 tiles=0 share=8 split=384 unroll=4");
  CHECK_FALSE(with_fallback("{}").has_fallback());
}

TEST_CASE("a fallback kernel has its own source and shape, and the request's arguments") {
  const Template kernel = with_fallback(R"({"cols": 0})");
  const Scope exact = specialized(kernel, {{"cols", 128}, {"rows", 3}});
  const std::array<Argument, 1> arguments = {tensor(f32, {3, 128})};
  LaunchConfig config;
  PackedArguments packed;
  const std::size_t before = allocations;
  kernel.shape_launch(kernel.fallback(exact), Section::cuda, config);
  kernel.pack(exact, arguments, packed);
  const std::size_t after = allocations;

  CHECK(after == before);
  CHECK(config.grid.x == 3);
  CHECK(config.block.x == 32);
  CHECK(packed.storage[1] == 128);
  CHECK(kernel.render(kernel.fallback(exact), kCuda).entry == "k<0>");
}

TEST_CASE("the steps of a launch allocate nothing") {
  const Template kernel = mixed();
  const Scope base = kernel.scope({});
  const std::array<Argument, 4> arguments = {tensor(f32, {4, 2}), by_value(kMemory),
                                             tensor(f8e4m3, {4, 200}),
                                             Value("0.50000000000000000")};
  const std::size_t before = allocations;
  Scope scope = base;
  kernel.bind(scope, {{"dtype", "torch.float8_e4m3fn"}, {"k", "200"}, {"device.not_used_here", 1}});
  kernel.specialize(scope);
  scope = kernel.with_params(base, scope);
  kernel.infer(scope, arguments);
  kernel.specialize(scope);
  LaunchConfig config;
  kernel.shape_launch(scope, Section::cuda, config);
  PackedArguments packed;
  kernel.pack(scope, arguments, packed);
  const std::size_t after = allocations;

  CHECK(after == before);
  CHECK(packed.storage[5] == 0x30);
  CHECK(kernel.param_texts(scope).size() == 2);
  CHECK(allocations > after);
}

}  // namespace
}  // namespace stoker::test

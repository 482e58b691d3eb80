#include <algorithm>
#include <array>
#include <vector>

#include "base/text.hpp"
#include "runtime/backends/cpu/backend.hpp"
#include "runtime/backends/cpu/common/flags.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

using Sizes = std::vector<std::uint32_t>;
using Flags = std::vector<std::string>;

KernelInfo info_of(const Binary& binary, std::string_view name) {
  const auto found = std::ranges::find_if(
      binary.kernels, [&](const KernelInfo& kernel) { return contains(kernel.symbol, name); });
  REQUIRE(found != binary.kernels.end());
  return *found;
}

std::string compile_error(const Source& source) {
  return error_of<CompileError>([&] { cpu().runtime.compile(source); });
}

// What a kernel that runs `statement` leaves in *out.
double result_of(const std::string& statement, const Flags& flags = {}) {
  const std::string text = "__global__ void k(double* out, float x) { " + statement + " }";
  double out = 0;
  cpu().runtime.kernel(Source{.text = text, .flags = flags}).launch({}, &out, 1 + 0x1p-12F);
  return out;
}

void check_declarations(Cpu& cpu) {
  const Binary binary = cpu.runtime.compile(Cpu::source("declarations.cu"));
  CHECK(binary.kernels.size() == 4);
  CHECK(info_of(binary, "by_value").parameter_sizes == Sizes{8, 1, 128, 6, 1, 8});
  CHECK(info_of(binary, "hidden").parameter_sizes == Sizes{});
  CHECK(info_of(binary, "c_linkage").symbol == "c_linkage");
  CHECK(info_of(binary, "c_linkage").max_threads == 96);
  const KernelInfo variadic = info_of(binary, "variadic");
  CHECK(variadic.parameter_sizes == Sizes{8, 1, 8});
  CHECK(variadic.max_threads == 8);
  CHECK(variadic.static_shared_bytes == 16);

  int sum = 0;
  cpu.kernel("declarations.cu", variadic.symbol).launch({.block = {4}}, &sum, char{5}, 7LL);
  CHECK(sum == 12);

  std::array<char, 128> wide{};
  wide.back() = 20;
  std::array<double, 2> out{};
  cpu.kernel("declarations.cu", "by_value")
      .launch({.block = {2}}, out.data(), char{3}, wide, std::array<short, 3>{0, 0, 49}, true, 0.5);
  CHECK(out == std::array{124.5, 124.5});
}

TEST_CASE("kernels are found however they are declared") { check_declarations(cpu()); }

TEST_CASE("clang serves as the compiler, and C++17 as the standard") {
  Cpu clang(TextMap{{"HOST_COMPILER", "clang++"}, {"CPP_STANDARD", "17"}});
  check_declarations(clang);
  CHECK_NOTHROW(
      clang.kernel("blocks.cu", "dynamic_aliases").launch({.block = {9}, .shared_bytes = 36}));
  CHECK_NOTHROW(clang.kernel("warps.cu", "divergence").launch({.block = {64}}));
  CHECK_NOTHROW(clang.kernel("intrinsics.cu", "narrow").launch({}, 1));
  CHECK_THROWS_AS(clang.kernel("faults.cu", "divides").launch({}, nullptr, 0), DriverError);
}

TEST_CASE("an entry picks its kernel from among others") {
  Source source = Cpu::source("declarations.cu");
  source.entry = "outer::variadic<float, 2, float>";
  const Kernel kernel = cpu().runtime.kernel(source);
  float out = 0;
  kernel.launch({}, &out, 2.5F);
  CHECK(out == 2.5F);

  source.entry = "twice";
  CHECK_CONTAINS(compile_error(source), "twice is not a __global__ function");
}

TEST_CASE("each binary is loaded for itself") {
  for (int i = 1; i <= 3; ++i) CHECK(result_of("*out = " + std::to_string(i) + ";") == i);
}

TEST_CASE("a source gives the same binary in any store") {
  Cpu other;
  const Source source = Cpu::source("faults.cu");
  CHECK((other.runtime.compile(source).bytes == cpu().runtime.compile(source).bytes));
}

TEST_CASE("source may count on the C++ library that nvcc includes") {
  CHECK(result_of("*out = std::floor(x) + sqrt(4.0F) + isnan(x) + abs(-1.5F) + "
                  "std::numeric_limits<char>::is_integer;") == 5.5);
}

TEST_CASE("a device compiler's flags change no result") {
  const Flags flags = {"--use_fast_math",
                       "-Xptxas",
                       "-O3",
                       "-gencode",
                       "arch=compute_90,code=sm_90",
                       "-Xcompiler=-march=native,-ffp-contract=fast,-DONE=1"};
  CHECK(result_of("*out = x * x - ONE;", flags) == 0x1p-11);
}

TEST_CASE("only the flags that decide what the source says are kept") {
  using backends::cpu::portable_flags;
  CHECK(portable_flags({"-O3", "--expt-relaxed-constexpr", "-Xptxas", "-DX", "-G"}).empty());
  CHECK(portable_flags({"-Ia", "-I", "b", "--include-path=c", "--define-macro", "D=1", "-UE"}) ==
        Flags{"-Ia", "-Ib", "-Ic", "-DD=1", "-UE"});
  CHECK(portable_flags({"--std", "c++17", "--pre-include=x.h", "-isystem", "s"}) ==
        Flags{"-std=c++17", "-include", "x.h", "-isystem", "s"});
  CHECK(portable_flags({"--compiler-options", "-fPIC -DA,-Ofast"}) == Flags{"-DA"});
  CHECK_CONTAINS(error_of<InputError>([] { portable_flags({"-I"}); }), "-I needs a value");
}

TEST_CASE("a toolkit's headers on the include path do not replace the CPU's") {
  write_file(cpu().directory / "toolkit/cuda_fp16.h", "#error the device's header");
  CHECK_NOTHROW(
      cpu().runtime.compile(Source{.text = "#include <cuda_fp16.h>\n__global__ void k(half) {}",
                                   .flags = {"-I", cpu().directory / "toolkit"},
                                   .include_dirs = {cpu().directory / "own"}}));
}

TEST_CASE("what is not modelled is an error") {
  const std::string assembly = compile_error(
      {.text = "__global__ void k() {\n asm volatile(\"exit;\");\n}", .name = "k.cu"});
  CHECK_CONTAINS(assembly, "inline assembly such as PTX cannot run on the CPU");
  CHECK_CONTAINS(assembly, "k.cu:2");
  CHECK_CONTAINS(compile_error({.text = "__device__ int f(); __global__ void k() { f(); }"}),
                 "f()");

  const Source source{.text = "__global__ void a() {} __global__ void b() { a<<<2, 1>>>(); }"};
  CHECK_CONTAINS(error_of<DriverError>([&] { cpu().runtime.kernel(source, "b").launch({}); }),
                 "a launch from within a kernel");
}

TEST_CASE("more local memory than a device allows is a compile error") {
  const char* text = "__global__ void k(int i) { volatile char a[600000]; a[i] = 1; }";
  CHECK_CONTAINS(compile_error({.text = text}), "524288");
}

TEST_CASE("malformed source is the compiler's to report") {
  for (const char* text : {"__global__ void k(", "extern __shared__ int a[]", "void f() { k<<<1"}) {
    CHECK_CONTAINS(compile_error({.text = text}), "error");
  }
}

TEST_CASE("a missing or wrong compiler is named") {
  const Source source{.text = "__global__ void k() {}"};
  RuntimeOptions options = cpu().options({});
  options.environment = TextMap{{"PATH", cpu().directory.path()}};
  CHECK_CONTAINS(error_of<ToolchainError>([&] { Runtime(options).compile(source); }),
                 "HOST_COMPILER");
  Cpu wrong(TextMap{{"HOST_COMPILER", "true"}});
  CHECK_CONTAINS(error_of<ToolchainError>([&] { wrong.runtime.compile(source); }), "gcc or clang");
}

TEST_CASE("a damaged binary is refused") {
  const std::string bytes = cpu().runtime.compile(Cpu::source("faults.cu")).bytes;
  for (const std::size_t size : {std::size_t{0}, std::size_t{100}, bytes.size() - 1}) {
    CHECK_THROWS_AS(backends::cpu::backend().inspect(bytes.substr(0, size)), CompileError);
  }
}

TEST_CASE("the sources of these tests are CUDA as nvcc reads it") {
  Source all = Cpu::source("blocks.cu");
  for (const char* file : {"conversions", "declarations", "faults", "intrinsics", "warps"}) {
    all.text += std::string("#include \"") + file + ".cu\"\n";
  }
  CHECK(cpu().runtime.compile(all, "sm_90a").kernels.size() > 30);
}

}  // namespace
}  // namespace stoker::test

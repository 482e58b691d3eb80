#include <array>
#include <cstdlib>

#include "runtime/backends/cuda/nvrtc/options.hpp"
#include "tests/runtime/backends/cuda/nvrtc/fixture.hpp"

namespace stoker::test {
namespace {

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC has keys of its own, also where there is no compiler") {
  const Binary binary = compile();
  CHECK(binary.symbol == "_Z1kILi0ELi1EEvPf");
  CHECK(Runtime(options({{"USE_NVRTC", "0"}})).why(source(0)).reasons ==
        std::vector<std::string>{"variable USE_NVRTC was 1, and is now unset"});

  environment["CUDA_HOME"] = environment["PATH"] = *this / "nowhere";
  CHECK(compile().bytes == binary.bytes);
  CHECK_THROWS_AS(compile({{"USE_NVRTC", "0"}}), ToolchainError);
  flags = {"-DOTHER"};
  CHECK_CONTAINS(error_of<ToolchainError>([&] { compile(); }), "no libnvrtc");
}

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC compiles every built-in, its fallback kernel, and the sample") {
  Runtime runtime(options({{"CHECK_NO_SPILLS", "1"}}));
  const std::array targets = {"sm_80", "sm_90a", "sm_100f"};
  std::size_t turn = 0;
  for (const std::string& name : runtime.template_names()) {
    TextValues values = runtime.describe(name).example;
    values.emplace_back("device.sm_count", "132");
    CAPTURE(name);
    CHECK(runtime.compile(name, borrow(values), targets[turn++ % targets.size()]).log == "");
  }
  Source general = runtime.render("rmsnorm", {{"dtype", "bf16"}, {"cols", 8}});
  general.entry = "rmsnorm<__nv_bfloat16, 0, 256>";
  CHECK(runtime.compile(general).log == "");
  CHECK(runtime.prewarm(read_plan(STOKER_SOURCE_DIR "/examples/plan.json")).compiled == 8);
}

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC compiles DeepGEMM") {
  const char* headers = std::getenv("STOKER_DEEPGEMM_INCLUDE");
  REQUIRE_MESSAGE(headers != nullptr, "STOKER_DEEPGEMM_INCLUDE is not set; tools/dev test sets it");
  RuntimeOptions with_headers = options({{"CHECK_NO_SPILLS", "1"}});
  with_headers.include_dirs = {headers};
  Runtime runtime(with_headers);
  for (const int m : {16, 4096}) {
    const Binary binary = runtime.compile(STOKER_SOURCE_DIR "/examples/deepgemm/fp8_gemm",
                                          {{"m", m}, {"n", 2112}, {"k", 7168}, {"sms", 132}});
    CHECK_CONTAINS(binary.symbol, "sm90_fp8_gemm_1d2d_impl");
    CHECK(binary.log == "");
    CHECK(files("tmp", ".pch").size() == 1);
  }
}

TEST_CASE_FIXTURE(NvrtcBox, "source that is written for nvcc finds its standard headers") {
  for (const auto& header :
       fs::directory_iterator(STOKER_SOURCE_DIR "/runtime/backends/cuda/nvrtc/include")) {
    preamble += "\n#include <" + header.path().filename().string() + ">";
  }
  preamble += R"(
    #include <cuda.h>
    #include <stoker/dtypes.cuh>
    struct Pair { std::uint8_t a; int64_t b; };
    static_assert(offsetof(Pair, b) == 8 && sizeof(CUtensorMap) == 128);
    static_assert(std::is_same_v<std::make_index_sequence<2>, std::index_sequence<0, 1>>);
    static_assert(FLT_MAX == std::numeric_limits<float>::max() && INT32_MAX == INT_MAX);
    static_assert(FLT_MIN == std::numeric_limits<float>::min() && INFINITY > FLT_MAX);
    static_assert(FLT_EPSILON == std::numeric_limits<float>::epsilon());
    static_assert(DBL_MAX == std::numeric_limits<double>::max());
    static_assert(DBL_MIN == std::numeric_limits<double>::min());
    static_assert(DBL_EPSILON == std::numeric_limits<double>::epsilon());
    constexpr int twice(int n) { return 2 * n; })";
  body = "cudaGridDependencySynchronize(); *x = std::sqrt(std::move(*x)) + twice(x[1]);";
  CHECK(compile().log == "");
}

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC compiles source without an entry whole") {
  Runtime runtime(options());
  CHECK(runtime.compile(Source{.text = "extern \"C\" __global__ void whole() {}"}).symbol ==
        "whole");
  CHECK(fs::is_empty(*this / "tmp"));
}

TEST_CASE("nvcc's flags are translated") {
  const auto translated = [](const std::vector<std::string>& flags) {
    return join(backends::cuda::nvrtc::translate_flags(flags).words, " ");
  };
  CHECK(translated({"-std=c++20", "-O3", "--expt-relaxed-constexpr", "-ccbin", "g++", "-G"}) ==
        "-std=c++20 -G");
  CHECK(translated({"-maxrregcount", "32", "--ptxas-options=-v,-O2"}) ==
        "-maxrregcount=32 -Xptxas=-v -Xptxas=-O2");
  CHECK(translated({"-Xcompiler=-fPIC,-DA=1"}) == "-DA=1");
  for (const char* flag : {"-Xcompiler=-I/a", "--use-pch=a", "-Xptxas=--help"}) {
    CHECK_CONTAINS(error_of<InputError>([&] { translated({flag}); }), flag);
  }
}

TEST_CASE_FIXTURE(NvrtcBox, "flags and settings reach NVRTC") {
  const auto ptx = [&](const char* directory) {
    compile({{"DUMP_PTX", "1"}, {"DUMP_DIR", *this / directory}});
    return read_file(files(directory, ".ptx").at(0));
  };
  CHECK_CONTAINS(ptx("fused"), "fma.rn.f32");
  flags = {"-fmad", "false", "-ftemplate-depth", "300", "-Xptxas", "-O2,--warn-on-spills"};
  CHECK_CONTAINS(ptx("apart"), "mul.rn.f32");

  flags = {"-DVALUE=7"};
  preamble = "";
  const Binary binary = compile({{"PTXAS_VERBOSE", "1"}, {"PRINT_COMPILER_COMMAND", "1"}});
  CHECK_CONTAINS(binary.symbol, "Li7E");
  CHECK_CONTAINS(binary.log, "registers");
  CHECK_CONTAINS(log(), "running nvrtc -arch=sm_90a");
}

TEST_CASE_FIXTURE(NvrtcBox, "a variable that NVRTC reads is an input") {
  CHECK(compile().was_compiled);
  environment["RANK"] = "1";
  CHECK_FALSE(compile().was_compiled);
  environment["NVRTC_APPEND_FLAGS"] = "-DOTHER";
  CHECK(compile().was_compiled);
}

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC's errors name the target, the flag or the line") {
  CHECK_CONTAINS(error_of<InputError>([&] { compile({{"TARGET", "sm_91"}}); }),
                 "does not know the target sm_91");
  flags = {"--no-such-flag"};
  CHECK_CONTAINS(error_of<InputError>([&] { compile(); }), "unrecognized option --no-such-flag");
  flags = {};
  const std::string header = write("far/value.h", "\n#error out of order\n");
  CHECK_CONTAINS(error_of<CompileError>([&] { compile(); }), header + "(2)");
}

}  // namespace
}  // namespace stoker::test

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

// What a kernel with this body leaves in *y, or else its compile error.
std::string outcome_of(const std::string& body, const std::string& before = "",
                       const TextValues& defines = {}) {
  const Source source{.text = before + "\n__global__ void k(int* y) {\n*y = 0;\n" + body + "\n}\n",
                      .defines = defines};
  int y = -1;
  try {
    cpu().runtime.kernel(source).launch({}, &y);
  } catch (const CompileError& error) {
    return error.what();
  }
  return std::to_string(y);
}

const std::string kWrapper = R"(
__device__ inline int seven() {
#ifdef __CUDA_ARCH__
  int x;
  asm("mov.u32 %0, 7;" : "=r"(x));
  return x;
#else
  return 7;
#endif
}
__device__ inline void unused() {
#if __CUDA_ARCH__ >= 900
  asm("fence.proxy.async;");
#endif
})";

TEST_CASE("code under __CUDA_ARCH__ runs") {
  CHECK(outcome_of("#if __CUDA_ARCH__ >= 800\n*y = __CUDA_ARCH__;\n#endif") == "900");
  CHECK(outcome_of("#if __CUDA_ARCH__ >= 1000\n*y = __CUDA_ARCH__;\n#endif") == "1000");
  CHECK(outcome_of("#if __CUDA_ARCH__ < 800\nreturn;\n#endif\n*y = stoker::max_or_nan(1, 2);",
                   "#include <stoker/narrow.cuh>\n#include <stoker/reduce.cuh>") == "2");

  write_file(cpu().directory / "arch.h", R"(
#if __CUDA_ARCH__ < 800
#error too old
#elif defined(__CUDA_ARCH_FEAT_SM100_ALL)
#define BODY *y = 3
#else
#define BODY
#endif)");
  CHECK(outcome_of("BODY;", "#include \"" + (cpu().directory / "arch.h").string() + '"') == "3");
}

TEST_CASE("PTX with plain C++ under #else takes that branch") {
  CHECK(outcome_of("*y = seven();", kWrapper) == "7");
}

TEST_CASE("code under __CUDA_ARCH__ that cannot run is refused") {
  CHECK_CONTAINS(outcome_of("#if __CUDA_ARCH__ >= 800\n*y = seven();\n#endif", kWrapper), "PTX");
  CHECK_CONTAINS(outcome_of("#if __CUDA_ARCH__ < 800\nreturn;\n#endif\n*y = seven();", kWrapper),
                 "PTX");
  CHECK_CONTAINS(outcome_of("#if __CUDA_ARCH__ == 800\n*y = 1;\n#endif"), "STOKER_HOST_ARCH");
}

TEST_CASE("a toolkit's library that the CPU lacks is named as such") {
  CHECK_CONTAINS(outcome_of("", "#include <cub/cub.cuh>"), "The target host has no CUB");
  const std::string misspelt = outcome_of("", "#include <cuda_bf61.h>");
  CHECK_CONTAINS(misspelt, "cuda_bf61.h");
  CHECK(misspelt.find("CUB") == std::string::npos);
}

TEST_CASE("STOKER_HOST_ARCH picks one reading") {
  const std::string body = "#if __CUDA_ARCH__ == 800\n*y = 1;\n#endif";
  CHECK(outcome_of(body, "", {{"STOKER_HOST_ARCH", "800"}}) == "1");
  CHECK(outcome_of(body, "", {{"STOKER_HOST_ARCH", "0"}}) == "0");
}

}  // namespace
}  // namespace stoker::test

// A kernel's machine code must not depend on its batch: it is that of `nvcc -cubin` on a file that
// takes the kernel's address in host code.

#include <fmt/core.h>

#include <cstdlib>
#include <future>

#include "base/elf.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/cubin.hpp"
#include "tests/runtime/backends/cuda/nvcc/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

std::string solo_cubin(const Sandbox& box, const Source& source, const std::string& target,
                       std::size_t number) {
  const std::string file =
      box.write(fmt::format("solo{}.cu", number),
                fmt::format("{}\nvoid* stoker_address() {{ return (void*)&{}; }}\n", source.text,
                            source.entry));
  std::string command = fmt::format("{} -w -std=c++20 -O3 -arch={} {} -cubin {} -o {}.cubin",
                                    real_nvcc(box), target, join(source.flags, " "), file, file);
  for (const auto& [name, value] : box.environment)
    command = fmt::format("{}='{}' {}", name, value, command);
  // NOLINTNEXTLINE(bugprone-command-processor): the reference shares no code with the library.
  return std::system(command.c_str()) == 0 ? read_file(file + ".cubin") : "";
}

std::string machine_code(const std::string& cubin, std::string symbol) {
  // In an anonymous namespace, a symbol depends on the file's path.
  if (const auto kernels = backends::cuda::read_cubin(cubin); kernels.size() == 1)
    symbol = kernels[0].symbol;
  const elf::File file(cubin);
  const elf::Section* section = file.find(".text." + symbol);
  REQUIRE(section != nullptr);
  REQUIRE_FALSE(section->bytes.empty());
  return std::string(section->bytes);
}

// Returns how many of the kernels had to leave the batch.
std::uint64_t check_against_solo(const Sandbox& box, Source source,
                                 const std::vector<std::string>& entries,
                                 const std::string& target = "sm_90a") {
  const Plan plan = plan_of(source, entries, target);
  auto references = std::async(std::launch::async, [&] {
    std::vector<std::string> cubins;
    cubins.reserve(plan.items.size());
    for (const auto& item : plan.items)
      cubins.push_back(solo_cubin(box, std::get<Source>(item), target, cubins.size()));
    return cubins;
  });
  Runtime runtime(box.options());
  const PrewarmReport report = runtime.prewarm(plan);
  for (const auto& failure : report.failures) FAIL_CHECK(failure.message);
  CHECK(report.compiled == entries.size());
  CHECK(report.batches == 1 + report.alone);

  const std::vector<std::string> cubins = references.get();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    CAPTURE(entries[i]);
    source.entry = entries[i];
    const Binary binary = runtime.compile(source, target);
    CHECK_FALSE(binary.was_compiled);
    if (!contains(source.text, "extern \"C\"")) CHECK(binary.kernels.size() == 1);
    const bool identical =
        machine_code(binary.bytes, binary.symbol) == machine_code(cubins[i], binary.symbol);
    CHECK(identical);
  }
  return report.alone;
}

std::uint64_t check_against_solo(const std::string& text, int count) {
  return check_against_solo(Sandbox(), {.text = text}, instances(count));
}

constexpr const char* kArithmetic = R"(
template <int N> __global__ void k(float* p, const float* q, int n) {
  float a[24 + 16 * N];
  for (int i = 0; i < 24 + 16 * N; ++i) a[i] = q[i * n + threadIdx.x];
  for (int r = 0; r < n; ++r)
    for (int i = 0; i < 24 + 16 * N; ++i) a[i] = a[i] * a[(i + 7) % (24 + 16 * N)] + q[r];
  for (int i = 0; i < 24 + 16 * N; ++i) p[i * n + threadIdx.x] = a[i];
  p[0] = sqrtf(p[1]) / p[2];
})";

}  // namespace

TEST_CASE("batch against solo: math calls") {
  const auto alone = check_against_solo(R"(
    template <int N> __global__ void k(float* p, double* d) {
      if (N == 0) p[0] = expf(p[1]) + rsqrtf(p[2]) + tanhf(p[3]);
      if (N == 1) p[0] = sinf(p[1]);
      if (N == 2) p[0] = cosf(p[1]) + tanf(p[2]) + erff(p[3]);
      if (N == 3) d[0] = pow(d[1], d[2]);
      if (N == 4) d[0] = sin(d[1]) + sinf(p[1]);
    })",
                                        5);
  CHECK(alone == 2);  // The two in double precision call functions.
}

TEST_CASE("batch against solo: printf") {
  SUBCASE("with strings that all share, or that none shares") {
    CHECK(check_against_solo(R"(
      #include <cstdio>
      __device__ int unused_counter;
      template <int N> __global__ void k(float* p) {
        if constexpr (N == 0) p[0] = 1;
        if constexpr (N == 1 || N == 2) { if (p[N] > 0) printf("%s: {%d};\n", "shared", N); }
        if constexpr (N == 3) { if (p[0] > 0) printf("own %f\n", sinf(p[1])); else printf("// own too\n"); }
      })",
                             4) == 0);
  }
  SUBCASE("with the same strings in another order") {
    check_against_solo(R"(
      #include <cstdio>
      template <int N> __global__ void k(float* p) {
        if constexpr (N == 0) { if (p[0] > 0) printf("a"); if (p[1] > 0) printf("b"); }
        if constexpr (N == 1) { if (p[0] > 0) printf("b"); if (p[1] > 0) printf("a"); }
      })",
                       2);
  }
  SUBCASE("beside assert and malloc") {
    check_against_solo(R"(
      #include <cassert>
      #include <cstdio>
      template <int N> __global__ void k(float** p) {
        if constexpr (N == 0) assert(p[0]);
        if constexpr (N == 1) { p[0] = (float*)malloc(64); printf("%p", p[0]); }
        if constexpr (N == 2) printf("only this");
      })",
                       3);
  }
}

TEST_CASE("batch against solo: constants and globals") {
  SUBCASE("that another kernel's use leaves in front") {
    CHECK(check_against_solo(R"(
      __constant__ float first[5] = {1, 2, 3, 4, 5};
      static __constant__ float second[9];
      __device__ int counter;
      template <int N> __global__ void k(float* p) {
        if constexpr (N == 0) p[0] = first[threadIdx.x];
        if constexpr (N == 1) p[0] = second[threadIdx.x] + second[3];
        if constexpr (N == 2) atomicAdd(&counter, 1);
      })",
                             3) == 1);
  }
  SUBCASE("that come with each instantiation") {
    check_against_solo(R"(
      template <int N> __constant__ float table[4 + N];
      template <int N> __device__ int calls;
      template <int N> __global__ void k(float* p) {
        if constexpr (N < 2) p[0] = table<N>[threadIdx.x];
        if constexpr (N == 2) ++calls<N>;
        if constexpr (N == 3) p[0] = sinf(p[1]);
      })",
                       4);
  }
}

TEST_CASE("batch against solo: shared memory") {
  const auto alone = check_against_solo(R"(
    __device__ __forceinline__ float mirror(float x) {
      __shared__ float row[128];
      row[threadIdx.x] = x;
      __syncthreads();
      return row[127 - threadIdx.x];
    }
    template <int N> __global__ void k(float* p) {
      __shared__ float own[32 + N];
      own[threadIdx.x] = p[threadIdx.x];
      __syncthreads();
      p[0] = own[N];
      if constexpr (N < 2) p[1] = mirror(p[2]);
      if constexpr (N == 2) { extern __shared__ __align__(1024) float wide[]; p[1] = wide[threadIdx.x]; }
      if constexpr (N == 3) { extern __shared__ float narrow[]; p[1] = narrow[threadIdx.x]; }
    })",
                                        4);
  CHECK(alone == 2);
}

TEST_CASE("batch against solo: one dynamic shared array with several alignments") {
  const auto kernel = [](std::string_view name, std::string_view alignment,
                         std::string_view bytes = "1") {
    return fmt::format(R"(
      template <int N> __global__ void {}(int* p) {{
        constexpr unsigned kBytes = {};
        extern __shared__ __align__({}) char dynamic[];
        __shared__ int own[3];
        own[threadIdx.x] = dynamic[threadIdx.x];
        __syncthreads();
        *p = own[N];
      }})",
                       name, bytes, alignment);
  };
  CHECK(check_against_solo(kernel("k", "16 << 6 * N"), 2) == 2);
  CHECK(check_against_solo(Sandbox(), {.text = kernel("a", "16") + kernel("b", "1024")},
                           {"a<0>", "b<0>"}) == 2);
  CHECK(check_against_solo("#define BYTES 16 << 6 * N" + kernel("k", "BYTES"), 2) == 2);
  CHECK(check_against_solo("#define BYTES 1024" + kernel("k", "BYTES"), 2) == 0);
  CHECK(check_against_solo(kernel("k", "kBytes", "1024"), 2) == 0);
  CHECK(check_against_solo(kernel("k", "kBytes", "16 << 6 * N"), 2) == 2);
}

TEST_CASE("batch against solo: helpers that are not inlined") {
  const auto alone = check_against_solo(R"(
    __device__ __noinline__ float scale(float x, int n) { for (int i = 0; i < n; ++i) x = x * x + 1; return x; }
    template <int N> __global__ void k(float* p) { p[0] = N == 2 ? p[1] : scale(p[1], N + 2); })",
                                        3);
  CHECK(alone == 2);
}

TEST_CASE("batch against solo: plain kernels beside templates") {
  check_against_solo(Sandbox(), {.text = R"(
    #include <cassert>
    #include <cstdio>
    extern "C" __global__ void checks(float* p) { assert(p); printf("first"); }
    __global__ void speaks(float* p) { printf("second %f", sinf(p[0])); }
    __global__ void quiet(float* p) { p[0] += 1; }
    template <int N> __global__ void k(float*) { printf("third %d", N); })"},
                     {"speaks", "quiet", "k<0>"});
  check_against_solo(
      Sandbox(), {.text = "namespace { template <int N> __global__ void k(int* p) { *p = N; } }"},
      instances(2));
}

TEST_CASE("batch against solo: flags that nvcc forwards to ptxas") {
  for (const std::vector<std::string>& flags :
       std::vector<std::vector<std::string>>{{"-fmad=false", "-maxrregcount=32"},
                                             {"--use_fast_math", "-lineinfo", "-Xptxas", "-O1"},
                                             {"--ptxas-options=--register-usage-level=10"},
                                             {"-G"}}) {
    CAPTURE(join(flags, " "));
    check_against_solo(Sandbox(), {.text = kArithmetic, .flags = flags}, instances(2));
  }
}

TEST_CASE("batch against solo: flags from the environment") {
  Sandbox box;
  box.environment["NVCC_APPEND_FLAGS"] = "-fmad=false";
  box.environment["PTXAS_FLAGS"] = "--maxrregcount=32";
  CHECK(check_against_solo(box, {.text = kArithmetic}, instances(2)) == 0);
  CHECK(Runtime(box.options())
            .compile({.text = kArithmetic, .entry = "k<1>"}, "sm_90a")
            .kernels[0]
            .registers == 32);
}

TEST_CASE("batch against solo: other targets, with launch bounds and inline PTX") {
  const Source source{.text = R"(
    struct Map { alignas(64) char bytes[128]; };
    template <int N> __global__ void __launch_bounds__(64 << N, 2) k(const __grid_constant__ Map map, int* p) {
      int lane;
      asm volatile("{\n .reg .pred p; /* } */\nAGAIN: mov.u32 %0, %%laneid; // {\n setp.gt.u32 p, %0, 99; @p bra AGAIN; }" : "=r"(lane));
      switch (p[lane]) {
        case 0: p[1] = map.bytes[lane]; break;
        case 1: p[2] = __shfl_xor_sync(~0u, p[3], N + 1); break;
        case 2: atomicMax(p, lane); break;
        case 3: p[5] = __popc(p[7]); break;
        default: __trap();
      }
    })"};
  for (const char* target : {"sm_80", "sm_100f"})
    CHECK(check_against_solo(Sandbox(), source, instances(2), target) == 0);
}

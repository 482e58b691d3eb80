// Batches of random kernels, held against `nvcc -cubin` on each kernel alone in every code and data
// section. STOKER_BATCH_SEEDS=25 makes it 200 kernels.

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>

#include "base/digest.hpp"
#include "base/elf.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "tests/runtime/backends/cuda/nvcc/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

constexpr int kKernelsPerSeed = 8;

// Reading cuda_runtime.h is nearly all of a small compile, so its include guard is defined.
constexpr const char* kWithoutRuntime = "-D__CUDA_RUNTIME_H__";
constexpr const char* kDeclarations = R"(
#include <device_launch_parameters.h>
extern "C" __device__ __device_builtin__ int printf(const char*, ...);
extern "C" __device__ float __nv_sinf(float);
extern "C" __device__ float __nv_expf(float);
extern "C" __device__ double __nv_pow(double, double);
#define ALIGNED(bytes) __align__(bytes)
#define BY_INSTANCE __align__(16 << N % 3 * 3)
#define SYNC asm volatile("bar.sync 0;" ::: "memory")
)";

// What a source may hold beside its kernels, and a statement that uses it.
struct Feature {
  const char* declaration;
  const char* statement;
};

constexpr std::array<Feature, 18> kFeatures = {{
    {"", "for (int i = 0; i < n; ++i) p[i] = p[i] * p[i + N] + 0.5f * N;"},
    {"", "p[1] = __nv_expf(p[N]) / p[2];"},
    {"", "p[2] = __nv_sinf(p[N]);"},
    {"", "p[3] = __nv_pow(p[N], p[4]);"},
    {"", R"(if (p[4] > N) printf("first %d", n);)"},
    {"", R"(if (p[5] > 0) printf("second"); if (p[6] > 0) printf("third");)"},
    {"", "switch (n) { case 0: p[1] = N; break; case 1: p[2] *= 3; break; case 2: p[n] = p[9]; }"},
    {"", "float local[16 + N]; for (int i = 0; i < 16 + N; ++i) local[i] = p[i]; *p = local[n];"},
    {"", "__shared__ char own[3 + N]; own[threadIdx.x] = n; SYNC; p[7] = own[n];"},
    {"", "extern __shared__ ALIGNED(128) char fixed[]; fixed[n] = 1; SYNC; p[8] = fixed[N];"},
    {"", "extern __shared__ BY_INSTANCE char varied[]; varied[n] = 1; SYNC; p[8] = varied[N];"},
    {"__constant__ float table[5] = {1, 2, 3};", "p[9] = table[n];"},
    {"__device__ int counter = 3;", "p[10] = counter++;"},
    {"template <int N> __constant__ float each[2 + N] = {N};", "p[11] = each<N>[n];"},
    {"__device__ __noinline__ float far(float x, int n) { return x * n + 1; }",
     "p[12] = far(p[1], N);"},
    {"static __device__ float near(float x, int n) { while (n--) x = x * x + 1; return x; }",
     "p[13] = near(p[1], N + 3) + near(p[2], n);"},
    {"__device__ inline float swap(float x) { __shared__ float row[64]; row[threadIdx.x] = x; "
     "SYNC; return row[5]; }",
     "p[14] = swap(p[3]);"},
    {"", "static const int steps[] = {N, 7, 9, 4}; p[15] = steps[n];"},
}};

// A few features a source, so that many kernels stay in their batch, and a few of those a kernel.
std::string random_source(std::mt19937& random) {
  std::vector<Feature> features;
  constexpr std::size_t kCommon = 12;  // The others often take a kernel out of its batch.
  std::sample(kFeatures.begin(), kFeatures.begin() + kCommon, std::back_inserter(features), 6,
              random);
  features.push_back(kFeatures[kCommon + random() % (kFeatures.size() - kCommon)]);
  std::string text = kDeclarations;
  for (const Feature& feature : features) text += fmt::format("{}\n", feature.declaration);
  text += "template <int N> __global__ void k(float* p, int n) {\n  p[threadIdx.x] += N;\n";
  for (int kernel = 0; kernel < kKernelsPerSeed; ++kernel) {
    std::ranges::shuffle(features, random);
    for (std::size_t i = 0, count = 1 + random() % 3; i < count; ++i)
      text += fmt::format("  if constexpr (N == {}) {{ {} }}\n", kernel, features[i].statement);
  }
  return text + "}\n";
}

// The size, alignment and content of each section that the driver loads.
std::map<std::string, std::string> loaded_sections(const std::string& cubin) {
  Elf64_Ehdr header{};
  std::memcpy(&header, cubin.data(), sizeof(header));
  const elf::File file(cubin);
  std::map<std::string, std::string> sections;
  for (std::size_t i = 0; i < file.sections().size(); ++i) {
    const elf::Section& section = file.sections()[i];
    if ((section.flags & SHF_ALLOC) == 0) continue;
    Elf64_Shdr raw{};
    std::memcpy(&raw, cubin.data() + header.e_shoff + i * sizeof(raw), sizeof(raw));
    sections[std::string(section.name)] = fmt::format(
        "{} aligned to {}: {}", section.size, raw.sh_addralign, digest_of(section.bytes).hex());
  }
  return sections;
}

std::string listing_of(const std::map<std::string, std::string>& sections) {
  std::string text;
  for (const auto& [name, summary] : sections) text += fmt::format("{} {}\n", name, summary);
  return text;
}

}  // namespace

TEST_CASE("generated kernels equal nvcc's own in every code and data section") {
  const char* wanted = std::getenv("STOKER_BATCH_SEEDS");
  const auto seeds = static_cast<unsigned>(parse_integer(wanted ? wanted : "").value_or(3));
  const Sandbox box;
  Runtime runtime(box.options());
  std::uint64_t alone = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    std::mt19937 random(seed);
    Source source{.text = random_source(random), .flags = {kWithoutRuntime}};
    CAPTURE(source.text);
    const PrewarmReport report = runtime.prewarm(plan_of(source, instances(kKernelsPerSeed)));
    for (const auto& failure : report.failures) FAIL(failure.message);
    alone += report.alone;

    for (const std::string& entry : instances(kKernelsPerSeed)) {
      CAPTURE(entry);
      box.write("solo.cu",
                fmt::format("{}void* address() {{ return (void*)&{}; }}\n", source.text, entry));
      const ProcessResult solo = run_process({{real_nvcc(box), "-std=c++20", "-O3", "-arch=sm_90a",
                                               kWithoutRuntime, "-cubin", "solo.cu"},
                                              {"PATH=" + box.environment.at("PATH")},
                                              box / "",
                                              std::chrono::seconds(600)},
                                             [] { return false; });
      REQUIRE_MESSAGE(solo.succeeded, solo.output);
      source.entry = entry;
      const auto expected = loaded_sections(read_file(box / "solo.cubin"));
      REQUIRE(expected.size() >= 2);
      CHECK(listing_of(loaded_sections(runtime.compile(source, "sm_90a").bytes)) ==
            listing_of(expected));
    }
  }
  MESSAGE(alone, " of ", seeds * kKernelsPerSeed, " kernels were compiled alone");
  // Both paths have been compared: on average, at least one kernel of each source stayed batched.
  CHECK(alone > 0);
  CHECK(alone <= seeds * (kKernelsPerSeed - 1));
}

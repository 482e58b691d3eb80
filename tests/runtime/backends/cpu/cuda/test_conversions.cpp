#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

#ifdef STOKER_HAS_CUDA_HEADERS

#include <bit>
#include <cmath>
#include <map>
#include <random>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/sources/conversions.cu"  // NOLINT(bugprone-suspicious-include)

namespace stoker::test {
namespace {

// Every half and every bfloat16, and the ties between them with their neighbours on both sides.
// That takes in the numbers and ties of the narrower formats too.
std::vector<double> hard_reals() {
  std::vector<double> reals;
  for (unsigned short bits = 0; bits < 0xffff; ++bits) {
    const auto next = static_cast<unsigned short>(bits + 1);
    const double half = __half2float(__half_raw{bits});
    const double bfloat = __bfloat162float(__nv_bfloat16_raw{bits});
    const double half_tie = bits == 0x7bff ? 65520 : (half + __half2float(__half_raw{next})) / 2;
    const double bfloat_tie = std::bit_cast<float>(bits << 16U | 0x8000U);
    const double nudge = std::ldexp(bits % 2 == 0 ? 1 : -1, bits / 2 % 2 == 0 ? -23 : -50);
    reals.insert(reals.end(),
                 {half, bfloat, half_tie, bfloat_tie, half_tie * (1 + nudge),
                  bfloat_tie * (1 - nudge), half * (1 + 0x1p-50), half * (1 - 0x1p-50)});
  }
  reals.insert(reals.end(), {1e300, -1e300, 1e-300, -1e-300, 5e-324, 1e-45, 3.4e38, 3.5e38});
  return reals;
}

TEST_CASE("the narrow number types convert as NVIDIA's headers do") {
  constexpr std::uint32_t kChunk = 4096;
  const Kernel kernel = cpu().kernel("conversions.cu", "convert_all");
  const std::vector<double> reals = hard_reals();
  std::mt19937_64 random(1);
  std::vector<long long> integers(kChunk);
  std::vector<Results> results(kChunk);
  std::map<int, int> wrong_by_line;

  for (std::size_t first = 0; first < reals.size(); first += kChunk) {
    // The low 16 bits take every value.
    for (std::size_t i = 0; i < kChunk; ++i) {
      const long long high = static_cast<long long>(random()) >> random() % 64;
      integers[i] = (high & ~0xffffLL) | static_cast<long long>((first + i) * 40503 % 65536);
    }
    kernel.launch({.grid = {kChunk}}, results.data(), &reals[first], integers.data());
    for (std::size_t i = 0; i < kChunk; ++i) {
      Results expected;
      convert(expected, reals[first + i], integers[i]);
      for (int k = 0; k < expected.count; ++k) {
        const auto [line, bits] = expected.items[k];
        if (results[i].items[k].bits == bits || wrong_by_line[line]++ > 0) continue;
        FAIL_CHECK("line ", line, ", result ", k, " of ", reals[first + i], " and ", integers[i],
                   " has the bits ", results[i].items[k].bits, ", not ", bits);
      }
    }
  }
  CHECK(reals.size() % kChunk == 0);
  CHECK(wrong_by_line.empty());
}

}  // namespace
}  // namespace stoker::test

#else

TEST_CASE("the narrow number types convert as NVIDIA's headers do") {
  FAIL("CMake found no cuda_fp4.h; set CUDA_HOME to a CUDA toolkit, and run it again");
}

#endif

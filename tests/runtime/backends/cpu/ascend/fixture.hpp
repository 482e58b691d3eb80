#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/stoker.hpp>

#include "tests/support/check.hpp"

namespace stoker::test {

inline constexpr std::string_view k910 = "host-dav-2201";
inline constexpr std::string_view k950 = "host-dav-3510";
inline constexpr std::array kTargets = {k910, k950};

// One for each target, so that each source is compiled once.
Runtime& runtime_for(std::string_view target);
Runtime new_runtime(std::string_view target, TextMap settings = {});

// A file in sources/.
Source source_of(std::string_view file);
// "faults.asc:12", for the line of that file which ends in the comment "<- MARK".
std::string marked_place(std::string_view file, std::string_view mark);
Kernel kernel_of(std::string_view target, std::string_view file, std::string_view name);

// Runs `test` for each target, which failures then name.
template <typename Test>
void on_both(const Test& test) {
  for (const std::string_view target : kTargets) {
    CAPTURE(target);
    test(target);
  }
}

using Numbers = std::vector<double>;

// Multiples of `step` from -`reach` steps to `reach`, the same for the same seed.
Numbers random_numbers(std::size_t count, unsigned seed, int reach = 8, double step = 0.25);

// Between numbers and the bytes of a tensor. Packing rounds to the nearest.
std::string pack(DType dtype, const Numbers& numbers);
Numbers unpack(DType dtype, std::string_view bytes);

// Row-major a[m, k] times b[k, n].
Numbers multiply(const Numbers& a, const Numbers& b, std::size_t k);

// Says where two sequences first differ by more than `relative`, or nothing. NaNs are equal.
std::string difference(const Numbers& actual, const Numbers& expected, double relative = 0);

}  // namespace stoker::test

#define CHECK_NUMBERS(...) CHECK(::stoker::test::difference(__VA_ARGS__) == "")

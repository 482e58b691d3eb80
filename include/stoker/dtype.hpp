#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace stoker {

enum class DType : std::uint8_t {
  f32,
  f16,
  bf16,
  f8e4m3,
  f8e5m2,
  f8e8m0,
  f4e2m1,
  i8,
  u8,
  i32,
  u32,
  i64,
  u64,
  boolean,
};

inline constexpr std::array<std::string_view, 14> kDTypeNames = {
    "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1",
    "i8",  "u8",  "i32",  "u32",    "i64",    "u64",    "bool"};

constexpr std::string_view name_of(DType dtype) { return kDTypeNames[static_cast<int>(dtype)]; }

// f4e2m1 has 4 bits and is stored two to a byte.
constexpr int bits_of(DType dtype) {
  constexpr std::array<int, 14> bits = {32, 16, 16, 8, 8, 8, 4, 8, 8, 32, 32, 64, 64, 8};
  return bits[static_cast<int>(dtype)];
}

// Takes Stoker's names and those of NumPy, PyTorch and C++, in any letter case.
std::optional<DType> parse_dtype(std::string_view spelling);

}  // namespace stoker

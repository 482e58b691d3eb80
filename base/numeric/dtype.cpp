#include <stoker/dtype.hpp>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace stoker {
namespace {

using enum DType;

constexpr std::pair<std::string_view, DType> kOtherSpellings[] = {
    {"float", f32},
    {"float32", f32},
    {"fp32", f32},
    {"single", f32},
    {"half", f16},
    {"float16", f16},
    {"fp16", f16},
    {"__half", f16},
    {"bfloat16", bf16},
    {"bfloat16_t", bf16},
    {"__nv_bfloat16", bf16},
    {"nv_bfloat16", bf16},
    {"e4m3", f8e4m3},
    {"fp8_e4m3", f8e4m3},
    {"fp8e4m3", f8e4m3},
    {"f8_e4m3", f8e4m3},
    {"float8_e4m3", f8e4m3},
    {"float8_e4m3fn", f8e4m3},
    {"__nv_fp8_e4m3", f8e4m3},
    {"e5m2", f8e5m2},
    {"fp8_e5m2", f8e5m2},
    {"fp8e5m2", f8e5m2},
    {"f8_e5m2", f8e5m2},
    {"float8_e5m2", f8e5m2},
    {"__nv_fp8_e5m2", f8e5m2},
    {"e8m0", f8e8m0},
    {"ue8m0", f8e8m0},
    {"fp8_e8m0", f8e8m0},
    {"f8_e8m0", f8e8m0},
    {"float8_e8m0", f8e8m0},
    {"float8_e8m0fnu", f8e8m0},
    {"__nv_fp8_e8m0", f8e8m0},
    {"e2m1", f4e2m1},
    {"fp4", f4e2m1},
    {"fp4_e2m1", f4e2m1},
    {"float4_e2m1", f4e2m1},
    {"float4_e2m1fn", f4e2m1},
    {"float4_e2m1fn_x2", f4e2m1},
    {"__nv_fp4_e2m1", f4e2m1},
    {"int8", i8},
    {"int8_t", i8},
    {"uint8", u8},
    {"uint8_t", u8},
    {"int", i32},
    {"int32", i32},
    {"int32_t", i32},
    {"uint32", u32},
    {"uint32_t", u32},
    {"long", i64},
    {"int64", i64},
    {"int64_t", i64},
    {"uint64", u64},
    {"uint64_t", u64},
    {"boolean", boolean},
    {"bool_", boolean},
};

}  // namespace

std::optional<DType> parse_dtype(std::string_view spelling) {
  // A launch may come here, so nothing is allocated.
  std::array<char, 48> lower{};
  spelling = trim(spelling);
  if (spelling.size() > lower.size()) return std::nullopt;
  std::ranges::transform(spelling, lower.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  });
  std::string_view name(lower.data(), spelling.size());
  for (const std::string_view module :
       {"torch.", "numpy.", "np.", "jnp.", "tl.", "ml_dtypes.", "std::"}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  for (std::size_t i = 0; i < kDTypeNames.size(); ++i) {
    if (name == kDTypeNames[i]) return static_cast<DType>(i);
  }
  for (const auto& [other, dtype] : kOtherSpellings) {
    if (name == other) return dtype;
  }
  return std::nullopt;
}

}  // namespace stoker

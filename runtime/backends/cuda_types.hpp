#pragma once

#include <array>
#include <string_view>

#include <stoker/dtype.hpp>

namespace stoker::backends {

// What {{dtype}} renders as in CUDA C++. The integers are spelled so that they need no header, and
// are the same types as those of <cstdint>.
constexpr std::string_view cuda_type(DType dtype) {
  constexpr std::array<std::string_view, kDTypeNames.size()> types = {
      "float",         "__half",        "__nv_bfloat16", "__nv_fp8_e4m3", "__nv_fp8_e5m2",
      "__nv_fp8_e8m0", "__nv_fp4_e2m1", "signed char",   "unsigned char", "int",
      "unsigned int",  "long",          "unsigned long", "bool"};
  return types[static_cast<int>(dtype)];
}

}  // namespace stoker::backends

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

namespace stoker::core {

// As much of a kernel parameter's type as a launch needs in order to check an argument.
enum class ParameterType : std::uint8_t {
  unknown,  // A struct, an enum, or a name whose meaning only the compiler knows.
  signed_integer,
  unsigned_integer,
  boolean,
  real,  // float or double.
  f16,
  bf16,
  pointer,
  const_pointer,
};

// A binary has only the parameters' sizes, so the types are read from the kernel's C++ symbol. An
// extern "C" kernel's symbol has none, and they are read from its declaration in `source`. The
// result is empty if neither gives them.
std::vector<ParameterType> parameter_types(const KernelInfo& kernel, std::string_view source = {});

detail::NumberMasks number_masks(const KernelInfo& kernel);

}  // namespace stoker::core

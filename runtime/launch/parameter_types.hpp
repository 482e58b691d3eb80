#pragma once

#include <cstdint>
#include <optional>
#include <span>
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

// Its hash is 0 if the binary does not give the sizes.
detail::ParameterList parameter_list(const KernelInfo& kernel,
                                     std::span<const ParameterType> types);

inline bool is_address(ParameterType type) {
  return type == ParameterType::pointer || type == ParameterType::const_pointer;
}
inline bool is_floating(ParameterType type) {
  return type == ParameterType::real || type == ParameterType::f16 || type == ParameterType::bf16;
}

// For a parameter whose type is known, and whose size is 1 to 8 bytes.

// "an i32"
std::string type_text(ParameterType type, std::uint32_t size);
// The parameter's bits for `number`, or std::nullopt if it cannot hold it. A negative integer for
// 64 unsigned bits is taken as those bits.
std::optional<std::uint64_t> number_bits(const Value& number, ParameterType type,
                                         std::uint32_t size);

}  // namespace stoker::core

#include "tools/cli/conversion.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include <stoker/error.hpp>

namespace stoker::cli {
namespace {

constexpr npy::Type kFloat32{'f', 4};

// ml_dtypes saves e5m2, alone among its types, as a float of one byte.
constexpr npy::Type kFloat8{'f', 1};

void check_fits(npy::Type type, DType dtype) {
  const npy::Type saved = saved_type(dtype);
  const npy::Type bits{'u', saved.size};
  if (type == saved || (type == kFloat8 && dtype == DType::f8e5m2)) return;
  if (saved.kind == 'V' && (type == bits || type == kFloat32)) return;
  const std::string remedy =
      saved.kind == 'V'
          ? fmt::format("with ml_dtypes, as float32, or as its bits in {}", bits.name())
          : "as " + saved.name();
  throw InputError(fmt::format("it holds {} data, but the tensor's dtype is {}; save it {}",
                               type.name(), name_of(dtype), remedy));
}

}  // namespace

std::optional<DType> evident_dtype(npy::Type type) {
  if (type == kFloat8) return DType::f8e5m2;
  if (type == saved_type(DType::bf16)) return DType::bf16;
  return parse_dtype(type.name());
}

npy::Type saved_type(DType dtype) {
  const std::size_t size = (bits_of(dtype) + 7) / 8;
  switch (dtype) {
    case DType::f32:
    case DType::f16:
      return {'f', size};
    case DType::i8:
    case DType::i32:
    case DType::i64:
      return {'i', size};
    case DType::u8:
    case DType::u32:
    case DType::u64:
      return {'u', size};
    case DType::boolean:
      return {'b', size};
    default:
      return {'V', size};
  }
}

HostTensor to_tensor(const npy::Array& array, DType dtype) {
  check_fits(array.type, dtype);
  const bool rounds = array.type == kFloat32 && dtype != DType::f32;
  HostTensor tensor(dtype, array.shape);
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    std::uint64_t code = 0;
    std::memcpy(&code, &array.data[i * array.type.size], array.type.size);
    if (rounds) {
      tensor.set_value(i, std::bit_cast<float>(static_cast<std::uint32_t>(code)));
    } else if (dtype == DType::f4e2m1 && code > 0xf) {
      throw InputError(
          fmt::format("it holds the byte {}, which is over 15; save f4e2m1 unpacked, with one "
                      "value in each byte",
                      code));
    } else {
      tensor.set_code(i, code);
    }
  }
  return tensor;
}

npy::Array to_array(const HostTensor& tensor, npy::Type type) {
  if (type == kFloat8) type = saved_type(tensor.dtype());  // numpy.load cannot read "<f1".
  const bool widens = type == kFloat32 && tensor.dtype() != DType::f32;
  npy::Array array{type, tensor.shape(), std::string(tensor.size() * type.size, '\0')};
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    const std::uint64_t code =
        widens ? std::bit_cast<std::uint32_t>(static_cast<float>(tensor.value(i))) : tensor.code(i);
    std::memcpy(&array.data[i * type.size], &code, type.size);
  }
  return array;
}

}  // namespace stoker::cli

#include "runtime/api/python/raw_launch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "templates/expression/scalar.hpp"

namespace stoker::python {
namespace {

using core::ParameterType;

// A number's bytes are the first of its word.
static_assert(std::endian::native == std::endian::little);

std::uint32_t read_size(nb::handle object, std::string_view name) {
  std::uint32_t size = 0;
  if (nb::try_cast(object, size)) return size;
  throw InputError(fmt::format("{} has {}; expected an integer from 0 to 4294967295", name,
                               nb::repr(object).c_str()));
}

Dim3 read_extent(nb::handle object, std::string_view name) {
  if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object))
    return {read_size(object, name)};
  const std::size_t rank = nb::len(object);
  if (rank < 1 || rank > 3) {
    throw InputError(
        fmt::format("{} is {}; expected 1 to 3 sizes", name, nb::repr(object).c_str()));
  }
  const auto axis = [&](std::size_t i) { return i < rank ? read_size(object[i], name) : 1; };
  return {axis(0), axis(1), axis(2)};
}

bool is_address(ParameterType type) {
  return type == ParameterType::pointer || type == ParameterType::const_pointer;
}

bool is_floating(ParameterType type) {
  return type == ParameterType::real || type == ParameterType::f16 || type == ParameterType::bf16;
}

std::string type_text(ParameterType type, std::uint32_t size) {
  using enum ParameterType;
  if (is_address(type)) return "a pointer";
  if (type == boolean) return "a bool";
  if (type == bf16) return "a bf16";
  return fmt::format("{}{}",
                     is_floating(type)        ? "an f"
                     : type == signed_integer ? "an i"
                                              : "a u",
                     8 * size);
}

// These two give std::nullopt for a number that the type cannot hold.

std::optional<std::uint64_t> integer_bits(nb::handle number, ParameterType type,
                                          std::uint32_t size) {
  if (nb::isinstance<nb::float_>(number)) {
    const auto real = nb::cast<double>(number);
    if (is_address(type) || !std::isfinite(real) || std::trunc(real) != real) return std::nullopt;
    return integer_bits(nb::int_(number), type, size);
  }
  const int unused = type == ParameterType::boolean ? 63 : 64 - 8 * static_cast<int>(size);
  if (type == ParameterType::signed_integer) {
    std::int64_t value = 0;
    if (nb::try_cast(number, value) && value << unused >> unused == value) return value;
  } else {
    std::uint64_t value = 0;
    if (nb::try_cast(number, value) && value << unused >> unused == value) return value;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> real_bits(nb::handle number, ParameterType type, std::uint32_t size) {
  double value = 0;
  if (!nb::try_cast(number, value)) return std::nullopt;
  if (size == 8) return std::bit_cast<std::uint64_t>(value);
  return templates::encode_real(value, type == ParameterType::real  ? DType::f32
                                       : type == ParameterType::f16 ? DType::f16
                                                                    : DType::bf16);
}

// `number` is an int or a float. `size` is 0 where the binary does not say.
std::uint64_t convert(nb::handle number, ParameterType type, std::uint32_t size, const Slot& slot) {
  if (size > 8) slot.refuse(fmt::format("is a number; expected a struct of {} bytes", size));
  if (size == 0 || type == ParameterType::unknown) {
    slot.refuse(fmt::format(
        "is a Python number, but its parameter's {} is not known; pass a NumPy or ctypes scalar of "
        "that parameter's type",
        size == 0 ? "size" : "type"));
  }
  const auto bits =
      is_floating(type) ? real_bits(number, type, size) : integer_bits(number, type, size);
  if (bits) return *bits;
  slot.refuse(fmt::format("is {}, which does not fit its parameter, {}", nb::repr(number).c_str(),
                          type_text(type, size)));
}

}  // namespace

RawLaunch::RawLaunch(const KernelInfo& kernel, std::span<const ParameterType> types,
                     const Given& given, HostMemory host_memory)
    : tensors(host_memory) {
  configure(given);
  const auto& expected = kernel.parameter_sizes;
  if (expected && expected->size() != given.positional.size()) {
    throw InputError(fmt::format("{} takes {} arguments, but got {}", kernel.symbol,
                                 expected->size(), given.positional.size()));
  }
  for (std::size_t i = 0; i < given.positional.size(); ++i) {
    const ParameterType type = i < types.size() ? types[i] : ParameterType::unknown;
    add(given.positional[i], type, expected ? (*expected)[i] : 0,
        {.name = position_name(i), .is_out = type == ParameterType::pointer, .is_raw = true});
  }
  config.stream = tensors.stream();
}

void RawLaunch::configure(const Given& given) {
  bool has_grid = false;
  for (std::size_t i = 0; i < given.named.size(); ++i) {
    const std::string_view name = given.name(i);
    PyObject* const value = given.named[i];
    if (name == "grid") {
      config.grid = read_extent(value, name);
      has_grid = true;
    } else if (name == "block") {
      config.block = read_extent(value, name);
    } else if (name == "cluster") {
      config.cluster = read_extent(value, name);
    } else if (name == "shared_bytes") {
      config.shared_bytes = read_size(value, name);
    } else if (!read_option(name, value, config, tensors)) {
      throw InputError(
          fmt::format("launch() has no option '{}'; expected grid, block, cluster, shared_bytes, "
                      "stream, cooperative or dependent",
                      name));
    }
  }
  if (!has_grid) throw InputError("launch() needs grid=");
}

void RawLaunch::add(PyObject* object, ParameterType type, std::uint32_t size, const Slot& slot) {
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object))
    return add_word(convert(object, type, size, slot), size);
  if (const Route route = route_of(object); object == Py_None || route.kind != Route::Kind::none) {
    if (type != ParameterType::unknown && !is_address(type)) {
      slot.refuse(fmt::format("is {}, but its parameter is no pointer; pass a number",
                              object == Py_None ? "None" : "a tensor"));
    }
    const void* const address =
        object == Py_None ? nullptr : tensors.read_address(object, route, slot);
    return add_word(std::bit_cast<std::uintptr_t>(address), sizeof(void*));
  }
  // Where the parameter's type is not known, a NumPy or ctypes scalar's own type is trusted.
  if (PyLong_Check(object) || (type != ParameterType::unknown && size != 0)) {
    const nb::object number = package_attribute("_interop", "number_in")(nb::handle(object));
    if (!number.is_none()) {
      // It could be meant as a value or as bits.
      if (!PyLong_Check(object) && nb::isinstance<nb::float_>(number) != is_floating(type)) {
        slot.refuse(fmt::format("is a {}, but its parameter is {}; pass a Python number, or bytes",
                                type_name_of(object), type_text(type, size)));
      }
      return add_word(convert(number, type, size, slot), size);
    }
  }
  const Bytes bytes = tensors.read_bytes(object, slot);
  pointers.add(bytes.data);
  sizes.add(static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size, UINT32_MAX)));
}

void RawLaunch::add_word(std::uint64_t word, std::uint32_t size) {
  pointers.add(&words_.add(word));
  sizes.add(size);
}

}  // namespace stoker::python

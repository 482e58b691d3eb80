#include "runtime/api/python/raw_launch.hpp"

#include <fmt/core.h>

#include <bit>
#include <optional>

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

// A Value has no room for Python's largest integers, and takes a negative one for any 64 bits.
std::optional<std::uint64_t> bits_of_number(nb::handle number, ParameterType type,
                                            std::uint32_t size) {
  if (nb::isinstance<nb::float_>(number) || is_floating(type)) {
    double real = 0;
    return nb::try_cast(number, real) ? number_bits(real, type, size) : std::nullopt;
  }
  if (type == ParameterType::signed_integer) {
    std::int64_t value = 0;
    return nb::try_cast(number, value) ? number_bits(value, type, size) : std::nullopt;
  }
  std::uint64_t value = 0;
  return nb::try_cast(number, value) ? number_bits(value, type, size) : std::nullopt;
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
  if (const auto bits = bits_of_number(number, type, size)) return *bits;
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
    arguments.add(object == Py_None ? Tensor() : tensors.read_memory(object, route, slot));
    return;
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
  arguments.add(tensors.read_bytes(object, slot));
}

void RawLaunch::add_word(std::uint64_t word, std::uint32_t size) {
  arguments.add(Bytes{&words_.add(word), size});
}

}  // namespace stoker::python

#include "runtime/api/python/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace stoker::python {
namespace {

// A number's bytes are the first of its word.
static_assert(std::endian::native == std::endian::little);

std::string_view text_of(PyObject* string) {
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(string, &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

std::string repr_of(PyObject* object) { return nb::repr(object).c_str(); }

bool is_true(PyObject* object) { return static_cast<bool>(nb::bool_(nb::handle(object))); }

Value read_value(PyObject* object, std::string_view name, TensorReader& keeper) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    // As text, a large number reaches a u64, and any other type refuses it by name.
    return overflow == 0 ? Value(number) : Value(text_of(keeper.keep(nb::str(nb::handle(object)))));
  }
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyUnicode_Check(object)) return text_of(object);
  const nb::object plain = package_attribute("_interop", "plain_value");
  return read_value(keeper.keep(plain(nb::handle(object), text_to_python(name))), name, keeper);
}

// For what is no tensor. All of NumPy's scalars look alike to C, though a record is a struct.
bool is_scalar(PyObject* object) {
  return PyUnicode_Check(object) || (PyNumber_Check(object) != 0 && PyMapping_Check(object) == 0) ||
         nb::cast<bool>(package_attribute("_interop", "is_numpy_number")(nb::handle(object)));
}

// Takes the options that every kind of launch has.
template <typename Options>
bool read_option(std::string_view name, PyObject* value, Options& options, TensorReader& tensors) {
  if (name == "stream") {
    tensors.use_stream(value);
  } else if (name == "cooperative") {
    options.cooperative = is_true(value);
  } else if (name == "dependent") {
    options.dependent = is_true(value);
  } else {
    return false;
  }
  return true;
}

std::uint32_t read_size(PyObject* object, std::string_view name) {
  std::uint32_t size = 0;
  if (nb::try_cast(nb::handle(object), size)) return size;
  throw InputError(
      fmt::format("{} has {}; expected an integer from 0 to 4294967295", name, repr_of(object)));
}

Dim3 read_extent(PyObject* object, std::string_view name) {
  if (!PyTuple_Check(object) && !PyList_Check(object)) return {read_size(object, name)};
  const Py_ssize_t rank = PySequence_Fast_GET_SIZE(object);
  if (rank < 1 || rank > 3)
    throw InputError(fmt::format("{} is {}; expected 1 to 3 sizes", name, repr_of(object)));
  const auto axis = [&](Py_ssize_t i) {
    return i < rank ? read_size(PySequence_Fast_GET_ITEM(object, i), name) : 1;
  };
  return {axis(0), axis(1), axis(2)};
}

// A binary does not say whether a parameter is signed, so both ranges are allowed.
std::uint64_t encode_integer(PyObject* object, std::uint32_t size, const Slot& slot) {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0 &&
      (size == 8 || (number >= -(1LL << (8 * size - 1)) && number < 1LL << 8 * size)))
    return number;
  if (std::uint64_t large = 0; size == 8 && nb::try_cast(nb::handle(object), large)) return large;
  slot.refuse(fmt::format("is {}, which does not fit its {} bytes", repr_of(object), size));
}

std::uint64_t encode_real(double number, std::uint32_t size, const Slot& slot) {
  if (size == 8) return std::bit_cast<std::uint64_t>(number);
  if (size != 4)
    slot.refuse(fmt::format("is a float, but has {} bytes; pass a NumPy scalar of its type", size));
  if (std::isfinite(number) && std::abs(number) > std::numeric_limits<float>::max())
    slot.refuse(fmt::format("is {}, which does not fit f32", number));
  return std::bit_cast<std::uint32_t>(static_cast<float>(number));
}

// The names of a raw launch's arguments: "1", "2" and so on.
std::string_view position_name(std::size_t index) {
  static const auto* const names = [] {
    auto* all = new std::array<std::string, ShortList<int>::kCapacity + 1>;
    for (std::size_t i = 0; i < all->size(); ++i) (*all)[i] = std::to_string(i + 1);
    return all;
  }();
  return (*names)[index];
}

using Named = std::span<const std::pair<const Slot*, PyObject*>>;

// Null if the slot is not given by name.
PyObject* given_for(const Slot& slot, Named named) {
  const auto found = std::ranges::find(named, &slot, &Named::value_type::first);
  return found == named.end() ? nullptr : found->second;
}

// Decides which optional slots the positional arguments skip. Those beyond the required ones go to
// the first tensors with a condition, and only then to workspaces.
class Skipper {
 public:
  Skipper(const Signature& signature, const Given& given, Named named) : named_(named) {
    SlotCounts unnamed = signature.counts();
    if (unnamed.conditional + unnamed.workspaces == 0) return;
    for (const auto& item : named) --unnamed.like(*item.first);
    // Most calls have no argument to spare, whatever their kinds.
    if (std::ssize(given.positional) <= unnamed.required) return;
    const auto is_slot = [](PyObject* object) {
      return route_of(object).kind != Route::Kind::none || !is_scalar(object);
    };
    spare_.conditional = std::ranges::count_if(given.positional, is_slot) - unnamed.required;
    spare_.workspaces = spare_.conditional - unnamed.conditional;
  }

  bool skips(const Slot& slot) {
    return slot.is_optional && (spare_.like(slot) <= 0 || given_for(slot, named_) != nullptr);
  }
  void fill(const Slot& slot) { --spare_.like(slot); }

 private:
  Named named_;
  SlotCounts spare_;
};

}  // namespace

Signature::Signature(TemplateInfo info) : info_(std::move(info)) {
  for (const TemplateInfo::Arg& arg : info_.args) {
    if (arg.kind == ArgumentKind::scalar) continue;
    const bool is_workspace = arg.access == Access::workspace;
    slots_.push_back({.name = arg.name,
                      .is_out = arg.access != Access::in,
                      .is_struct = arg.kind == ArgumentKind::bytes,
                      .is_optional = is_workspace || !arg.condition.empty(),
                      .is_workspace = is_workspace});
    ++counts_.like(slots_.back());
  }
}

Given::Given(PyObject* const* arguments, std::size_t count_and_flag, PyObject* keywords)
    : positional(arguments, PyVectorcall_NARGS(count_and_flag)),
      named(arguments + positional.size()) {
  if (keywords != nullptr)
    names = {PySequence_Fast_ITEMS(keywords), static_cast<std::size_t>(PyTuple_GET_SIZE(keywords))};
}

TemplateCall::TemplateCall(const Signature& signature, const Given& given) {
  std::span<const Slot> open = signature.slots();
  ShortList<std::pair<const Slot*, PyObject*>> named;
  for (std::size_t i = 0; i < given.names.size(); ++i) {
    const std::string_view name = text_of(given.names[i]);
    PyObject* const value = given.named[i];
    if (read_option(name, value, options, tensors)) continue;
    if (name == "on_miss") {
      options.on_miss = read_policy(value);
    } else if (const auto slot = std::ranges::find(open, name, &Slot::name); slot != open.end()) {
      named.add(&*slot, value);
    } else if (value != Py_None) {
      values_.add(name, read_value(value, name, tensors));
    }
  }

  const auto add_named = [&](const Slot& slot) {
    PyObject* const object = given_for(slot, named.items());
    object != nullptr ? add(object, route_of(object), slot) : leave_out(slot);
  };
  Skipper skipper(signature, given, named.items());
  for (PyObject* const object : given.positional) {
    const Route route = route_of(object);
    for (; !open.empty() && skipper.skips(open.front()); open = open.subspan(1)) {
      add_named(open.front());
    }
    if (route.kind == Route::Kind::none && (open.empty() || is_scalar(object))) {
      arguments.add(read_value(object, position_name(arguments.items().size()), tensors));
    } else if (open.empty()) {
      add(object, route, {position_name(arguments.items().size())});  // The template refuses it.
    } else {
      if (given_for(open.front(), named.items())) open.front().refuse("is given twice");
      add(object, route, open.front());
      skipper.fill(open.front());
      open = open.subspan(1);
    }
  }
  // Otherwise the template itself says what is missing, or out of place.
  if (!named.items().empty() || std::ranges::all_of(open, &Slot::is_optional)) {
    std::ranges::for_each(open, add_named);
  }
  options.values = values_.items();
  options.stream = tensors.stream();
}

void TemplateCall::add(PyObject* object, Route route, const Slot& slot) {
  if (slot.is_struct) {
    arguments.add(tensors.read_bytes(object, slot));
  } else if (route.kind != Route::Kind::none) {
    arguments.add(tensors.read(object, route, slot));
    if (first_tensor_ == Py_None) first_tensor_ = object;
    workspaces_ += slot.is_workspace;
  } else if (object == Py_None && slot.is_optional) {
    leave_out(slot);
  } else {
    slot.refuse(fmt::format("is a {}; expected a NumPy array or a tensor with __dlpack__",
                            Py_TYPE(object)->tp_name));
  }
}

void TemplateCall::leave_out(const Slot& slot) {
  if (!slot.is_optional) slot.refuse("is missing");
  if (slot.is_workspace) missing_.add(&slot, arguments.items().size(), workspaces_++);
  arguments.add(Tensor());
}

void TemplateCall::allocate_workspaces(std::span<const std::size_t> sizes) {
  for (const auto& [slot, place, number] : missing_.items()) {
    if (sizes[number] == 0) continue;
    // The library would hand the memory out again in the order of its current stream.
    if (tensors.has_own_stream()) slot->refuse("must be given in a call that names its stream");
    PyObject* const memory = tensors.keep(package_attribute("_interop", "allocate_like")(
        nb::handle(first_tensor_), sizes[number], text_to_python(slot->name)));
    arguments[place] = tensors.read(memory, route_of(memory), *slot);
  }
}

RawLaunch::RawLaunch(const KernelInfo& kernel, const Given& given) {
  configure(given);
  const auto& expected = kernel.parameter_sizes;
  if (expected && expected->size() != given.positional.size()) {
    throw InputError(fmt::format("{} takes {} arguments, but got {}", kernel.symbol,
                                 expected->size(), given.positional.size()));
  }
  for (std::size_t i = 0; i < given.positional.size(); ++i)
    add(given.positional[i], expected ? (*expected)[i] : 0, {position_name(i)});
  config.stream = tensors.stream();
}

void RawLaunch::configure(const Given& given) {
  bool has_grid = false;
  for (std::size_t i = 0; i < given.names.size(); ++i) {
    const std::string_view name = text_of(given.names[i]);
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

// `size` is 0 where the binary does not say.
void RawLaunch::add(PyObject* object, std::uint32_t size, const Slot& slot) {
  if (object == Py_None) return add_word(0, sizeof(void*));
  if (PyLong_Check(object) || PyFloat_CheckExact(object)) {
    if (size == 0)
      slot.refuse("needs a size, which the binary does not give; pass a NumPy or ctypes scalar");
    if (size > 8) slot.refuse(fmt::format("is a number; expected a struct of {} bytes", size));
    return add_word(PyLong_Check(object) ? encode_integer(object, size, slot)
                                         : encode_real(PyFloat_AS_DOUBLE(object), size, slot),
                    size);
  }
  if (const Route route = route_of(object); route.kind != Route::Kind::none) {
    const void* const address = tensors.read_address(object, route, slot);
    return add_word(std::bit_cast<std::uintptr_t>(address), sizeof(void*));
  }
  const Bytes bytes = tensors.read_bytes(object, slot);
  pointers.add(bytes.data);
  sizes.add(static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size, UINT32_MAX)));
}

void RawLaunch::add_word(std::uint64_t word, std::uint32_t size) {
  pointers.add(&words_.add(word));
  sizes.add(size);
}

KeywordValues::KeywordValues(const nb::dict& values) {
  for (const auto& [key, value] : values) {
    const std::string_view name = text_of(key.ptr());
    if (!value.is_none()) values_.add(name, read_value(value.ptr(), name, keeper_));
  }
}

std::optional<OnMiss> read_policy(nb::handle policy) {
  if (policy.is_none()) return std::nullopt;
  const std::string_view name = PyUnicode_Check(policy.ptr()) ? text_of(policy.ptr()) : "";
  if (name == "compile") return OnMiss::compile;
  if (name == "warn") return OnMiss::warn;
  if (name == "error") return OnMiss::error;
  if (name == "fallback") return OnMiss::fallback;
  throw InputError(
      fmt::format("the miss policy is {}; expected 'compile', 'warn', 'error' or 'fallback'",
                  repr_of(policy.ptr())));
}

}  // namespace stoker::python

#include "runtime/api/python/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace stoker::python {
namespace {

std::string_view text_of(PyObject* string) {
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(string, &size);
  if (text == nullptr) throw nb::python_error();
  return {text, static_cast<std::size_t>(size)};
}

std::string repr_of(PyObject* object) { return nb::repr(object).c_str(); }

Value read_value(PyObject* object, std::string_view name, TensorReader& keeper) {
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    // As text, a large number reaches a u64, and any other type refuses it by name.
    return overflow == 0 ? Value(number) : Value(text_of(keeper.keep(nb::str(nb::handle(object)))));
  }
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyUnicode_Check(object)) return text_of(object);
  const nb::object plain = package_attribute("_interop", "plain_value");
  return read_value(keeper.keep(plain(nb::handle(object), text_to_python(name))), name, keeper);
}

// `object` is no tensor. C cannot tell a NumPy number from a NumPy record, which is a struct.
bool is_scalar(PyObject* object) {
  return PyUnicode_Check(object) || (PyNumber_Check(object) != 0 && PyMapping_Check(object) == 0) ||
         nb::cast<bool>(package_attribute("_interop", "is_numpy_number")(nb::handle(object)));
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
    : positional(arguments, count_and_flag & ~PY_VECTORCALL_ARGUMENTS_OFFSET),
      named(arguments + positional.size(), keywords != nullptr ? PyTuple_Size(keywords) : 0),
      names(keywords) {}

std::string_view Given::name(std::size_t index) const {
  return text_of(PyTuple_GetItem(names, static_cast<Py_ssize_t>(index)));
}

std::string_view position_name(std::size_t index) {
  static const auto* const names = [] {
    auto* all = new std::array<std::string, ShortList<int>::kCapacity + 1>;
    for (std::size_t i = 0; i < all->size(); ++i) (*all)[i] = std::to_string(i + 1);
    return all;
  }();
  return (*names)[index];
}

TemplateCall::TemplateCall(const Signature& signature, const Given& given, HostMemory host_memory)
    : tensors(host_memory) {
  std::span<const Slot> open = signature.slots();
  ShortList<std::pair<const Slot*, PyObject*>> named;
  for (std::size_t i = 0; i < given.named.size(); ++i) {
    const std::string_view name = given.name(i);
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
                            type_name_of(object)));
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

#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>
#include <stoker/template_info.hpp>

#include "runtime/api/python/tensors.hpp"

namespace stoker::python {

struct SlotCounts {
  std::ptrdiff_t required = 0;
  std::ptrdiff_t conditional = 0;
  std::ptrdiff_t workspaces = 0;

  std::ptrdiff_t& like(const Slot& slot) {
    return slot.is_workspace ? workspaces : slot.is_optional ? conditional : required;
  }
};

// A template's tensors and structs, in order.
class Signature {
 public:
  explicit Signature(TemplateInfo info);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;

  const TemplateInfo& info() const { return info_; }
  std::span<const Slot> slots() const { return slots_; }
  const SlotCounts& counts() const { return counts_; }

 private:
  TemplateInfo info_;
  std::vector<Slot> slots_;
  SlotCounts counts_;
};

// The arguments of a vectorcall.
struct Given {
  std::span<PyObject* const> positional;
  std::span<PyObject* const> named;
  PyObject* names;  // A tuple, or null.

  Given(PyObject* const* arguments, std::size_t count_and_flag, PyObject* keywords);
  std::string_view name(std::size_t index) const;
};

// The names of positional arguments in messages: "1", "2" and so on.
std::string_view position_name(std::size_t index);

// Takes the options that every kind of launch has.
template <typename Options>
bool read_option(std::string_view name, nb::handle value, Options& options, TensorReader& tensors) {
  if (name == "stream") {
    tensors.use_stream(value);
  } else if (name == "cooperative") {
    options.cooperative = static_cast<bool>(nb::bool_(value));
  } else if (name == "dependent") {
    options.dependent = static_cast<bool>(nb::bool_(value));
  } else {
    return false;
  }
  return true;
}

// A call of a template. It borrows from the signature and from what was given.
class TemplateCall {
 public:
  TemplateCall(const Signature& signature, const Given& given, HostMemory host_memory);

  bool lacks_workspace() const { return !missing_.items().empty(); }
  // Has the library of the call's first tensor allocate those that the call left out.
  void allocate_workspaces(std::span<const std::size_t> sizes);

  TensorReader tensors;
  ShortList<Argument> arguments;
  CallOptions options;

 private:
  struct MissingWorkspace {
    const Slot* slot;
    std::size_t place;   // Among the arguments,
    std::size_t number;  // and among the workspaces.
  };

  void add(PyObject* object, Route route, const Slot& slot);
  void leave_out(const Slot& slot);

  ShortList<NamedValue> values_;
  ShortList<MissingWorkspace> missing_;
  std::size_t workspaces_ = 0;
  PyObject* first_tensor_ = Py_None;
};

// Params, dims and scalars from a dict, which must outlive this.
class KeywordValues {
 public:
  explicit KeywordValues(const nb::dict& values);
  Values get() const { return values_.items(); }

 private:
  TensorReader keeper_{HostMemory::any};
  ShortList<NamedValue> values_;
};

// Unset for None.
std::optional<OnMiss> read_policy(nb::handle policy);

}  // namespace stoker::python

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

// A list on the stack whose unused places cost nothing.
template <typename T>
class ShortList {
 public:
  static constexpr std::size_t kCapacity = 128;

  ShortList() {}  // NOLINT(modernize-use-equals-default): that would be deleted.

  template <typename... Args>
  T& add(Args&&... args) {
    if (size_ == kCapacity) throw InputError("a call takes at most 128 arguments");
    return *new (&items_[size_++]) T{std::forward<Args>(args)...};
  }
  std::span<const T> items() const { return {items_, size_}; }
  T& operator[](std::size_t index) { return items_[index]; }

 private:
  static_assert(std::is_trivially_destructible_v<T>);

  std::size_t size_ = 0;
  union {
    T items_[kCapacity];
  };
};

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
  std::span<PyObject* const> names;
  PyObject* const* named;

  Given(PyObject* const* arguments, std::size_t count_and_flag, PyObject* keywords);
};

// A call of a template. It borrows from the signature and from what was given.
class TemplateCall {
 public:
  TemplateCall(const Signature& signature, const Given& given);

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

// A launch with the kernel's own parameters. It borrows from what was given.
class RawLaunch {
 public:
  RawLaunch(const KernelInfo& kernel, const Given& given);

  TensorReader tensors;
  LaunchConfig config;
  ShortList<const void*> pointers;
  ShortList<std::uint32_t> sizes;

 private:
  void configure(const Given& given);
  void add(PyObject* object, std::uint32_t size, const Slot& slot);
  void add_word(std::uint64_t word, std::uint32_t size);

  ShortList<std::uint64_t> words_;
};

// Params, dims and scalars from a dict, which must outlive this.
class KeywordValues {
 public:
  explicit KeywordValues(const nb::dict& values);
  Values get() const { return values_.items(); }

 private:
  TensorReader keeper_;
  ShortList<NamedValue> values_;
};

// Unset for None.
std::optional<OnMiss> read_policy(nb::handle policy);

}  // namespace stoker::python

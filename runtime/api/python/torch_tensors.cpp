#include "runtime/api/python/torch_tensors.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

namespace stoker::python::torch {
namespace {

// Looked up at the first PyTorch tensor, and never destroyed, since it holds Python objects.
struct Library {
  static Library& get() {
    // Not a static with an initializer: its lock could deadlock with the GIL.
    static Library* library = nullptr;
    if (library == nullptr) [[unlikely]]
      library = new Library;
    return *library;
  }

  std::pair<std::size_t, std::size_t> offsets = nb::cast<std::pair<std::size_t, std::size_t>>(
      package_attribute("_torch", "dispatch_key_offsets")());
  // Those of _torch.autograd_offsets(), or zeros.
  std::array<std::size_t, 3> autograd =
      offsets.first == 0
          ? std::array<std::size_t, 3>{}
          : nb::cast<std::array<std::size_t, 3>>(package_attribute("_torch", "autograd_offsets")());
  nb::object increment_version = package_attribute("_torch", "increment_version");
  nb::object is_grad_enabled = package_attribute("_torch", "is_grad_enabled");
  nb::str requires_grad{"requires_grad"};
  nb::str storage_offset{"storage_offset"};
  std::vector<std::pair<std::uint64_t, Traits>> traits;  // By dispatch key set.
};

template <typename T>
T field_at(const void* object, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof(T));
  return value;
}

// A pointer in the tensor's TensorImpl.
char* impl_field(PyObject* tensor, std::size_t offset) {
  return field_at<char*>(field_at<const void*>(tensor, Library::get().offsets.first), offset);
}

[[gnu::noinline]] Traits ask_traits(PyObject* tensor) {
  const auto [is_lazy, is_inference] =
      nb::cast<std::pair<bool, bool>>(package_attribute("_torch", "traits")(nb::handle(tensor)));
  return {is_lazy, is_inference};
}

}  // namespace

// Asking PyTorch takes longer than the rest of a warm call, and lets go of the GIL. The answers
// follow from the tensor's set of dispatch keys, so it is asked once for each set.
Traits traits_of(PyObject* tensor) {
  Library& library = Library::get();
  const auto [to_impl, to_keys] = library.offsets;
  if (to_impl == 0) return ask_traits(tensor);
  const auto keys = field_at<std::uint64_t>(field_at<const void*>(tensor, to_impl), to_keys);
  for (const auto& [known, traits] : library.traits) {
    if (known == keys) return traits;
  }
  const Traits traits = ask_traits(tensor);
  return library.traits.emplace_back(keys, traits).second;
}

bool lacks_storage(PyObject* tensor, const void* address, std::uint32_t element_bytes) {
  // No offset reaches a TiB, and most real addresses are above that.
  const auto number = std::bit_cast<std::uintptr_t>(address);
  if (number >> 40 != 0) return false;
  const nb::object offset = nb::handle(tensor).attr(Library::get().storage_offset)();
  return nb::cast<std::uintptr_t>(offset) * element_bytes == number;
}

bool is_in_graph(PyObject* tensor) {
  const Library& library = Library::get();
  // Most tensors have no autograd record at all.
  if (const std::size_t to_record = library.autograd[0];
      to_record != 0 && impl_field(tensor, to_record) == nullptr)
    return false;
  return nb::getattr(tensor, library.requires_grad).ptr() == Py_True &&
         library.is_grad_enabled().ptr() == Py_True;
}

// PyTorch's own function only adds 1 to the counter, but calling it takes as long as the rest of a
// warm call.
void mark_written(PyObject* tensor) {
  const Library& library = Library::get();
  const auto [to_record, to_counter, to_version] = library.autograd;
  if (to_counter == 0) {
    library.increment_version(nb::make_tuple(nb::handle(tensor)));
  } else if (char* const counter = impl_field(tensor, to_counter)) {
    ++std::atomic_ref(*reinterpret_cast<std::uint32_t*>(counter + to_version));
  }
}

bool is_pinned(PyObject* tensor) { return nb::cast<bool>(nb::handle(tensor).attr("is_pinned")()); }

}  // namespace stoker::python::torch

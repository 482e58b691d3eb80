#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/argument.hpp>

#include "runtime/api/python/foreign_abi.hpp"
#include "runtime/api/python/interpreter.hpp"
#include "runtime/api/python/short_list.hpp"
#include "runtime/api/python/torch_tensors.hpp"

namespace stoker::python {

// One of a template's tensors or structs, or an argument of a raw launch.
struct Slot {
  std::string_view name;
  bool is_out = false;
  bool is_struct = false;
  bool is_optional = false;  // A workspace is too, since one can be allocated.
  bool is_workspace = false;
  bool is_raw = false;  // Then `is_out` only says that the parameter points to non-const.

  // Throws InputError.
  [[noreturn]] void refuse(std::string_view problem) const;
};

// The cheapest way to the memory of a Python type's objects.
struct Route {
  enum class Kind : std::uint8_t { none, numpy, exchange, capsule };

  Kind kind = Kind::none;
  bool is_torch = false;
  bool is_immutable = false;
  const dlpack::Exchange* exchange = nullptr;
};

// Kind::none if `object` is no tensor.
Route route_of(PyObject* object);

// The host memory that a call's device can reach.
enum class HostMemory : std::uint8_t { any, pinned };

// Reads the tensors of one call without copying them, and finds out where the call has to run.
// Needs the GIL throughout.
class TensorReader {
 public:
  explicit TensorReader(HostMemory host_memory);

  // Overrides the tensors' current stream. Call it before reading.
  void use_stream(nb::handle stream);

  Tensor read(PyObject* object, Route route, const Slot& slot);
  // For a raw launch, which takes any dtype and rank: the tensor's memory as bytes.
  Tensor read_memory(PyObject* object, Route route, const Slot& slot);
  Bytes read_bytes(PyObject* object, const Slot& slot);

  // Tells autograd that the outputs change. Call it once the launch has been accepted.
  void mark_written() const {
    for (PyObject* const tensor : written_.items()) torch::mark_written(tensor);
  }

  // Keeps `object` alive as long as this reader.
  PyObject* keep(nb::object object) { return kept_.emplace_back(std::move(object)).ptr(); }

  // Of the tensors in a device's memory; -1 without any.
  int ordinal() const { return ordinal_; }
  // The name of the first tensor in a device's memory, and of the first in host memory that the
  // device cannot reach. May be empty.
  std::string_view on_device() const { return on_device_; }
  std::string_view on_host() const { return on_host_; }
  bool has_own_stream() const { return has_own_stream_; }
  void* stream() const { return stream_ ? *stream_ : stream_without_device(); }

 private:
  const numpy::Array& view_array(PyObject* object, const Slot& slot);
  dlpack::Tensor view(PyObject* object, Route route, const Slot& slot);
  dlpack::Tensor export_owned(PyObject* object, Route route, const Slot& slot);
  void check_torch(PyObject* object, const dlpack::Tensor& tensor, const Slot& slot);
  void* stream_without_device() const;
  void place(const dlpack::Tensor& tensor, PyObject* object, Route route, const Slot& slot);

  HostMemory host_memory_;
  bool has_pinned_torch_ = false;
  int ordinal_ = -1;
  std::string_view on_device_;
  std::string_view on_host_;
  std::optional<void*> stream_;
  bool has_own_stream_ = false;
  std::vector<nb::object> kept_;
  ShortList<PyObject*> written_;
};

// A stream's handle, from an integer or a framework's stream object.
void* stream_handle(nb::handle stream);

}  // namespace stoker::python

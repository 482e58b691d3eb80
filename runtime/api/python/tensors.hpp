#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/argument.hpp>

#include "runtime/api/python/foreign_abi.hpp"
#include "runtime/api/python/interpreter.hpp"

namespace stoker::python {

// One of a template's tensors or structs, or an argument of a raw launch.
struct Slot {
  std::string_view name;
  bool is_out = false;
  bool is_struct = false;
  bool is_optional = false;  // A workspace is too, since one can be allocated.
  bool is_workspace = false;

  // Throws InputError.
  [[noreturn]] void refuse(std::string_view problem) const;
};

// The cheapest way to the memory of a Python type's objects.
struct Route {
  enum class Kind : std::uint8_t { none, numpy, exchange, capsule };

  Kind kind = Kind::none;
  bool is_torch = false;
  const dlpack::Exchange* exchange = nullptr;
};

// Kind::none if `object` is no tensor.
Route route_of(PyObject* object);

// Reads the tensors of one call without copying them, and finds out where the call has to run.
// Needs the GIL throughout.
class TensorReader {
 public:
  TensorReader();

  // Overrides the tensors' current stream. Call it before reading.
  void use_stream(nb::handle stream);

  Tensor read(PyObject* object, Route route, const Slot& slot);
  // For a raw launch, which takes any dtype and rank.
  const void* read_address(PyObject* object, Route route, const Slot& slot);
  Bytes read_bytes(PyObject* object, const Slot& slot);

  // Keeps `object` alive as long as this reader.
  PyObject* keep(nb::object object) { return kept_.emplace_back(std::move(object)).ptr(); }

  // Of the tensors in a device's memory; -1 without any.
  int ordinal() const { return ordinal_; }
  // The name of the first tensor in a device's memory, and in pageable host memory. May be empty.
  std::string_view on_device() const { return on_device_; }
  std::string_view on_host() const { return on_host_; }
  bool has_own_stream() const { return has_own_stream_; }
  void* stream() const { return stream_.value_or(nullptr); }

 private:
  const numpy::Array& view_array(PyObject* object, const Slot& slot);
  dlpack::Tensor view(PyObject* object, Route route, const Slot& slot);
  dlpack::Tensor export_owned(PyObject* object, Route route, const Slot& slot);
  void place(const dlpack::Tensor& tensor, PyObject* object, Route route, const Slot& slot);

  int ordinal_ = -1;
  std::string_view on_device_;
  std::string_view on_host_;
  std::optional<void*> stream_;
  bool has_own_stream_ = false;
  std::vector<nb::object> kept_;
};

// A stream's handle, from an integer or a framework's stream object.
void* stream_handle(nb::handle stream);

}  // namespace stoker::python

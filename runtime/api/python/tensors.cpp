#include "runtime/api/python/tensors.hpp"

#include <fmt/core.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <span>

namespace stoker::python {
namespace {

// The latest answers about a few Python objects, by identity. It keeps them alive, so that no
// address is reused, and the GIL guards it.
template <typename Answer>
class Memo {
 public:
  Answer get(PyObject* key, Answer (*find)(nb::handle)) {
    for (const auto& [known, answer] : entries_) {
      if (known == key) return answer;
    }
    return learn(key, find(key));
  }

 private:
  [[gnu::noinline]] Answer learn(PyObject* key, Answer answer) {
    auto& entry = entries_[next_++ % entries_.size()];
    Py_XDECREF(std::exchange(entry, {Py_NewRef(key), answer}).first);
    return answer;
  }

  std::array<std::pair<PyObject*, Answer>, 32> entries_{};
  std::size_t next_ = 0;
};

using Sizes = std::array<std::int64_t, Tensor::kMaxRank>;

Memo<Route> routes;
Memo<std::optional<DType>> array_dtypes;

bool derives_from(nb::handle type, const char* module, const char* name) {
  return nb::cast<bool>(package_attribute("_interop", "derives_from")(type, module, name));
}

Route find_route(nb::handle type) {
  if (derives_from(type, "numpy", "ndarray")) return {Route::Kind::numpy};
  const bool is_torch = derives_from(type, "torch", "Tensor");
  const bool is_immutable = nb::cast<bool>(package_attribute("_interop", "is_immutable")(type));
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    const auto* exchange = static_cast<const dlpack::Exchange*>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    for (; exchange != nullptr; exchange = exchange->older) {
      if (exchange->major == dlpack::kMajorVersion)
        return {Route::Kind::exchange, is_torch, is_immutable, exchange};
    }
  }
  return {nb::hasattr(type, "__dlpack__") ? Route::Kind::capsule : Route::Kind::none, is_torch,
          is_immutable};
}

std::optional<DType> find_array_dtype(nb::handle dtype) {
  const auto name = nb::cast<std::string>(nb::str(dtype));
  // ml_dtypes' float8_e4m3 has infinities, unlike the devices', and its float4 fills a byte.
  if (name == "float8_e4m3" || name == "float4_e2m1fn") return std::nullopt;
  return parse_dtype(name);
}

constexpr std::uint32_t spell(std::uint32_t code, std::uint32_t bits, std::uint32_t lanes = 1) {
  return code | bits << 8 | lanes << 16;
}

std::optional<DType> dtype_of(const dlpack::Tensor& tensor) {
  using namespace dlpack;
  switch (spell(tensor.code, tensor.bits, tensor.lanes)) {
    case spell(kFloat, 32):
      return DType::f32;
    case spell(kFloat, 16):
      return DType::f16;
    case spell(kBfloat, 16):
      return DType::bf16;
    case spell(kFloat8E4m3, 8):
      return DType::f8e4m3;
    case spell(kFloat8E5m2, 8):
      return DType::f8e5m2;
    case spell(kFloat8E8m0, 8):
      return DType::f8e8m0;
    case spell(kFloat4E2m1, 4):
    case spell(kFloat4E2m1, 4, 2):
      return DType::f4e2m1;
    case spell(kInt, 8):
      return DType::i8;
    case spell(kUnsigned, 8):
      return DType::u8;
    case spell(kInt, 32):
      return DType::i32;
    case spell(kUnsigned, 32):
      return DType::u32;
    case spell(kInt, 64):
      return DType::i64;
    case spell(kUnsigned, 64):
      return DType::u64;
    case spell(kBool, 8):
      return DType::boolean;
    default:
      return std::nullopt;
  }
}

[[noreturn, gnu::cold]] void refuse_dtype(PyObject* object, const Slot& slot) {
  std::string known;
  for (const std::string_view name : kDTypeNames) known += fmt::format(" {}", name);
  const nb::str dtype(nb::getattr(object, "dtype", nb::str("(unnamed)")));
  slot.refuse(fmt::format("has dtype {}, which is none of Stoker's:{}", dtype.c_str(), known));
}

[[noreturn, gnu::cold]] void refuse_strides(const Slot& slot, int rank, const std::int64_t* shape,
                                            const std::int64_t* strides, std::string_view unit) {
  const auto text = [&](const std::int64_t* sizes) {
    std::string list;
    for (int i = 0; i < rank; ++i) list += fmt::format("{}{}", i == 0 ? "" : ", ", sizes[i]);
    return list;
  };
  slot.refuse(
      fmt::format("is not contiguous: it has shape [{}] and strides [{}] in {}; expected a dense, "
                  "row-major tensor",
                  text(shape), text(strides), unit));
}

[[noreturn, gnu::cold]] void refuse_export(const Slot& slot, const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw nb::python_error(error);
  const std::string_view what = "cannot be shared through DLPack";
  const std::string cause = nb::str(error.value()).c_str();
  // PyTorch adds its C++ stack after the first line.
  slot.refuse(fmt::format("{}: {}", what, cause.substr(0, cause.find('\n'))));
}

[[noreturn, gnu::cold]] void refuse_read_only(const Slot& slot) {
  slot.refuse(slot.is_raw ? "is read-only, but its parameter points to memory that is not const"
                          : "is an output, but is read-only");
}

constexpr std::string_view kNoMemory = "has no memory";
constexpr std::string_view kMisaligned = "is not aligned to the size of its elements";

void require_dense(const dlpack::Tensor& tensor, const Slot& slot) {
  std::int64_t count = 1;
  bool is_dense = true;
  for (int i = tensor.rank - 1; i >= 0; --i) {
    if (tensor.strides != nullptr && tensor.strides[i] != count && tensor.shape[i] != 1)
      is_dense = false;
    count *= tensor.shape[i];
  }
  if (count != 0 && !is_dense)
    refuse_strides(slot, tensor.rank, tensor.shape, tensor.strides, "elements");
}

// Returns whether the tensor has any elements.
bool check_memory(const dlpack::Tensor& tensor, const Slot& slot) {
  if (std::count(tensor.shape, tensor.shape + tensor.rank, 0) != 0) return false;
  if (tensor.data == nullptr) slot.refuse(kNoMemory);
  const std::uintptr_t alignment = tensor.bits / (tensor.code == dlpack::kComplex ? 16 : 8);
  if (alignment > 1 && (std::bit_cast<std::uintptr_t>(tensor.data) & (alignment - 1)) != 0)
    slot.refuse(kMisaligned);
  return true;
}

std::span<const std::int64_t> shape_of(int rank, const std::int64_t* shape, const Slot& slot) {
  if (static_cast<std::size_t>(rank) > Tensor::kMaxRank)
    slot.refuse(fmt::format("has {} dimensions; expected at most {}", rank, Tensor::kMaxRank));
  return {shape, static_cast<std::size_t>(rank)};
}

// PyTorch counts pairs of f4, and a template counts numbers.
Tensor unpacked(const dlpack::Tensor& tensor, DType dtype, const Slot& slot) {
  const std::size_t rank = tensor.rank;
  Sizes shape{};
  std::copy_n(tensor.shape, rank, shape.begin());
  shape[rank - 1] *= tensor.lanes;
  if (tensor.strides == nullptr) return {tensor.data, dtype, std::span(shape).first(rank)};
  if (tensor.strides[rank - 1] != 1 && tensor.shape[rank - 1] > 1) require_dense(tensor, slot);
  Sizes strides{};
  for (std::size_t i = 0; i < rank; ++i)
    strides[i] = i + 1 < rank ? tensor.strides[i] * tensor.lanes : 1;
  return {tensor.data, dtype, std::span(shape).first(rank), std::span(strides).first(rank)};
}

void release_managed(void* pointer) noexcept {
  auto* managed = static_cast<dlpack::ManagedTensor*>(pointer);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

dlpack::Tensor unwrap(const dlpack::ManagedTensor& managed, const Slot& slot) {
  using Managed = dlpack::ManagedTensor;
  if (managed.major != dlpack::kMajorVersion)
    slot.refuse(fmt::format("comes in DLPack {}; expected version 1", managed.major));
  if (slot.is_out && (managed.flags & Managed::kReadOnly) != 0) refuse_read_only(slot);
  if ((managed.flags & Managed::kCopied) != 0) slot.refuse("was copied by its library");
  if ((managed.flags & Managed::kPadded) != 0) slot.refuse("is padded; expected two f4 to a byte");
  return managed.tensor;
}

}  // namespace

void Slot::refuse(std::string_view problem) const {
  throw InputError(fmt::format("argument '{}' {}", name, problem));
}

Route route_of(PyObject* object) {
  return routes.get(reinterpret_cast<PyObject*>(Py_TYPE(object)), find_route);
}

void* stream_handle(nb::handle stream) {
  const nb::object number = PyLong_CheckExact(stream.ptr())
                                ? nb::borrow(stream)
                                : package_attribute("_interop", "stream_handle")(stream);
  void* const handle = PyLong_AsVoidPtr(number.ptr());
  if (handle == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return handle;
}

TensorReader::TensorReader(HostMemory host_memory) : host_memory_(host_memory) {}

void TensorReader::use_stream(nb::handle stream) {
  has_own_stream_ = !stream.is_none();
  if (has_own_stream_) stream_ = stream_handle(stream);
}

Tensor TensorReader::read(PyObject* object, Route route, const Slot& slot) {
  if (route.kind == Route::Kind::numpy) {
    const numpy::Array& array = view_array(object, slot);
    const std::optional<DType> dtype = array_dtypes.get(array.dtype, find_array_dtype);
    if (!dtype) refuse_dtype(object, slot);
    const std::span<const std::int64_t> shape = shape_of(array.rank, array.shape, slot);
    if ((array.flags & numpy::Array::kContiguous) != 0) return {array.data, *dtype, shape};
    // The array is aligned, so its strides are whole elements.
    Sizes strides{};
    for (int i = 0; i < array.rank; ++i) strides[i] = array.strides[i] / (bits_of(*dtype) / 8);
    return {array.data, *dtype, shape, std::span(strides).first(shape.size())};
  }
  const dlpack::Tensor tensor = view(object, route, slot);
  const std::optional<DType> dtype = dtype_of(tensor);
  if (!dtype) refuse_dtype(object, slot);
  const std::span<const std::int64_t> shape = shape_of(tensor.rank, tensor.shape, slot);
  if (tensor.lanes != 1 && !shape.empty()) return unpacked(tensor, *dtype, slot);
  if (tensor.strides == nullptr) return {tensor.data, *dtype, shape};
  return {tensor.data, *dtype, shape, std::span(tensor.strides, shape.size())};
}

// A raw launch passes no strides.
Tensor TensorReader::read_memory(PyObject* object, Route route, const Slot& slot) {
  if (route.kind == Route::Kind::numpy) {
    const numpy::Array& array = view_array(object, slot);
    if ((array.flags & numpy::Array::kContiguous) == 0)
      refuse_strides(slot, array.rank, array.shape, array.strides, "bytes");
    const auto bytes = nb::cast<std::int64_t>(nb::handle(object).attr("nbytes"));
    return {array.data, DType::u8, {bytes}};
  }
  const dlpack::Tensor tensor = view(object, route, slot);
  require_dense(tensor, slot);
  const std::int64_t bits =
      std::reduce(tensor.shape, tensor.shape + tensor.rank,
                  std::int64_t{tensor.bits} * tensor.lanes, std::multiplies());
  return {tensor.data, DType::u8, {(bits + 7) / 8}};
}

Bytes TensorReader::read_bytes(PyObject* object, const Slot& slot) {
  if (PyObject_CheckBuffer(object) == 0) {
    slot.refuse(
        fmt::format("is a {}; expected bytes, or a ctypes or NumPy value", type_name_of(object)));
  }
  PyObject* const memory = PyMemoryView_FromObject(object);
  if (memory == nullptr) throw nb::python_error();
  Py_buffer buffer;
  if (PyObject_GetBuffer(keep(nb::steal(memory)), &buffer, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    slot.refuse("is not contiguous");
  }
  const Bytes bytes{buffer.buf, static_cast<std::size_t>(buffer.len)};
  PyBuffer_Release(&buffer);  // The memoryview keeps the bytes in place.
  return bytes;
}

const numpy::Array& TensorReader::view_array(PyObject* object, const Slot& slot) {
  const auto& array = *reinterpret_cast<const numpy::Array*>(object);
  if ((array.flags & numpy::Array::kAligned) == 0) slot.refuse(kMisaligned);
  if (slot.is_out && (array.flags & numpy::Array::kWriteable) == 0) refuse_read_only(slot);
  if (host_memory_ == HostMemory::pinned && on_host_.empty()) on_host_ = slot.name;
  return array;
}

dlpack::Tensor TensorReader::view(PyObject* object, Route route, const Slot& slot) {
  if (slot.is_out && route.is_immutable) refuse_read_only(slot);
  dlpack::Tensor tensor;
  // A borrowed view does not say whether it is read-only, which PyTorch's never are.
  if (route.exchange != nullptr && route.exchange->export_borrowed != nullptr &&
      (route.is_torch || !slot.is_out)) {
    if (route.exchange->export_borrowed(object, &tensor) != 0)
      refuse_export(slot, nb::python_error());
  } else {
    tensor = export_owned(object, route, slot);
  }
  tensor.data =
      std::bit_cast<void*>(std::bit_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset);
  place(tensor, object, route, slot);
  if (check_memory(tensor, slot) && route.is_torch) check_torch(object, tensor, slot);
  return tensor;
}

void TensorReader::check_torch(PyObject* object, const dlpack::Tensor& tensor, const Slot& slot) {
  if (torch::lacks_storage(object, tensor.data, tensor.bits * tensor.lanes / 8))
    slot.refuse(kNoMemory);
  const torch::Traits traits = torch::traits_of(object);
  if (traits.is_lazy) {
    slot.refuse(
        "is a negated or conjugated view, whose memory holds other values; pass "
        "tensor.resolve_neg().resolve_conj()");
  }
  if (!slot.is_out || traits.is_inference) return;
  // A pointer to non-const is often only read, and then may well be a model's weight.
  if (!slot.is_raw && torch::is_in_graph(object)) {
    slot.refuse(
        "is an output, but requires grad, and a kernel has no gradient; call under torch.no_grad() "
        "or in a torch.autograd.Function");
  }
  written_.add(object);
}

void* TensorReader::stream_without_device() const {
  if (!has_pinned_torch_) return nullptr;
  return stream_handle(package_attribute("_torch", "current_stream")());
}

dlpack::Tensor TensorReader::export_owned(PyObject* object, Route route, const Slot& slot) {
  if (route.exchange != nullptr) {
    dlpack::ManagedTensor* managed = nullptr;
    if (route.exchange->export_managed(object, &managed) != 0)
      refuse_export(slot, nb::python_error());
    keep(nb::capsule(managed, release_managed));
    return unwrap(*managed, slot);
  }
  PyObject* capsule = nullptr;
  try {
    const nb::object stream =
        stream_ ? nb::object(nb::int_(std::bit_cast<std::uintptr_t>(*stream_))) : nb::none();
    // The capsule is left unconsumed, so it releases the tensor itself.
    capsule = keep(package_attribute("_interop", "export")(nb::handle(object), stream));
  } catch (const nb::python_error& error) {
    refuse_export(slot, error);
  }
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    // Before DLPack 1.0, a capsule had no flag for this.
    if (slot.is_out && !route.is_torch &&
        nb::cast<bool>(package_attribute("_interop", "is_read_only")(nb::handle(object)))) {
      refuse_read_only(slot);
    }
    return *static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  }
  void* const managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
  if (managed == nullptr) refuse_export(slot, nb::python_error());
  return unwrap(*static_cast<dlpack::ManagedTensor*>(managed), slot);
}

void TensorReader::place(const dlpack::Tensor& tensor, PyObject* object, Route route,
                         const Slot& slot) {
  using namespace dlpack;
  const std::int32_t type = tensor.device_type;
  if (type == kCpu && host_memory_ == HostMemory::pinned && on_host_.empty()) {
    // PyTorch exports pinned memory as ordinary host memory.
    if (route.is_torch && torch::is_pinned(object)) {
      has_pinned_torch_ = true;
    } else {
      on_host_ = slot.name;
    }
  }
  if (type == kCpu || type == kCudaHost) return;  // Pinned memory serves every device.
  if (type != kCuda && type != kCudaManaged && type != kExtension && type != kAscend) {
    slot.refuse(
        fmt::format("is on a device of DLPack type {}; expected a CPU, CUDA or Ascend", type));
  }
  if (!on_device_.empty()) {
    if (tensor.device_id == ordinal_) return;
    slot.refuse(fmt::format("is on device {}, but '{}' is on device {}", tensor.device_id,
                            on_device_, ordinal_));
  }
  on_device_ = slot.name;
  ordinal_ = tensor.device_id;
  if (stream_) return;
  // PyTorch's table need not know the streams of an extension's device.
  if (route.exchange != nullptr && (type == kCuda || !route.is_torch)) {
    if (route.exchange->current_stream(type, ordinal_, &stream_.emplace()) != 0)
      throw nb::python_error();
  } else {
    stream_ = stream_handle(package_attribute("_interop", "current_stream")(nb::handle(object)));
  }
}

}  // namespace stoker::python

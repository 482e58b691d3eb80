#pragma once

#include <Python.h>

#include <cstdint>

// What is read of DLPack 1.x and of NumPy, whose layouts are stable. Debian 12's DLPack header
// predates most of this, and NumPy's would be needed to build.

namespace stoker::python::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;

enum DeviceType : std::int32_t {  // NOLINT(performance-enum-size)
  kCpu = 1,
  kCuda = 2,
  kCudaHost = 3,
  kExtension = 12,  // What torch_npu reports.
  kCudaManaged = 13,
  kAscend = 21,
};

enum TypeCode : std::uint8_t {
  kInt = 0,
  kUnsigned = 1,
  kFloat = 2,
  kBfloat = 4,
  kComplex = 5,
  kBool = 6,
  kFloat8E4m3 = 10,
  kFloat8E5m2 = 12,
  kFloat8E8m0 = 14,
  kFloat4E2m1 = 17,
};

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  // In elements. Null means dense.
  std::uint64_t byte_offset;
};

struct ManagedTensor {
  static constexpr std::uint64_t kReadOnly = 1;
  static constexpr std::uint64_t kCopied = 2;
  static constexpr std::uint64_t kPadded = 4;

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(ManagedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

// A type's `__dlpack_c_exchange_api__`. Its functions return 0, or set a Python error.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  const Exchange* older;
  void* allocate;
  int (*export_managed)(void* object, ManagedTensor** out);
  void* import_managed;
  int (*export_borrowed)(void* object, Tensor* out);  // May be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** out);
};

}  // namespace stoker::python::dlpack

namespace stoker::python::numpy {

struct Array {
  static constexpr int kContiguous = 0x1;
  static constexpr int kAligned = 0x100;
  static constexpr int kWriteable = 0x400;

  PyObject head;
  void* data;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};

static_assert(sizeof(Py_ssize_t) == sizeof(std::int64_t));

}  // namespace stoker::python::numpy

#pragma once

#include <optional>

#include "base/numeric/host_tensor.hpp"
#include "tools/cli/npy.hpp"

// Between NumPy's arrays and tensors. A dtype that NumPy has takes that dtype alone. One that it
// lacks (bf16 and the 8- and 4-bit floats) takes its bits, as ml_dtypes saves them or as unsigned
// integers, or float32, which is rounded.

namespace stoker::cli {

// The dtype that a file's type implies. Unset if no dtype fits, or several do.
std::optional<DType> evident_dtype(npy::Type type);

// How `dtype` is saved by NumPy, or by ml_dtypes.
npy::Type saved_type(DType dtype);

// Throws InputError if the array cannot stand for `dtype`.
HostTensor to_tensor(const npy::Array& array, DType dtype);

// `type` is one that to_tensor() takes for the tensor's dtype. No value changes.
npy::Array to_array(const HostTensor& tensor, npy::Type type);

}  // namespace stoker::cli

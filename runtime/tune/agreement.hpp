#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <stoker/template_info.hpp>

#include "base/numeric/host_tensor.hpp"

namespace stoker::tune {

// How far two correct kernels may differ through the order and width of their sums, as a share of a
// typical value. It follows from the narrowest floats that the call reads.
double noise_of(std::span<const CallLayout::TensorSpec> tensors);

struct Disagreement {
  std::size_t count = 0;  // Elements. 0 if the two agree.
  std::string text;       // "3 of 64 elements, first at [0, 5]: 1.5, not 2"
};

// Integers must be equal, and so must infinities. NaN agrees with NaN. Other floats may differ by
// one step of their dtype plus the noise.
Disagreement compare(const HostTensor& actual, const HostTensor& expected, double noise);

}  // namespace stoker::tune

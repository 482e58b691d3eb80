#pragma once

#include <cstddef>
#include <optional>

#include <stoker/argument.hpp>

// Questions about where a tensor's elements lie.

namespace stoker::templates {

// From its first byte to its last. std::nullopt if a size or stride is negative, or it overflows.
std::optional<std::size_t> extent_of(const Tensor& tensor);

// The same elements with the leading dimensions merged into one, so that there are `rank`. If that
// leaves none to merge, the first has size 1. std::nullopt if no one stride steps through them.
std::optional<Tensor> with_rank(const Tensor& tensor, std::size_t rank);

// These take tensors that have an extent. Each may be wrong only in saying that memory is shared.

// Whether two of its elements are at one address, as in a broadcast.
bool repeats_elements(const Tensor& tensor);
// Whether each element of one is the same element of the other.
bool coincide(const Tensor& a, const Tensor& b);
// Whether each lies in the gaps of the other, as two ranges of one matrix's columns do.
bool interleave(const Tensor& a, const Tensor& b);

}  // namespace stoker::templates

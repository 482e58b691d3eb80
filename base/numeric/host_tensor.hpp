#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <stoker/dtype.hpp>
#include <stoker/template_info.hpp>

namespace stoker {

std::size_t physical_memory();

// Throws InputError for more elements than this machine's memory could hold.
std::size_t element_count(std::span<const std::int64_t> shape);

// A tensor in this process's memory, laid out as a kernel reads it.
class HostTensor {
 public:
  // All zeros. Throws InputError if it is larger than this machine's memory.
  HostTensor(DType dtype, std::vector<std::int64_t> shape);

  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::size_t size() const { return size_; }
  std::span<char> bytes() { return bytes_; }
  std::span<const char> bytes() const { return bytes_; }

  // An element's bits. Of two f4e2m1 in a byte, the first is in the low half.
  std::uint64_t code(std::size_t index) const;
  void set_code(std::size_t index, std::uint64_t code);

  double value(std::size_t index) const;
  // Rounds to the nearest, ties to even. An integer dtype takes only values that it holds.
  void set_value(std::size_t index, double value);

  // Follows the spec's rule. Without one, floats are in [-1, 1) and integers from 0 to 7. The same
  // spec always gives the same values. Throws InputError.
  void fill(const CallLayout::TensorSpec& spec);

 private:
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::size_t size_;
  std::string bytes_;
};

}  // namespace stoker

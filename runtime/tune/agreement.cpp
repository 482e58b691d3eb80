#include "runtime/tune/agreement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/numeric/float_format.hpp"
#include "base/text.hpp"

namespace stoker::tune {
namespace {

// The median size of a sample. A mean would be ruled by the huge values that stand for "masked".
double typical_size(const HostTensor& tensor) {
  constexpr std::size_t kSamples = 4099;
  std::vector<double> sizes;
  for (std::size_t i = 0; i < tensor.size(); i += (tensor.size() / kSamples) | 1) {
    const double size = std::abs(tensor.value(i));
    if (size > 0 && size < 1e20) sizes.push_back(size);
  }
  if (sizes.empty()) return 0;
  const auto middle = sizes.begin() + sizes.size() / 2;
  std::ranges::nth_element(sizes, middle);
  return *middle;
}

std::string index_text(std::size_t index, const std::vector<std::int64_t>& shape) {
  std::vector<std::string> places(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    places[axis] = std::to_string(index % shape[axis]);
  return fmt::format("[{}]", join(places, ", "));
}

}  // namespace

double noise_of(std::span<const CallLayout::TensorSpec> tensors) {
  double noise = 0x1p-13;  // A thousand roundings of f32.
  for (const CallLayout::TensorSpec& tensor : tensors) {
    if (!tensor.is_read() || float_format(tensor.dtype) == nullptr || tensor.dtype == DType::f32)
      continue;
    // Such kernels round what they pass between steps to f16 or bf16, but to nothing narrower.
    noise = std::max(noise, tensor.dtype == DType::f16 ? 0x1p-8 : 0x1p-5);
  }
  return noise;
}

Disagreement compare(const HostTensor& actual, const HostTensor& expected, double noise) {
  Disagreement result;
  if (std::ranges::equal(actual.bytes(), expected.bytes())) return result;

  // A step of e8m0 is a factor of two, which is no rounding.
  const FloatFormat* format = float_format(expected.dtype());
  const bool is_exact = format == nullptr || format->fraction_bits == 0;
  const double step = is_exact ? 0 : std::ldexp(1.0, -format->fraction_bits);
  const double floor = is_exact ? 0 : format->decode(1) + noise * typical_size(expected);
  const auto is_near = [&](double a, double b) {
    if (!std::isfinite(a) || !std::isfinite(b)) return std::isnan(a) && std::isnan(b);
    return std::abs(a - b) <= floor + (step + noise / 8) * std::max(std::abs(a), std::abs(b));
  };
  std::size_t first = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual.code(i) == expected.code(i)) continue;
    if (!is_exact && is_near(actual.value(i), expected.value(i))) continue;
    if (result.count++ == 0) first = i;
  }
  if (result.count == 0) return result;
  result.text = fmt::format("{} of {} elements, first at {}: {:.9g}, not {:.9g}", result.count,
                            expected.size(), index_text(first, expected.shape()),
                            actual.value(first), expected.value(first));
  return result;
}

}  // namespace stoker::tune

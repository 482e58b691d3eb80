#include "tools/check/common/report.hpp"

namespace stoker::check {

std::string with_commas(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::uint64_t static_bytes(const std::vector<SharedArray>& arrays) {
  std::uint64_t bytes = 0;
  for (const SharedArray& array : arrays) {
    if (array.bytes != 0)
      bytes = (bytes + array.alignment - 1) / array.alignment * array.alignment + array.bytes;
  }
  return bytes;
}

}  // namespace stoker::check

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/backends/cpu/ascend/instruction.hpp"

namespace stoker::ascend {

// Where an operand's elements are, in bytes from the tensor's start.
struct Strides {
  std::int64_t offset(std::int64_t repeat, unsigned lane) const {
    lane /= per_element;
    return repeat * per_repeat + lane * size / kBlockBytes * per_block + lane * size % kBlockBytes;
  }

  unsigned size;
  std::int64_t per_block;
  std::int64_t per_repeat;
  unsigned per_element = 1;  // Two lanes share a byte of 4-bit values.
};

// An operand whose elements have been checked. A scalar has a size and strides of zero.
struct View {
  std::byte* at(std::int64_t repeat, unsigned lane) const {
    return start == nullptr ? nullptr : start + strides.offset(repeat, lane);
  }

  std::byte* start = nullptr;
  Strides strides = {};
};

// The repeats of one vector instruction, and the lanes that are on in each. Calls throw Fault.
class Walk {
 public:
  // `element_bytes` is the size of the widest operand. Sets the core's mask as the call would.
  Walk(Core& core, const Lanes& lanes, unsigned element_bytes, std::int64_t max_repeats = 255);

  unsigned width() const { return width_; }
  std::int64_t repeats() const { return repeats_; }
  std::span<const std::uint8_t> lanes(std::int64_t repeat) const {
    return std::span(lanes_).first(repeat + 1 == repeats_ ? last_lanes_ : lanes_.size());
  }

  // `role` names the operand in messages.
  View view(Instruction& instruction, const char* role, const Operand& operand, Use use) const;

 private:
  void cover(std::int64_t count);
  void take_leading(std::int64_t count);

  unsigned width_;
  bool dense_;  // The operands' strides do not apply.
  std::int64_t repeats_ = 0;
  std::vector<std::uint8_t> lanes_;
  std::size_t last_lanes_ = 0;  // A count may end within the last repeat.
};

}  // namespace stoker::ascend

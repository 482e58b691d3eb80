#include "runtime/backends/cpu/ascend/walk.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "runtime/backends/cpu/ascend/fault.hpp"

namespace stoker::ascend {
namespace {

constexpr unsigned kMaskBits = 128;

std::uint64_t ones(std::int64_t count) {
  return count >= 64 ? ~std::uint64_t{0}
                     : (std::uint64_t{1} << std::max<std::int64_t>(count, 0)) - 1;
}

}  // namespace

Walk::Walk(Core& core, const Lanes& lanes, unsigned element_bytes, std::int64_t max_repeats)
    : width_(kRepeatBytes / element_bytes), dense_(lanes.form == Lanes::Form::count) {
  if (dense_) {
    // CANN's library resets the mask registers after a call that takes a count.
    core.mask_counts = false;
    core.mask = {ones(64), ones(64)};
    cover(lanes.count);
    return;
  }
  if (lanes.form == Lanes::Form::bits) core.mask = {lanes.bits[0], lanes.bits[1]};
  if (core.mask_counts) {
    if (lanes.form == Lanes::Form::leading) core.mask = {std::uint64_t(lanes.count), 0};
    cover(static_cast<std::int64_t>(core.mask[0]));
    return;
  }

  check_range("the number of repeats", lanes.repeats, 0, max_repeats);
  if (lanes.form == Lanes::Form::leading) {
    check_range("the mask", lanes.count, 0, width_);
    core.mask = {ones(lanes.count), ones(lanes.count - 64)};
    take_leading(lanes.count);
  } else {
    if (width_ > kMaskBits) refuse("a mask of bits is not modelled for 8-bit elements");
    for (unsigned lane = 0; lane < width_; ++lane) {
      if ((core.mask[lane / 64] >> lane % 64 & 1) != 0) lanes_.push_back(lane);
    }
  }
  repeats_ = lanes_.empty() ? 0 : lanes.repeats;
  last_lanes_ = lanes_.size();
}

void Walk::cover(std::int64_t count) {
  check_range("the count", count, 0, std::numeric_limits<std::int32_t>::max());
  take_leading(width_);
  repeats_ = ceil_div(count, width_);
  last_lanes_ = count - (repeats_ - 1) * width_;
}

void Walk::take_leading(std::int64_t count) {
  lanes_.resize(count);
  std::iota(lanes_.begin(), lanes_.end(), 0);
}

View Walk::view(Instruction& instruction, const char* role, const Operand& operand, Use use) const {
  const Span& tensor = operand.span;
  check_tensor(role, tensor, Memory::ub);
  const unsigned size = size_of(tensor.type);
  const unsigned packing = tensor.type == Type::i4 ? 2 : 1;
  View view{.strides = {size, kBlockBytes, width_ * size / packing, packing}};
  const auto touch = [&](std::int64_t begin, std::int64_t end) {
    const std::byte* place = use == Use::read ? instruction.read(tensor, begin, end - begin)
                                              : instruction.write(tensor, begin, end - begin);
    view.start = const_cast<std::byte*>(place) - begin;
  };
  if (repeats_ == 0) return view;
  if (dense_) {
    touch(0, view.strides.offset(repeats_ - 1, last_lanes_ - 1) + size);
    return view;
  }

  view.strides.per_block = operand.block_stride * kBlockBytes;
  view.strides.per_repeat = operand.repeat_stride * kBlockBytes;
  std::int64_t begin = view.strides.offset(0, lanes_.front());
  std::int64_t end = begin;
  for (std::int64_t repeat = 0; repeat < repeats_; ++repeat) {
    for (const unsigned lane : lanes(repeat)) {
      const std::int64_t offset = view.strides.offset(repeat, lane);
      if (offset < begin || offset > end) {
        touch(begin, end);
        begin = end = offset;
      }
      end = std::max(end, offset + size);
    }
    if (end > static_cast<std::int64_t>(tensor.end)) break;  // Out of bounds already.
  }
  touch(begin, end);
  return view;
}

}  // namespace stoker::ascend

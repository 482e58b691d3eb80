#include "runtime/backends/ascend/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace stoker::backends::ascend {
namespace {

constexpr std::size_t kLeastAlignment = 4;

std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace

ArgumentLayout::ArgumentLayout(const KernelMeta& kernel, void* sync_address)
    : name_(kernel.name), sync_address_(sync_address), recorded_bytes_(kernel.argument_bytes) {
  checked({0, recorded_bytes_.value_or(0)});
  if (!kernel.parameters) return;
  slots_.emplace();
  std::size_t end = first_offset();
  for (const Parameter& parameter : *kernel.parameters) {
    const std::size_t alignment = std::max<std::size_t>(parameter.alignment, kLeastAlignment);
    const std::size_t offset = parameter.offset ? *parameter.offset : round_up(end, alignment);
    if (offset < first_offset()) sync_address_ = nullptr;
    slots_->push_back(checked({offset, parameter.size}));
    end = offset + parameter.size;
  }
  // pack() clears the gaps as it goes.
  if (!std::ranges::is_sorted(*slots_, {}, &Slot::offset)) {
    throw InputError(fmt::format(
        "the binary lists the parameters of {} out of order; it may be damaged", name_));
  }
}

std::size_t ArgumentLayout::pack(const void* const* pointers, std::span<const std::uint32_t> sizes,
                                 std::span<std::byte, kMaxBytes> buffer) const {
  std::size_t end = first_offset();
  std::memcpy(buffer.data(), &sync_address_, end);
  const auto clear_up_to = [&](std::size_t offset) {
    if (offset > end) std::memset(buffer.data() + end, 0, offset - end);
  };
  for (std::size_t i = 0; i < (slots_ ? slots_->size() : sizes.size()); ++i) {
    const Slot slot = slots_ ? (*slots_)[i] : guess_slot(i, sizes[i], end);
    clear_up_to(slot.offset);
    std::memcpy(buffer.data() + slot.offset, pointers[i], slot.size);
    end = std::max(end, slot.offset + slot.size);
  }
  if (!slots_ && recorded_bytes_ && round_up(end, 8) != round_up(*recorded_bytes_, 8)) {
    throw InputError(
        fmt::format("{} takes {} bytes of arguments, and these come to {}", name_,
                    *recorded_bytes_ - std::min<std::size_t>(*recorded_bytes_, first_offset()),
                    round_up(end, 8) - first_offset()));
  }
  const std::size_t total =
      round_up(std::max<std::size_t>({end, recorded_bytes_.value_or(0), 1}), 8);
  clear_up_to(total);
  return total;
}

// Eight bytes are taken for a pointer or a number. A larger multiple of eight is a struct, which
// may be aligned to four or to eight.
ArgumentLayout::Slot ArgumentLayout::guess_slot(std::size_t index, std::size_t size,
                                                std::size_t end) const {
  const std::size_t nearest = round_up(end, kLeastAlignment);
  const std::size_t offset = size % 8 == 0 ? round_up(end, 8) : nearest;
  if (size > 8 && offset != nearest) {
    throw InputError(fmt::format(
        "cannot place argument {} of {}: the binary does not give the struct's alignment. Name the "
        "kernel as the source's entry, or put the struct before the arguments of under 8 bytes",
        index + 1, name_));
  }
  return checked({offset, size});
}

ArgumentLayout::Slot ArgumentLayout::checked(const Slot& slot) const {
  if (slot.offset + slot.size <= kMaxBytes) return slot;
  throw InputError(
      fmt::format("the arguments of {} are over the limit of {} bytes", name_, kMaxBytes));
}

}  // namespace stoker::backends::ascend

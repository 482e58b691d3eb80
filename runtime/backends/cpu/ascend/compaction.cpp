#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/instruction.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"
#include "runtime/backends/cpu/ascend/walk.hpp"

namespace stoker::ascend {
namespace {

constexpr std::array<std::uint8_t, 7> kBuiltInPatterns = {0x55, 0xaa, 0x11, 0x22, 0x44, 0x88, 0xff};

// One repeat's bits.
std::vector<std::byte> read_pattern(Instruction& instruction, const CompactCall& call,
                                    std::int64_t repeat) {
  const std::int64_t bytes = ceil_div(call.count, 8);
  if (!call.pattern.span.valid) {
    check_range("src1Pattern", call.built_in, 1, std::ssize(kBuiltInPatterns));
    std::vector<std::byte> bits(bytes, std::byte{kBuiltInPatterns.at(call.built_in - 1)});
    return bits;
  }
  check_tensor("the pattern", call.pattern.span, Memory::ub);
  const std::byte* bits =
      instruction.read(call.pattern.span, repeat * call.pattern.repeat_stride * kBlockBytes, bytes);
  return {bits, bits + bytes};
}

}  // namespace

void execute(Core& core, const Site& site, const CompactCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the destination", call.dst, Memory::ub);
  check_tensor("the source", call.src.span, Memory::ub);
  core.check_type(site.what, call.dst.type);
  const unsigned size = size_of(call.dst.type);
  check_range("the mask", call.count, 1, core.setup.chip.capacity_of(Memory::ub) / size);
  // CANN's library resets the mask registers after this call.
  core.mask_counts = false;
  core.mask = {static_cast<std::uint64_t>(call.count), 0};

  Instruction instruction(core, Pipe::v, site);
  const Strides strides{size, call.src.block_stride * kBlockBytes,
                        call.src.repeat_stride * kBlockBytes};
  const auto count = static_cast<unsigned>(call.count);
  std::int64_t written = 0;
  for (std::int64_t repeat = 0; repeat < call.repeats; ++repeat) {
    const std::vector<std::byte> bits = read_pattern(instruction, call, repeat);
    const std::byte* from = instruction.read(call.src.span, strides.offset(repeat, 0),
                                             strides.offset(0, count - 1) + size);
    std::vector<std::byte> chosen;
    for (unsigned lane = 0; lane < count; ++lane) {
      if ((std::to_integer<int>(bits[lane / 8]) >> lane % 8 & 1) == 0) continue;
      const std::byte* element = from + strides.offset(0, lane);
      chosen.insert(chosen.end(), element, element + size);
    }
    if (!chosen.empty()) instruction.store(call.dst, written, chosen.data(), std::ssize(chosen));
    written += std::ssize(chosen);
  }
  *call.kept = written / size;
}

}  // namespace stoker::ascend

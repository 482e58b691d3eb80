#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/numbers.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"
#include "runtime/backends/cpu/ascend/walk.hpp"

namespace stoker::ascend {
namespace {

using Result = ReduceCall::Result;
using Scope = ReduceCall::Scope;

constexpr std::int64_t kMaxRepeatsOfAll = 1 << 16;  // CANN loops, so only UB's size limits it.

struct Candidate {
  std::array<std::byte, 8> value;
  std::uint64_t index;
};

Candidate candidate(const std::byte* element, unsigned size, std::uint64_t index) {
  Candidate result{{}, index};
  std::memcpy(result.value.data(), element, size);
  return result;
}

// Combines neighbours until one is left, rounding at each step as the chip's tree does. Of equal
// extremes the first wins, and a NaN beats any number. `items` is not empty.
Candidate reduce(Function function, Type type, std::span<Candidate> items) {
  const Function beats = function == Function::max ? Function::greater : Function::less;
  for (std::size_t step = 1; step < items.size(); step *= 2) {
    for (std::size_t i = 0; i + step < items.size(); i += 2 * step) {
      std::byte* left = items[i].value.data();
      const std::byte* right = items[i + step].value.data();
      if (function == Function::add) {
        compute(function, type, left, type, left, right);
      } else if (holds(beats, type, right, left) ||
                 (std::isnan(value_of(type, right)) && !std::isnan(value_of(type, left)))) {
        items[i] = items[i + step];
      }
    }
  }
  return items.front();
}

// An index is an unsigned integer of the value's size, or of 4 bytes where it comes alone.
unsigned bytes_of(Result result, unsigned size) {
  return result == Result::value ? size : result == Result::index ? 4 : 2 * size;
}

void put(std::byte* to, Result result, unsigned size, const Candidate& winner) {
  if (result == Result::index) {
    std::memcpy(to, &winner.index, 4);
    return;
  }
  std::memcpy(to + (result == Result::index_value ? size : 0), winner.value.data(), size);
  if (result == Result::value) return;
  std::memcpy(to + (result == Result::value_index ? size : 0), &winner.index, size);
}

const char* table_name(const ReduceCall& call, const Site& site) {
  if (call.scope == Scope::all) return site.what;
  if (call.scope == Scope::repeat) return "ReduceRepeat";
  return call.scope == Scope::block ? "ReduceDataBlock" : "ReducePairElem";
}

void reduce_all(Instruction& instruction, const ReduceCall& call, const Walk& walk,
                const View& src) {
  const unsigned size = src.strides.size;
  const unsigned result_bytes = bytes_of(call.result, size);
  check_tensor("the destination", call.dst, Memory::ub, result_bytes);
  check_tensor("the scratch tensor", call.scratch, Memory::ub);
  std::vector<Candidate> items;
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    for (const unsigned lane : walk.lanes(repeat)) {
      items.push_back(
          candidate(src.at(repeat, lane), size, src.strides.offset(repeat, lane) / size));
    }
  }
  if (items.empty()) return;
  // What the chip leaves in the scratch tensor is unspecified.
  const std::int64_t scratch_bytes = round_up(walk.repeats() * result_bytes, kBlockBytes);
  std::fill_n(instruction.write(call.scratch, 0, scratch_bytes), scratch_bytes, kGarbage);
  put(instruction.write(call.dst, 0, result_bytes), call.result, size,
      reduce(call.function, call.dst.type, items));
}

void reduce_each(Instruction& instruction, const ReduceCall& call, const Walk& walk,
                 const View& src) {
  const unsigned size = src.strides.size;
  const Result result = call.scope == Scope::repeat ? call.result : Result::value;
  const unsigned result_bytes = bytes_of(result, size);
  const unsigned group_lanes = call.scope == Scope::repeat  ? walk.width()
                               : call.scope == Scope::block ? kBlockBytes / size
                                                            : 2;
  const unsigned repeat_bytes = walk.width() / group_lanes * result_bytes;
  check_tensor("the destination", call.dst, Memory::ub, std::min(repeat_bytes, kBlockBytes));

  std::vector<Candidate> items;
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    items.clear();
    for (const unsigned lane : walk.lanes(repeat)) {
      items.push_back(candidate(src.at(repeat, lane), size, lane));
    }
    // A group with all its lanes off writes nothing.
    for (auto first = items.begin(); first != items.end();) {
      const std::int64_t group = first->index / group_lanes;
      const auto last = std::find_if(first, items.end(), [&](const Candidate& item) {
        return item.index >= std::uint64_t(group + 1) * group_lanes;
      });
      const std::int64_t offset = repeat * call.dst_stride * repeat_bytes + group * result_bytes;
      put(instruction.write(call.dst, offset, result_bytes), result, size,
          reduce(call.function, call.dst.type, {first, last}));
      first = last;
    }
  }
}

}  // namespace

void execute(Core& core, const Site& site, const ReduceCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the source", call.src.span, Memory::ub);
  const Type type = call.src.span.type;
  core.check_type(table_name(call, site), type);
  if (call.scope == Scope::pair && call.function != Function::add)
    refuse("a reduction of pairs can only be a sum");

  Instruction instruction(core, Pipe::v, site);
  const Walk walk(core, call.lanes, size_of(type),
                  call.scope == Scope::all ? kMaxRepeatsOfAll : 255);
  const View src = walk.view(instruction, "the source", call.src, Use::read);
  call.scope == Scope::all ? reduce_all(instruction, call, walk, src)
                           : reduce_each(instruction, call, walk, src);
}

}  // namespace stoker::ascend

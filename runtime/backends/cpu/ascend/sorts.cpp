#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/instruction.hpp"
#include "runtime/backends/cpu/ascend/numbers.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"

namespace stoker::ascend {
namespace {

constexpr std::int64_t kRun = 32;  // Records in a repeat.
constexpr std::int64_t kRecordBytes = 8;
constexpr std::int64_t kIndexBytes = 4;
constexpr std::int64_t kMaxListLength = 4095;

using Record = std::array<std::byte, kRecordBytes>;

// A NaN goes first.
bool goes_before(Type type, const std::byte* a, const std::byte* b) {
  const double x = value_of(type, a);
  const double y = value_of(type, b);
  return x > y || (std::isnan(x) && !std::isnan(y));
}

struct List {
  const std::byte* next;
  std::int64_t left;
};

// Returns how many records it wrote. Of equal scores, that of the earlier list goes first.
std::int64_t merge(Type type, std::span<List> lists, bool stop_when_one_ends, Record* to) {
  for (std::int64_t written = 0;;) {
    List* best = nullptr;
    for (List& list : lists) {
      if (list.left > 0 && (best == nullptr || goes_before(type, list.next, best->next))) {
        best = &list;
      }
    }
    if (best == nullptr) return written;
    std::memcpy(to[written++].data(), best->next, kRecordBytes);
    best->next += kRecordBytes;
    if (--best->left == 0 && stop_when_one_ends) return written;
  }
}

// Returns the number of lists.
int check_lists(const MergeCall& call) {
  if (call.valid_bits != 3 && call.valid_bits != 7 && call.valid_bits != 15) {
    refuse("validBit is {}, and must be 3, 7 or 15", call.valid_bits);
  }
  check_range("repeatTimes", call.repeats, 0, 255);
  const int count = std::popcount(call.valid_bits);
  for (int i = 0; i < count; ++i) {
    check_range("a list's length", call.lengths[i], 0, kMaxListLength);
    check_tensor("a list", call.lists[i], Memory::ub, kRecordBytes);
    const bool in_line =
        call.lengths[i] == call.lengths[0] &&
        call.lists[i].address == call.lists[0].address + i * call.lengths[0] * kRecordBytes;
    if (call.repeats > 1 && (count != 4 || !in_line || call.stop_when_one_ends)) {
      refuse("repeats need four adjacent lists of one length, and no ifExhaustedSuspension");
    }
  }
  return count;
}

}  // namespace

void execute(Core& core, const Site& site, const SortCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the destination", call.dst, Memory::ub);
  check_tensor("the tensor of scores", call.scores, Memory::ub);
  check_tensor("the tensor of indices", call.indices, Memory::ub);
  check_range("the number of repeats", call.repeats, 0, 255);
  const Type type = call.scores.type;
  core.check_type(site.what, type);
  const std::int64_t count = call.repeats * kRun;
  if (count == 0) return;

  Instruction instruction(core, Pipe::v, site);
  const std::byte* scores = instruction.read(call.scores, 0, count * size_of(type));
  const std::byte* indices = instruction.read(call.indices, 0, count * kIndexBytes);
  std::vector<Record> records(count);
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(records[i].data(), scores + i * size_of(type), size_of(type));
    std::memcpy(&records[i][kRecordBytes - kIndexBytes], indices + i * kIndexBytes, kIndexBytes);
  }
  const std::int64_t run = call.scratch != nullptr ? count : kRun;
  const auto before = [&](const Record& a, const Record& b) {
    return goes_before(type, a.data(), b.data());
  };
  // Inserting after equal scores keeps ties in order.
  for (auto first = records.begin(); first != records.end(); first += run) {
    for (auto next = first; next != first + run; ++next) {
      std::rotate(std::upper_bound(first, next, *next, before), next, next + 1);
    }
  }
  const std::int64_t bytes = count * kRecordBytes;
  if (call.scratch != nullptr) {
    check_tensor("the scratch tensor", *call.scratch, Memory::ub);
    std::fill_n(instruction.write(*call.scratch, 0, bytes), bytes, kGarbage);
  }
  std::memcpy(instruction.write(call.dst, 0, bytes), records.data(), bytes);
}

void execute(Core& core, const Site& site, const MergeCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the destination", call.dst, Memory::ub);
  core.check_type(site.what, call.dst.type);
  const int count = check_lists(call);
  std::int64_t total = 0;
  for (int i = 0; i < count; ++i) total += call.lengths[i];
  core.merged = {};
  if (total == 0) return;

  Instruction instruction(core, Pipe::v, site);
  const std::uint64_t dst_end = call.dst.address + call.repeats * total * kRecordBytes;
  std::vector<Record> records(total);
  for (std::int64_t repeat = 0; repeat < call.repeats; ++repeat) {
    const std::int64_t offset = repeat * total * kRecordBytes;
    std::array<List, 4> lists = {};
    for (int i = 0; i < count; ++i) {
      const std::int64_t bytes = call.lengths[i] * kRecordBytes;
      if (bytes == 0) continue;
      const std::uint64_t begin = call.lists[i].address + offset;
      if (begin < dst_end && call.dst.address < begin + bytes) {
        refuse("list {} overlaps the destination", i + 1);
      }
      lists[i] = {instruction.read(call.lists[i], offset, bytes), call.lengths[i]};
    }
    const std::int64_t bytes =
        merge(call.dst.type, lists, call.stop_when_one_ends, records.data()) * kRecordBytes;
    std::memcpy(instruction.write(call.dst, offset, bytes), records.data(), bytes);
    for (int i = 0; i < count; ++i) core.merged[i] = call.lengths[i] - lists[i].left;
  }
}

void execute(Core& core, const Site& site, const ExtractCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the tensor of scores", call.scores, Memory::ub);
  check_tensor("the tensor of indices", call.indices, Memory::ub);
  check_tensor("the source", call.records, Memory::ub);
  check_range("the number of repeats", call.repeats, 0, 255);
  core.check_type(site.what, call.scores.type);

  Instruction instruction(core, Pipe::v, site);
  const std::int64_t count = call.repeats * kRun;
  const unsigned size = size_of(call.scores.type);
  const std::byte* records = instruction.read(call.records, 0, count * kRecordBytes);
  std::byte* scores = instruction.write(call.scores, 0, count * size);
  std::byte* indices = instruction.write(call.indices, 0, count * kIndexBytes);
  for (std::int64_t i = 0; i < count; ++i, records += kRecordBytes) {
    std::memmove(scores + i * size, records, size);
    std::memmove(indices + i * kIndexBytes, records + kRecordBytes - kIndexBytes, kIndexBytes);
  }
}

}  // namespace stoker::ascend

#include "runtime/backends/host/ascend/history.hpp"

#include <algorithm>
#include <iterator>

namespace stoker::ascend {
namespace {

// Thousands of blocks may read the same weights. Keeping the first few and the latest can miss a
// race, but never invents one.
constexpr std::size_t kMaxReads = 8;

}  // namespace

void History::record(std::uint64_t begin, std::uint64_t end, const Access& access,
                     const Visitor& visit) {
  const auto first = cut(begin);
  const auto last = cut(end);
  for (auto it = first; it != last; ++it) {
    const Segment& segment = it->second;
    if (segment.write) visit(*segment.write, it->first, segment.end);
    if (!access.writes) continue;
    for (const Access& read : segment.reads) visit(read, it->first, segment.end);
  }

  auto next = access.writes ? segments_.erase(first, last) : first;
  for (std::uint64_t at = begin; at < end;) {
    if (next == last || next->first > at) {
      next = segments_.emplace_hint(next, at, Segment{next == last ? end : next->first});
    }
    if (access.writes) {
      next->second.write = access;
    } else {
      add_read(next->second, access);
    }
    at = next->second.end;
    join_to_previous(next++);
  }
}

void History::add_read(Segment& segment, const Access& access) {
  std::vector<Access>& reads = segment.reads;
  const auto same_pipe = std::ranges::find_if(reads, [&](const Access& read) {
    return read.stamp.core == access.stamp.core && read.stamp.pipe == access.stamp.pipe;
  });
  if (same_pipe != reads.end()) {
    *same_pipe = access;
  } else if (reads.size() == kMaxReads) {
    reads.back() = access;
  } else {
    reads.push_back(access);
  }
}

History::Segments::iterator History::cut(std::uint64_t address) {
  const auto next = segments_.lower_bound(address);
  if (next == segments_.begin()) return next;
  Segment& before = std::prev(next)->second;
  if (before.end <= address) return next;
  const auto rest = segments_.emplace_hint(next, address, before);
  before.end = address;
  return rest;
}

void History::join_to_previous(Segments::iterator segment) {
  if (segment == segments_.begin()) return;
  Segment& before = std::prev(segment)->second;
  if (before.end != segment->first || before.write != segment->second.write ||
      before.reads != segment->second.reads) {
    return;
  }
  before.end = segment->second.end;
  segments_.erase(segment);
}

}  // namespace stoker::ascend

#include "runtime/backends/cpu/ascend/history.hpp"

#include <algorithm>
#include <iterator>

namespace stoker::ascend {
namespace {

// Thousands of blocks may read the same weights, or add to the same sum. Keeping the first few and
// the latest can miss a race, but never invents one.
constexpr std::size_t kMaxUnordered = 8;

void add_unordered(std::vector<Access>& kept, const Access& access) {
  const auto same_pipe = std::ranges::find_if(kept, [&](const Access& other) {
    return other.stamp.core == access.stamp.core && other.stamp.pipe == access.stamp.pipe;
  });
  if (same_pipe != kept.end()) {
    *same_pipe = access;
  } else if (kept.size() == kMaxUnordered) {
    kept.back() = access;
  } else {
    kept.push_back(access);
  }
}

}  // namespace

void History::record(std::uint64_t begin, std::uint64_t end, const Access& access,
                     const Visitor& visit) {
  const auto first = cut(begin);
  const auto last = cut(end);
  for (auto it = first; it != last; ++it) {
    const Segment& segment = it->second;
    if (segment.write) visit(*segment.write, it->first, segment.end);
    if (!access.atomic) {
      for (const Access& atomic : segment.atomics) visit(atomic, it->first, segment.end);
    }
    if (access.writes) {
      for (const Access& read : segment.reads) visit(read, it->first, segment.end);
    }
  }

  const bool replaces = access.writes && !access.atomic;
  auto next = replaces ? segments_.erase(first, last) : first;
  for (std::uint64_t at = begin; at < end;) {
    if (next == last || next->first > at) {
      next = segments_.emplace_hint(next, at, Segment{next == last ? end : next->first});
    }
    if (replaces) {
      next->second.write = access;
    } else {
      add_unordered(access.atomic ? next->second.atomics : next->second.reads, access);
    }
    at = next->second.end;
    join_to_previous(next++);
  }
}

void History::visit_writes(std::uint64_t begin, std::uint64_t end, const Visitor& visit) {
  const auto first = cut(begin);
  const auto last = cut(end);
  for (auto it = first; it != last; ++it) {
    const Segment& segment = it->second;
    if (segment.write) visit(*segment.write, it->first, segment.end);
    for (const Access& atomic : segment.atomics) visit(atomic, it->first, segment.end);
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
      before.reads != segment->second.reads || before.atomics != segment->second.atomics) {
    return;
  }
  before.end = segment->second.end;
  segments_.erase(segment);
}

}  // namespace stoker::ascend

#include <fmt/core.h>

#include <bit>
#include <deque>
#include <vector>

#include "base/text.hpp"
#include "tools/check/ascend/instructions.hpp"

namespace stoker::check {
namespace {

using Route = std::vector<const ascend::Path*>;

// The shortest. It has at least one path, even from a memory to itself.
Route find_route(const ascend::Chip& chip, Memory from, Memory to) {
  std::deque<Route> open = {{}};
  ascend::Set<Memory> seen;
  for (; !open.empty(); open.pop_front()) {
    const Memory at = open.front().empty() ? from : open.front().back()->to;
    for (const ascend::Path& path : ascend::kPaths) {
      if (path.from != at || path.movers[chip.column].empty() || seen.has(path.to)) continue;
      seen = seen | path.to;
      Route& longer = open.emplace_back(open.front());
      longer.push_back(&path);
      if (path.to == to) return longer;
    }
  }
  return {};
}

}  // namespace

std::string route_between(const ascend::Chip& chip, Memory from, Memory to) {
  if (to == Memory::l0c) return "only Mmad writes L0C";
  std::vector<std::string> steps;
  for (const ascend::Path* path : find_route(chip, from, to)) {
    const std::string_view mover =
        name_of(static_cast<ascend::Mover>(std::countr_zero(path->movers[chip.column].bits)));
    steps.push_back(fmt::format("from {} to {} with {}", name_of(path->from), name_of(path->to),
                                mover.substr(0, mover.find(' '))));
  }
  if (steps.empty()) return fmt::format("no call copies out of {}", name_of(from));
  return "go " + join(steps, ", then ");
}

}  // namespace stoker::check

#include "runtime/backends/cpu/cuda/fault.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace stoker::backends::cpu {
namespace {

using stoker_host::Block;
using stoker_host::Site;

std::string text_of(const stoker_host::Index& index) {
  return fmt::format("({}, {}, {})", index.x, index.y, index.z);
}

// Leaves out the directory, which is a path on the machine that compiled the kernel.
std::string text_of(const Site& site) {
  if (site.file == nullptr) return site.what;
  const std::string_view path = site.file;
  return fmt::format("{} at {}:{}", site.what, path.substr(path.rfind('/') + 1), site.line);
}

}  // namespace

std::string describe_fault(const Block& block, const Site& site) {
  return fmt::format("{}, in thread {} of block {}", text_of(site),
                     text_of(index_of(block.thread, block.size)), text_of(block.index));
}

std::string describe_mask_fault(const Block& block, const stoker_host::Lane& lane) {
  return fmt::format("the mask {:#010x} leaves out the calling lane {} of {}", lane.mask,
                     block.thread % stoker_host::kWarpSize, describe_fault(block, lane.site));
}

std::string describe_deadlock(const Block& block, std::span<const Site* const> sites) {
  struct Group {
    std::string state;
    unsigned first;
    unsigned count;
  };
  std::vector<Group> groups;
  for (unsigned rank = 0; rank < sites.size(); ++rank) {
    std::string state = sites[rank] == nullptr ? "exited" : "waiting in " + text_of(*sites[rank]);
    const auto group = std::ranges::find(groups, state, &Group::state);
    if (group == groups.end()) {
      groups.push_back({std::move(state), rank, 1});
    } else {
      ++group->count;
    }
  }
  std::string text =
      fmt::format("not all threads of block {} reach the same barrier:", text_of(block.index));
  for (const Group& group : groups) {
    text += fmt::format("\n  {} {}, first thread {}", group.count, group.state,
                        text_of(index_of(group.first, block.size)));
  }
  return text;
}

std::string describe_overrun(const Block& block) {
  return fmt::format("block {} wrote past its {} bytes of dynamic shared memory",
                     text_of(block.index), block.shared_bytes);
}

}  // namespace stoker::backends::cpu

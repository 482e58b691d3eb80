#include "runtime/backends/cpu/common/flavour.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace stoker::backends::cpu {
namespace {

auto flavours() { return std::array{&cuda_flavour(), &ascend_flavour()}; }

}  // namespace

std::vector<std::string> all_targets() {
  std::vector<std::string> all;
  for (const Flavour* flavour : flavours()) {
    for (std::string& target : flavour->targets()) all.push_back(std::move(target));
  }
  return all;
}

const Flavour& flavour_for(std::string_view target) {
  for (const Flavour* flavour : flavours()) {
    const auto targets = flavour->targets();
    if (std::find(targets.begin(), targets.end(), target) != targets.end()) return *flavour;
  }
  throw InputError(unknown_name("CPU target", target, all_targets()));
}

}  // namespace stoker::backends::cpu

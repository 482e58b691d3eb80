#pragma once

#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "runtime/backends/cuda/toolkit.hpp"
#include "runtime/settings/settings.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

inline std::string real_nvcc(const Sandbox& box) {
  return backends::cuda::find_nvcc(Settings(box.options()));
}

inline Plan plan_of(Source source, const std::vector<std::string>& entries,
                    const std::string& target = "sm_90a") {
  Plan plan{.targets = {target}};
  for (const std::string& entry : entries) {
    source.entry = entry;
    plan.items.emplace_back(source);
  }
  return plan;
}

// "k<0>" to "k<count - 1>".
inline std::vector<std::string> instances(int count) {
  std::vector<std::string> entries;
  entries.reserve(count);
  for (int i = 0; i < count; ++i) entries.push_back("k<" + std::to_string(i) + ">");
  return entries;
}

}  // namespace stoker::test

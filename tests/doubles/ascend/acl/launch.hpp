#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "tests/doubles/control.hpp"

namespace stoker::doubles::ascend {

// Both aclrtLaunchKernelCfg and aclrtBinaryLoadOptions.
struct OptionList {
  struct Option {
    std::int32_t id;
    char value[16];
  };

  const Option* options;
  std::size_t count;
};

// The arguments of either of ACL's launch functions.
struct LaunchCall {
  void* function;
  Extent grid;
  std::optional<Extent> block;  // Only of a SIMT launch, as is the next.
  std::size_t dynamic_ub_bytes;
  void* stream;
  const OptionList* settings;
  void* buffer;
  std::size_t size;
  bool has_placeholders;
};

int launch(const char* name, const LaunchCall& call);

}  // namespace stoker::doubles::ascend

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tools/check/ascend/core.hpp"

namespace stoker::check {

// What an instruction needs of one of its tensors.
struct Footprint {
  std::optional<std::int64_t> bytes;  // At least so many from its address on, if that is known.
  unsigned alignment = 0;             // 0 is that of its memory.
};

// `call` is one of the structs of model/calls.h, and `tensor` is what its `field` holds.
Footprint footprint_of(const Record& call, std::string_view field, const SpanView& tensor);

}  // namespace stoker::check

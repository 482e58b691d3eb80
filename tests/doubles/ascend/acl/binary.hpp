#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tests/doubles/ascend/acl/state.hpp"

namespace stoker::doubles::ascend {

// Reads a binary of the stand-in compiler or of the real one, by the rules of ACL's loader. A
// kernel that states no kind is a vector kernel if `prefers_vector`. nullopt if ACL would refuse
// the file.
std::optional<Binary> parse_binary(std::string_view bytes, bool is_aicpu, bool prefers_vector);

}  // namespace stoker::doubles::ascend

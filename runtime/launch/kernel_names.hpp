#pragma once

#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

namespace stoker::core {

// The kernel that `name` means: its symbol, or its name in the source, with or without namespaces
// and template arguments. An empty name means the only one. Throws InputError.
const KernelInfo& pick_kernel(const std::vector<KernelInfo>& kernels, std::string_view name);

}  // namespace stoker::core

#pragma once

// Memory that the processes of one user share, as Driver::allocate_shared() describes. It has no
// name in any directory, so nothing is left behind when they die. Both calls throw DriverError.

#include <cstddef>
#include <string>
#include <string_view>

#include <stoker/device.hpp>

namespace stoker::backends::cpu {

DeviceMemory make_shared_memory(std::size_t bytes, std::string& handle);
DeviceMemory open_shared_memory(std::size_t bytes, std::string_view handle);

}  // namespace stoker::backends::cpu

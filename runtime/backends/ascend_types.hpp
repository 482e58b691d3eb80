#pragma once

#include <string_view>

#include <stoker/dtype.hpp>
#include <stoker/plan.hpp>

// What templates see of Ascend, whether its kernels run on a device or on the CPU.

namespace stoker::backends {

// The Ascend C type of a dtype.
std::string_view ascend_type(DType dtype);

// For "dav-N" or "host-dav-N": "target.arch", and for a chip in ascend_chips.hpp the bytes of one
// core's memories, such as "target.ub_bytes". Throws InputError for any other name.
Facts ascend_facts(std::string_view target);

// "device.cube_cores" and "device.vector_cores".
Facts ascend_device_facts(int cube_cores, int vector_cores);

}  // namespace stoker::backends

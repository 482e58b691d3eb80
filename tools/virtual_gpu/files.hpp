#pragma once

#include "base/embedded.hpp"

namespace stoker {

// The virtual GPU's libraries and data: "lib/libcuda.so.1", "profiles/h100.json" and so on.
std::span<const EmbeddedFile> virtual_gpu_files();

}  // namespace stoker

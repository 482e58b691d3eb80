#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/doubles/control.hpp"

namespace stoker::doubles::cuda {

struct KernelImage {
  std::string name;
  std::map<int, std::uint32_t> parameter_sizes;  // By ordinal.
  std::uint32_t registers = 0;
  std::uint32_t max_threads = 1024;  // As launch bounds and registers allow.
  std::uint32_t shared_bytes = 0;
  std::optional<Extent> cluster;
};

struct Image {
  int arch = 0;
  bool arch_specific = false;
  std::vector<KernelImage> kernels;

  bool runs_on(int device_arch) const {
    return arch_specific ? arch == device_arch
                         : arch / 10 == device_arch / 10 && arch <= device_arch;
  }
};

// Unset unless `code` is a linked cubin. Like the driver, it has no length to go by.
std::optional<Image> parse_image(const void* code);

}  // namespace stoker::doubles::cuda

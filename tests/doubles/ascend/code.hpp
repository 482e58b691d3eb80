#pragma once

#include <cstdint>

namespace stoker::doubles::ascend {

// What the stand-in bisheng writes in place of a kernel's instructions, and the stand-in ACL goes
// by: what real code would do whatever the meta sections say. One Read for each parameter follows.
struct Code {
  struct Read {
    std::uint32_t offset;
    std::uint32_t size;
  };

  std::uint64_t fingerprint;  // Of the code that the system's compiler made.
  std::uint32_t arch;
  bool takes_sync_address;  // In the first 8 bytes of its arguments.
  bool takes_simt_sizes;    // Which only ACL's SIMT launch puts before the arguments.
  std::uint16_t parameter_count;
};

}  // namespace stoker::doubles::ascend

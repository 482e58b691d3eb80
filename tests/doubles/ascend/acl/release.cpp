// What differs between the releases of the stand-in.

#include "tests/doubles/ascend/acl/launch.hpp"

namespace stoker::doubles::ascend {

extern const int kRelease = STAND_IN_RELEASE;

#if STAND_IN_RELEASE >= 92
extern "C" [[gnu::visibility("default")]] int aclrtLaunchSIMTKernelWithHostArgs(
    void* function, Extent grid, Extent block, std::size_t dynamic_ub_bytes, void* stream,
    const OptionList* settings, void* buffer, std::size_t size, void* placeholders,
    std::size_t placeholder_count) {
  return launch(__func__, {function, grid, block, dynamic_ub_bytes, stream, settings, buffer, size,
                           placeholders != nullptr || placeholder_count != 0});
}
#endif

}  // namespace stoker::doubles::ascend

#pragma once

namespace stoker::action {

// A run on the virtual GPU keeps the files that it changes in a directory of this name. No real run
// has those versions, so a compile that reads one is not stored.
inline constexpr const char* kOverlayDirectory = "stoker-virtual-gpu-changes";

}  // namespace stoker::action

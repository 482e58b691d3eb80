#pragma once

#include "runtime/backends/backend.hpp"

namespace stoker::backends::ascend {

// Huawei's Ascend NPUs: bisheng and ld.lld, and ACL. The targets are dav-3510 and dav-2201.
const Backend& backend();

}  // namespace stoker::backends::ascend

#pragma once

namespace stoker::cache {

// CACHE_MODE: whether a directory is on a local disk or on a file system that machines share.
enum class Mode { automatic, local, shared };

}  // namespace stoker::cache

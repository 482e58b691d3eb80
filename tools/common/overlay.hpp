#pragma once

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Some JITs have no setting for their compiler, and run the one in the toolkit's directory. They
// are given an overlay: a tree of links to the toolkit in which a wrapper takes that place.

namespace stoker::wrappers {

// Makes the new `directory` an overlay of the CUDA toolkit at `root`, which need not exist. It has
// no bin/nvcc until the caller adds one.
void write_cuda_overlay(const fs::path& directory, const fs::path& root);

// Makes `directory` an overlay of the CANN in use, with `wrapper` as its bin/bisheng and
// bin/ld.lld. Returns that CANN's root. An earlier overlay is replaced. Throws InputError if the
// directory holds anything else, and ToolchainError if there is no CANN.
fs::path write_cann_overlay(const fs::path& directory, const fs::path& wrapper,
                            const Settings& settings);

}  // namespace stoker::wrappers

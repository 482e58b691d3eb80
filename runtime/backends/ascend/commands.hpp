#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

// The fixed parts of bisheng's and ld.lld's command lines. The toolchain writes them, and
// stoker-bisheng recognizes them in an engine's calls.

namespace stoker::backends::ascend {

// What a source is compiled as. Its flags choose.
enum class Mode {
  aicore,
  simt,   // Kernels that are launched as a grid of threads, like CUDA's.
  aicpu,  // A shared library for the device's Arm cores.
};

inline constexpr const char* kAicpuFlag = "--cce-aicpu-only";
inline constexpr const char* kSimtFlag = "--enable-simt";

Mode mode_of(std::span<const std::string> flags);

// The options that select the mode and the chip. `target` is a name such as dav-3510.
std::vector<std::string> compiler_options(Mode mode, std::string_view target);
// ld.lld's options before the object.
std::vector<std::string> linker_options(Mode mode);
// What bisheng does not search by itself. `headers` is the toolkit's `<host>/asc/include`.
std::vector<fs::path> toolkit_includes(Mode mode, const fs::path& headers);

}  // namespace stoker::backends::ascend

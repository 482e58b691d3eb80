#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/settings/settings.hpp"

// On the virtual GPU no kernel runs. So where a JIT only loads a cubin, the wrapper answers at once
// with a placeholder, and leaves the request in a file for `stoker prewarm` to compile meanwhile.

namespace stoker::virtual_gpu {

// Names the run's private directory, and is set only for a command that runs on the virtual GPU.
inline constexpr const char* kDirectoryVariable = "STOKER_VIRTUAL_GPU";
// Below that directory.
inline constexpr const char* kDeferredDirectory = "deferred";

struct Deferred {
  compile::Request request;
  TextValues variables;  // Those by which the JIT's process chose its compilers.
};

// True only inside the caches that this run has made for JITs that load a cubin and do nothing else
// with it. No other run reads those, even after a kill.
bool may_hold_placeholder(const fs::path& output, const Settings& settings);

// The last kernel whose address the source takes, as in "gemm<64, 128>".
std::optional<std::string> kernel_named_in(std::string_view source);

// An ELF file that has one kernel, named after that one, and no code.
std::string placeholder_for(std::string_view source);

// Returns false if another process has deferred the same request. Throws StoreError.
bool defer(const compile::Request& request, const fs::path& nvcc, const Settings& settings);

// A wrapper holds this during its call, so that a long compile is not taken for idleness.
Descriptor mark_call_in_progress(const Settings& settings);
bool has_call_in_progress(const fs::path& run);

// Reads a file of kDeferredDirectory. Throws InputError.
Deferred read_deferred(const fs::path& file);

}  // namespace stoker::virtual_gpu

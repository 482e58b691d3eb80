#pragma once

#include "runtime/action/observer.hpp"

// NVRTC runs in this process, where no library can be preloaded. So its own table of the functions
// that it imports is pointed at functions that take note of a path and pass the call on. No other
// library's calls are touched, and NVRTC behaves as before for whoever else in the process uses it.

namespace stoker::backends::cuda::nvrtc {

// Call it once for a handle from dlopen().
void watch_file_calls(void* library);

// Adds NVRTC's file calls on this thread to `seen`, until it is called with null. Its getenv() is
// added too, and is answered from `environment`, as a program's would be.
void note_file_calls_in(action::Observation* seen, const TextMap* environment = nullptr);

}  // namespace stoker::backends::cuda::nvrtc

#pragma once

namespace stoker {

// Lets a kernel be launched as `dependent`. It waits until the stream's previous kernel has ended,
// and then lets the next one start. Every thread calls it before it reads or writes global memory,
// even one that has no work, since the next kernel waits only for this one.
__device__ __forceinline__ void follow_predecessor() {
#ifndef __STOKER_HOST__
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
#endif
}

}  // namespace stoker

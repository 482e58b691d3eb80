#pragma once

// What Clang reads before a CUDA source, for the target `host` or where there is no toolkit.

#include "../host/cuda/model/standard_library.h"
#include "keywords.h"

#undef __device__
#define __device__ __attribute__((annotate("stoker.device")))

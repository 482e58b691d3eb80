#pragma once

// CUDA C++ for the CPU: what nvcc implicitly includes in every source. What is not modelled is not
// declared, so using it is a compile error.

#include "model/atomics.h"
#include "model/integers.h"
#include "model/language.h"
#include "model/real_math.h"
#include "model/synchronization.h"
#include "model/vectors.h"

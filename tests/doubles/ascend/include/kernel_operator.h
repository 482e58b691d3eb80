#pragma once

// The stand-in compiles against Ascend C's model for the CPU, and keeps its own keywords.

#undef __global__
#undef __mix__
#undef __vector__
#undef __cube__
#include <host/ascend/kernel_operator.h>

#include "stand_in_keywords.h"

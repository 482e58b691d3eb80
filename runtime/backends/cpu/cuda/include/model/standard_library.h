#pragma once

// The prelude for source that counts on the parts of the C++ library that nvcc includes unasked.

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "../cuda_runtime.h"

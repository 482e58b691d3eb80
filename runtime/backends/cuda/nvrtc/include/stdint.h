#pragma once

// The prelude has the types. Without libcu++, only their limits are missing.
#if __has_include(<cuda/std/cstdint>)
#include <cuda/std/cstdint>
#endif

#pragma once

#include "../cooperative_groups.h"

namespace cooperative_groups {

#define STOKER_HOST_GROUP_OPERATION(name, result)   \
  template <typename T>                             \
  struct name {                                     \
    T operator()(T a, T b) const { return result; } \
  };
STOKER_HOST_GROUP_OPERATION(plus, a + b)
STOKER_HOST_GROUP_OPERATION(less, b < a ? b : a)
STOKER_HOST_GROUP_OPERATION(greater, a < b ? b : a)
STOKER_HOST_GROUP_OPERATION(bit_and, a& b)
STOKER_HOST_GROUP_OPERATION(bit_or, a | b)
STOKER_HOST_GROUP_OPERATION(bit_xor, a ^ b)

template <unsigned kSize, typename Parent, typename T, typename Operation>
T reduce(const thread_block_tile<kSize, Parent>& tile, T value, Operation operation,
         STOKER_HOST_SITE("cooperative_groups::reduce()")) {
  for (unsigned distance = kSize / 2; distance > 0; distance /= 2) {
    value = operation(value, tile.shfl_xor(value, distance, site));
  }
  return value;
}

}  // namespace cooperative_groups

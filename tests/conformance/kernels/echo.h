#include "portable.h"

struct Pair {
  int first, second;
};

struct alignas(MAP_ALIGNMENT) Map {
  long long words[16];
};

// No two neighbours have the same alignment, and each back end pads them in its own way.
template <int kTag>
KERNEL void echo(signed char a, Pair pair, GLOBAL long long* out, signed char b, signed char c,
                 short d, long long e, bool f, BY_VALUE Map map) {
  const long long values[] = {kTag, a, pair.first,   pair.second,  b, c, d,
                              e,    f, map.words[0], map.words[15]};
  for (int i = 0; i < 11; ++i) out[i] = values[i];
}

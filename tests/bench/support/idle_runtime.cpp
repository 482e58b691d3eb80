#include "tests/bench/support/idle_runtime.hpp"

#include "tests/doubles/library.hpp"

namespace stoker::bench {

Runtime idle_runtime(const fs::path& store) {
  const doubles::Library stays_open(STOKER_BINARY_DIR "/bench/libcuda.so.1");
  return Runtime({.settings = {{"BACKEND", "cuda"}, {"CACHE_DIR", store}}});
}

}  // namespace stoker::bench

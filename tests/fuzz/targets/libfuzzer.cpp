// Gives libFuzzer the target that STOKER_FUZZ_TARGET names.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "tests/fuzz/targets/target.hpp"

#ifndef STOKER_FUZZ_TARGET  // For an editor or a linter.
#define STOKER_FUZZ_TARGET expression_target
#endif

namespace {

const stoker::fuzz::Target& target() {
  static const stoker::fuzz::Target made = stoker::fuzz::STOKER_FUZZ_TARGET();
  return made;
}

}  // namespace

// Writes the seeds into the directory STOKER_FUZZ_CORPUS.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  const char* corpus = std::getenv("STOKER_FUZZ_CORPUS");
  for (std::size_t i = 0; corpus != nullptr && i < target().seeds.size(); ++i)
    stoker::write_file(stoker::fs::path(corpus) / ("seed-" + std::to_string(i)), target().seeds[i]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include <stoker/stoker.hpp>

#include "base/files.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

// A Runtime for the CPU with a store of its own.
struct Cpu {
  explicit Cpu(TextMap settings = {}) : runtime(options(std::move(settings))) {}

  // A kernel of a file in sources/.
  Kernel kernel(std::string_view file, std::string_view name) {
    return runtime.kernel(source(file), name);
  }

  static Source source(std::string_view file) {
    return read_source(fs::path(STOKER_SOURCE_DIR "/tests/runtime/backends/cpu/cuda/sources") /
                       file);
  }

  RuntimeOptions options(TextMap settings) const {
    settings.insert({{"TARGET", "host"}, {"CACHE_DIR", directory / "cache"}});
    TextMap environment = {{"TMPDIR", directory.path()}};
    for (const char* name : {"PATH", "CUDA_HOME"}) {
      if (const char* value = std::getenv(name)) environment[name] = value;
    }
    return {.settings = std::move(settings), .environment = std::move(environment)};
  }

  TempDirectory directory;
  Runtime runtime;
};

// One for all tests, so that each file is compiled once.
inline Cpu& cpu() {
  static Cpu shared(TextMap{{"CACHE_DIR", kSharedStore}});
  return shared;
}

}  // namespace stoker::test

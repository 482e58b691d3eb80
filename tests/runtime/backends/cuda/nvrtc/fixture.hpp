#pragma once

#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "base/text.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

// A kernel template k<N> whose symbol also shows the VALUE of the header value.h.
struct NvrtcBox : Sandbox {
  NvrtcBox() {
    settings.insert({{"USE_NVRTC", "1"}, {"TARGET", "sm_90a"}});
    write("far/value.h", "#define VALUE 1\n");
  }

  Source source(int n) const {
    return {.text = preamble + "\ntemplate <int N, int = VALUE> __global__ void k(float* x) {" +
                    body + "}\n",
            .entry = "k<" + std::to_string(n) + ">",
            .flags = flags,
            .include_dirs = {*this / "near", *this / "far"}};
  }

  Binary compile(const TextMap& more = {}) const {
    return Runtime(options(more)).compile(source(0));
  }

  // The VALUE that k<n> is compiled with.
  char value(Runtime& runtime, int n) const {
    const std::string symbol = runtime.compile(source(n)).symbol;
    return symbol.at(symbol.rfind("Li") + 2);
  }

  // The files below `directory` with this extension.
  std::vector<fs::path> files(const fs::path& directory, std::string_view extension) const {
    std::vector<fs::path> found;
    for (const auto& item : fs::recursive_directory_iterator(*this / directory)) {
      if (item.path().extension() == extension) found.push_back(item.path());
    }
    return found;
  }

  std::string preamble = "#include <value.h>";
  std::string body = "x[0] = x[1] * x[2] + N;";
  std::vector<std::string> flags;
};

}  // namespace stoker::test

#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>

#include <stoker/runtime.hpp>

#include "base/files.hpp"

namespace stoker::test {

// The store of the tests that do not care what is compiled already, in C++ and in Python. It lasts
// until the library is built again. Use it as `sandbox.settings["CACHE_DIR"] = kSharedStore`.
inline constexpr const char* kSharedStore = STOKER_BINARY_DIR "/tests/store";

// A directory with a store of its own, and the options of a Runtime that sees no more of the
// process's environment than where the compilers are.
class Sandbox {
 public:
  Sandbox();

  fs::path operator/(const fs::path& below) const { return directory_ / below; }
  // These return the file's path.
  std::string write(const fs::path& name, std::string_view text) const;
  std::string script(const fs::path& name, std::string_view body) const;

  // With `settings` on top of the sandbox's own.
  RuntimeOptions options(const TextMap& settings = {}) const;
  // All that its Runtimes have logged, a line each.
  std::string log() const;

  TextMap settings;
  TextMap environment;

 private:
  TempDirectory directory_;
  mutable std::mutex mutex_;
  mutable std::string log_;
};

std::size_t count_of(std::string_view text, std::string_view part);

// Fails the test if that takes minutes.
void await_file(const fs::path& file);

}  // namespace stoker::test

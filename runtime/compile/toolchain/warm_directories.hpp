#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/digest.hpp"
#include "runtime/action/inputs.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"

namespace stoker::compile {

// A work directory in which a toolchain has left a precompiled header. It may serve another entry
// of the same source for as long as `inputs` hold.
struct WarmDirectory {
  Digest key;
  std::shared_ptr<CompileDir::Directory> directory;
  action::Inputs inputs;
};

// The few that were used last. A directory serves one compile at a time, and only in the process
// that made it. Thread-safe.
class WarmDirectories {
 public:
  std::optional<WarmDirectory> take(const Digest& key);
  void put(WarmDirectory directory);

 private:
  std::mutex mutex_;
  int process_ = 0;
  std::vector<WarmDirectory> directories_;  // The oldest first.
};

}  // namespace stoker::compile

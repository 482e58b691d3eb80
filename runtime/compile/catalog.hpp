#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "runtime/compile/context.hpp"
#include "runtime/compile/finder.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// The binaries that a Runtime can have without compiling. Thread-safe.
class Catalog {
 public:
  explicit Catalog(Context& context)
      : context_(context), finder_(std::make_shared<Finder>(context)) {}

  std::optional<Artifact> find(const Request& request, bool with_log);

  std::shared_ptr<Finder> finder();
  // Forgets what was seen of toolchains and headers, and returns the Finder that starts afresh.
  std::shared_ptr<Finder> look_again();

  // Keeps what a failing store could not, so that this Runtime still compiles each kernel once.
  void keep(const Request& request, const Artifact& artifact);
  void forget_kept();

 private:
  Context& context_;
  std::mutex mutex_;
  std::shared_ptr<Finder> finder_;
  std::unordered_map<cache::Digest, Artifact> kept_;
};

// Tells requests apart within one process: the same recipe may find other headers in other folders.
cache::Digest local_key_of(const Request& request);

}  // namespace stoker::compile

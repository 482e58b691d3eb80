#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/compile/catalog.hpp"
#include "runtime/compile/context.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/core/settings.hpp"
#include "templates/engine/template.hpp"

namespace stoker::core {

// From templates and source to binaries: the half of a Runtime that needs no device. Thread-safe.
class Supplier {
 public:
  explicit Supplier(const RuntimeOptions& options);

  templates::Template find_template(std::string_view name);

  compile::Request request(const Source& source, const std::string& target) const;
  compile::Request request(const templates::Template& definition, const templates::Scope& scope,
                           const std::string& target) const;

  // Finds or compiles one kernel.
  Binary obtain(const compile::Request& request, bool with_log);
  // Reads the binary, and applies the settings that check and report kernels. Throws CompileError.
  Binary accept(const compile::Request& request, compile::Artifact artifact) const;

  void refresh();
  // Goes up with each refresh().
  std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

  const Settings settings;
  compile::Context context;
  compile::Catalog catalog;

 private:
  std::atomic<std::uint64_t> generation_ = 0;
  std::mutex mutex_;
  std::map<std::string, templates::Template, std::less<>> templates_;
};

}  // namespace stoker::core

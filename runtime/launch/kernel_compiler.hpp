#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/compile/binary_lookup.hpp"
#include "runtime/compile/context.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/scheduler/build.hpp"
#include "runtime/launch/tunings.hpp"
#include "runtime/settings/settings.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::core {

Miss describe_miss(const compile::Request& request, compile::MissReason reason);

// From templates and source to binaries: the half of a Runtime that needs no device. Thread-safe.
class KernelCompiler {
 public:
  explicit KernelCompiler(const RuntimeOptions& options);

  templates::Template find_template(std::string_view name);

  compile::Request request(const Source& source, const std::string& target) const;
  // `amend` may change what the template renders.
  compile::Request request(const templates::Template& definition, const templates::Scope& scope,
                           const std::string& target,
                           const std::function<void(Source&)>& amend = {}) const;

  // The same for one kernel after another of a plan. Most differ from the one before in their
  // entry alone, and then take over its flags and directories as they were settled.
  class Series {
   public:
    explicit Series(const KernelCompiler& compiler) : compiler_(compiler) {}

    compile::Request request(const templates::Template& definition, const templates::Scope& scope,
                             const std::string& target);

   private:
    const KernelCompiler& compiler_;
    // Both without the entry.
    std::optional<Source> last_source_;
    compile::Request last_request_;
  };

  // Hands the hits to `options.on_outcome`, tells the hook of the misses, and returns those.
  compile::Batch look_up(std::span<const compile::Request> requests,
                         const compile::BuildOptions& options);

  // Reads the binary, and applies the settings that check and report kernels. Throws CompileError.
  Binary accept(const compile::Request& request, compile::Outcome outcome) const;

  // Runs a part of a call that may wait, inside RuntimeOptions::around_wait.
  void may_wait(const std::function<void(const std::stop_token&)>& work) const;

  OnMiss policy() const { return policy_.load(std::memory_order_relaxed); }
  void seal(OnMiss policy, std::function<void(const Miss&)> hook);

  const RuntimeOptions& options() const { return options_; }
  void refresh();
  // Goes up with each refresh().
  std::uint64_t generation() const { return generation_.load(std::memory_order_acquire); }

  const Settings settings;
  compile::Context context;
  compile::BinaryLookup lookup;
  Tunings tunings{*this};

 private:
  std::shared_ptr<const std::function<void(const Miss&)>> miss_hook();

  const RuntimeOptions options_;
  std::atomic<OnMiss> policy_;
  std::atomic<std::uint64_t> generation_ = 0;
  std::mutex mutex_;
  std::map<std::string, templates::Template, std::less<>> templates_;
  // A relative path keeps its meaning through a refresh(), wherever the working directory has
  // moved.
  std::map<std::string, std::string, std::less<>> pinned_paths_;
  std::shared_ptr<const std::function<void(const Miss&)>> miss_hook_;
};

}  // namespace stoker::core

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <variant>
#include <vector>

#include "runtime/compile/context.hpp"
#include "runtime/compile/freshness.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// The binaries that a Runtime can have without compiling. Thread-safe.
class BinaryLookup {
 public:
  struct Missed {
    std::size_t index;
    MissReason reason;
  };

  explicit BinaryLookup(Context& context)
      : context_(context), checker_(std::make_shared<FreshnessChecker>(context)) {}

  // Hands over the hits and returns the misses. Both are counted, and logged under DEBUG.
  // `with_log` says whether a hit comes with the compiler's log.
  std::vector<Missed> look_up(std::span<const Request> requests, bool with_log,
                              const std::function<void(std::size_t, Artifact)>& on_hit);
  // One look, by what has been seen of toolchains and headers so far. It counts a hit, but no miss.
  std::variant<Artifact, MissReason> find(const Request& request, bool with_log);

  // Asks the remote tier for the `misses`, hands over and counts its hits, and returns the rest.
  std::vector<Missed> fetch(std::span<const Request> requests, std::vector<Missed> misses,
                            bool with_log,
                            const std::function<void(std::size_t, Artifact)>& on_hit);
  // Gives the remote tier what this machine has for the requests, and its notes, if it lacks them.
  void share(std::span<const Request> requests);

  std::shared_ptr<FreshnessChecker> checker();
  // Forgets what was seen of toolchains and headers.
  void look_again();

  // Keeps what a failing store could not, so that this Runtime still compiles each kernel once.
  // A binary whose compile began before the last forget_kept() may be stale, and is dropped.
  void keep(const Request& request, const Artifact& artifact, std::uint64_t epoch);
  void forget_kept();
  std::uint64_t epoch() const { return epoch_; }

 private:
  void log_lookup(const Request& request, bool hit);

  Context& context_;
  std::atomic<std::uint64_t> epoch_ = 0;
  std::mutex mutex_;
  std::shared_ptr<FreshnessChecker> checker_;
  std::unordered_map<Digest, Artifact> kept_;
};

}  // namespace stoker::compile

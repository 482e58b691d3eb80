#include "runtime/compile/freshness.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/compile/headers/header_list.hpp"

namespace stoker::compile {
namespace {

constexpr const char* kDamagedList = "its header list is damaged";

// One thread at a time, without a mutex: the holder runs a compiler, and a fork must not wait for
// that. The flag holds a process id, so a forked child finds it free.
class Turn {
 public:
  explicit Turn(std::atomic<int>& flag) : flag_(flag) {
    const int self = ::getpid();
    while (flag_.exchange(self) == self) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flag_ = 0; }

 private:
  std::atomic<int>& flag_;
};

std::string toolchain_difference(const Details& stored, const CompilerIdentity& now) {
  if (stored.toolchain != now.probe.version) {
    return fmt::format("the toolchain was {}, and is now {}", stored.toolchain, now.probe.version);
  }
  std::vector<std::string> changed;
  for (const auto& program : now.fingerprints) {
    if (std::ranges::find(stored.fingerprints, program) == stored.fingerprints.end())
      changed.push_back(program.first);
  }
  if (changed.empty()) return "the toolchain passes other options to its stages";
  return fmt::format("the toolchain has changed: {}", join(changed, ", "));
}

}  // namespace

const FreshnessChecker::Examined& FreshnessChecker::examined(const Recipe& recipe) {
  const Digest key = identity_key_of(recipe);
  const auto known = [&]() -> const Examined* {
    const Lock lock(mutex_);
    const auto found = toolchains_.find(key);
    return found == toolchains_.end() ? nullptr : &found->second;
  };
  if (const Examined* result = known()) return *result;
  const Turn turn(examining_process_);
  if (const Examined* result = known()) return *result;

  Examined result;
  try {
    result.toolchain = backend_for_(recipe.target).find_toolchain(env_.settings);
    result.identity = identify(*result.toolchain, recipe, env_, store_, stamps_);
  } catch (const ToolchainError& error) {
    result.problem = error.what();
    if (result.toolchain) {
      log_.warn_once(
          fmt::format("the compiler for {} does not work, so stored kernels are used "
                      "whichever compiler made them: {}",
                      recipe.target, result.problem));
    }
  }
  const Lock lock(mutex_);
  return toolchains_.emplace(key, std::move(result)).first->second;
}

const CompilerIdentity& FreshnessChecker::identity(const Recipe& recipe) {
  const Examined& result = examined(recipe);
  if (!result.problem.empty()) throw ToolchainError(result.problem);
  return result.identity;
}

std::vector<std::string> FreshnessChecker::header_differences(const Recipe& recipe,
                                                              const Examined& toolchain,
                                                              const Digest& headers,
                                                              std::size_t limit,
                                                              std::string_view list_text) {
  const CompilerInfo* probe = toolchain.problem.empty() ? &toolchain.identity.probe : nullptr;
  KeyBuilder key("header stamps/1");
  key.add("headers", headers).add("folders", directories_key_of(recipe));
  if (probe != nullptr) key.add("search", join(probe->search_path, "\n"));
  const Digest group = key.finish();
  const Digest verdict = key.add("limit", std::to_string(limit)).finish();
  if (const Lock lock(mutex_); verdicts_.contains(verdict)) return verdicts_[verdict];

  const auto list = list_text.empty() ? HeaderList::parse(store_.read(headers).value_or(""))
                                      : HeaderList::parse(list_text);
  if (!list) return {kDamagedList};
  stamps_.load(group);
  HeaderCheck result;
  {
    const Lock lock(mutex_);
    if (verdicts_.contains(verdict)) return verdicts_[verdict];
    result = check(*list, SearchPath(recipe, probe, view_), view_, limit);
    verdicts_[verdict] = result.differences;
  }
  if (result.differences.empty()) stamps_.save(group, result.stamps);
  return result.differences;
}

std::optional<MissReason> FreshnessChecker::obstacle(const Request& request,
                                                     const cache::Entry& entry,
                                                     std::string_view headers) {
  if (!entry.has_binary()) return MissReason::unknown_key;
  const Examined& toolchain = examined(request.recipe);
  if (toolchain.problem.empty() && toolchain.identity.digest != entry.toolchain) {
    return MissReason::toolchain;
  }
  const auto changes = header_differences(request.recipe, toolchain, entry.headers, 1, headers);
  if (changes.empty()) return std::nullopt;
  return changes.front() == kDamagedList ? MissReason::damaged : MissReason::headers;
}

std::optional<FreshnessChecker::Hit> FreshnessChecker::find(const Request& request,
                                                            MissReason* reason) {
  cache::Lookup stored = store_.find(request.key);
  if (reason != nullptr && !stored.failure.empty()) *reason = MissReason::damaged;
  for (cache::Entry& entry : stored.entries) {
    const std::optional<MissReason> stale = obstacle(request, entry);
    if (auto binary = stale ? std::nullopt : store_.read(entry.binary)) {
      return Hit{std::move(entry), std::move(*binary)};
    }
    if (reason != nullptr) *reason = std::max(*reason, stale.value_or(MissReason::damaged));
  }
  return std::nullopt;
}

std::vector<std::string> FreshnessChecker::differences(const Request& request,
                                                       const cache::Entry& entry,
                                                       std::size_t limit) {
  const Examined& toolchain = examined(request.recipe);
  std::vector<std::string> result =
      header_differences(request.recipe, toolchain, entry.headers, limit);
  if (toolchain.problem.empty() && toolchain.identity.digest != entry.toolchain) {
    const Details stored = Details::parse(store_.read(entry.metadata).value_or(""));
    result.insert(result.begin(), toolchain_difference(stored, toolchain.identity));
  }
  return result;
}

}  // namespace stoker::compile

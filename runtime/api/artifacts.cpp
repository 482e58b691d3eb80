#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include <stoker/artifacts.hpp>

#include "cache/cache.hpp"
#include "runtime/action/cache_config.hpp"
#include "runtime/action/event_log.hpp"
#include "runtime/action/log.hpp"
#include "runtime/jits/artifact_files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker {

struct ArtifactClaim::State {
  cache::Claims claims;
};

ArtifactClaim::ArtifactClaim(std::unique_ptr<State> state) : state_(std::move(state)) {}
ArtifactClaim::ArtifactClaim(ArtifactClaim&&) noexcept = default;
ArtifactClaim& ArtifactClaim::operator=(ArtifactClaim&&) noexcept = default;
ArtifactClaim::~ArtifactClaim() = default;

struct Artifacts::State {
  using Clock = std::chrono::steady_clock;

  struct Found {
    cache::Entry entry;
    ArtifactFiles files;
  };

  State(std::string jit, const RuntimeOptions& options)
      : jit(std::move(jit)),
        settings(options),
        around_wait(options.around_wait),
        events(settings.variable(action::kEventLogVariable)),
        log(options.log, settings.debug),
        store(action::cache_config(settings, log)) {}

  Digest digest(std::string_view key) const {
    return KeyBuilder("artifact/1").add("jit", jit).add("key", key).finish();
  }

  std::optional<Found> find_here(const Digest& key) {
    for (cache::Entry& entry : store.find(key).entries) {
      const auto blob = store.read(entry.binary);
      if (auto files = blob ? jits::unpack_files(*blob) : std::nullopt)
        return Found{std::move(entry), std::move(*files)};
    }
    return std::nullopt;
  }

  std::optional<Found> find(const Digest& key) {
    std::optional<Found> found = find_here(key);
    if (found) return found;
    store.refresh();
    found = find_here(key);
    if (found || !store.has_remote()) return found;
    store.fetch({&key, 1}, {.wants = [&](auto&&...) { return !found; },
                            .take =
                                [&](std::size_t, const cache::Entry& entry, std::string_view blob,
                                    std::string_view) {
                                  if (auto files = jits::unpack_files(blob))
                                    found = {entry, std::move(*files)};
                                }});
    return found;
  }

  void count_hit(const cache::Entry& entry, Clock::time_point start) {
    store.touch(entry);
    action::log_event(events,
                      {.jit = jit,
                       .outcome = action::Outcome::hit,
                       .name = entry.name,
                       .seconds_spent = std::chrono::duration<double>(Clock::now() - start).count(),
                       .seconds_saved = entry.compile_seconds});
  }

  // Before any compile. `reason` says why the store does not serve it.
  void apply_miss_policy(std::string_view name, std::string_view reason) const {
    const std::string message = fmt::format("{}'s {}: {}", jit, name, reason);
    if (settings.on_miss == OnMiss::warn) log.warn(message);
    if (settings.on_miss != OnMiss::error) return;
    action::log_event(events, {.jit = jit,
                               .outcome = action::Outcome::refused,
                               .name = std::string(name),
                               .reason = std::string(reason)});
    throw MissError(message + ", and ON_MISS forbids compiling it");
  }

  // Returns with the claim, or without it if its owner takes too long. Throws Cancelled.
  void wait_for_claim(cache::Claims& claims, const Digest& key, std::string_view name) const {
    using namespace std::chrono_literals;
    const auto deadline = Clock::now() + settings.compile_timeout;
    bool claimed = false;
    bool stopped = true;
    const auto wait = [&](const std::stop_token& stop) {
      for (auto pause = 2ms; !claimed && !stop.stop_requested() && Clock::now() < deadline;
           pause = std::min(2 * pause, 20ms)) {
        std::this_thread::sleep_for(pause);
        claimed = claims.try_claim(key);
      }
      stopped = stop.stop_requested();
    };
    around_wait ? around_wait(wait) : wait({});
    if (stopped) throw Cancelled();
    if (!claimed) {
      log.warn(fmt::format("{} has not finished {} within COMPILE_TIMEOUT; compiling it here",
                           claims.owner(key), name));
    }
  }

  const std::string jit;
  const Settings settings;
  const decltype(RuntimeOptions::around_wait) around_wait;
  const fs::path events;
  const action::Log log;
  cache::Cache store;
};

Artifacts::Artifacts(std::string jit, const RuntimeOptions& options) {
  if (jit.empty()) throw InputError("the JIT's name is empty; expected one such as \"Triton\"");
  state_ = std::make_unique<State>(std::move(jit), options);
}
Artifacts::Artifacts(Artifacts&&) noexcept = default;
Artifacts& Artifacts::operator=(Artifacts&&) noexcept = default;
Artifacts::~Artifacts() = default;

std::optional<ArtifactFiles> Artifacts::get(std::string_view key) const {
  const auto start = State::Clock::now();
  auto found = state_->find(state_->digest(key));
  if (!found) return std::nullopt;
  state_->count_hit(found->entry, start);
  return std::move(found->files);
}

std::optional<std::vector<std::string>> Artifacts::extract(std::string_view key,
                                                           const fs::path& directory) const {
  const auto start = State::Clock::now();
  const Digest digest = state_->digest(key);
  if (const auto entries = state_->store.find(digest).entries; !entries.empty()) {
    if (auto names = jits::placed_files(directory, entries.front().binary)) {
      state_->count_hit(entries.front(), start);
      return names;
    }
  }

  const auto found = state_->find(digest);
  if (!found) return std::nullopt;
  try {
    jits::place_files(directory, found->entry.binary, found->files);
  } catch (const StoreError& error) {
    state_->log.warn(fmt::format("{}; {} counts as a miss", error.what(), found->entry.name));
    return std::nullopt;
  }
  state_->count_hit(found->entry, start);
  std::vector<std::string> names;
  for (const auto& [name, bytes] : found->files) names.push_back(name);
  return names;
}

std::optional<ArtifactClaim> Artifacts::claim(std::string_view key, std::string_view name) const {
  const Digest digest = state_->digest(key);
  auto claim = std::make_unique<ArtifactClaim::State>(state_->store.claims());
  const bool may_compile = state_->settings.on_miss != OnMiss::error;
  if (may_compile && !claim->claims.try_claim(digest))
    state_->wait_for_claim(claim->claims, digest, name);
  if (state_->find(digest)) return std::nullopt;
  state_->apply_miss_policy(name, "it is not in the store");
  return ArtifactClaim(std::move(claim));
}

void Artifacts::put(std::string_view key, std::string_view name, const ArtifactFiles& files,
                    double compile_seconds) const {
  if (!(compile_seconds >= 0 && compile_seconds < 1e9))
    throw InputError(
        fmt::format("compile_seconds is {}; expected a duration from 0", compile_seconds));
  cache::Record record;
  record.key = state_->digest(key);
  record.binary = jits::pack_files(files);
  record.name = name;
  record.kind = cache::EntryKind::artifact;
  record.jit = state_->jit;
  record.compile_seconds = compile_seconds;
  const bool stored = state_->store.put({&record, 1});
  state_->store.publish();
  action::log_event(state_->events,
                    {.jit = state_->jit,
                     .outcome = stored ? action::Outcome::compiled : action::Outcome::passed_on,
                     .name = record.name,
                     .reason = stored ? "" : "the store cannot be written",
                     .seconds_spent = compile_seconds});
}

void Artifacts::pass_on(std::string_view name, std::string_view reason) const {
  state_->apply_miss_policy(name, reason);
  action::log_event(state_->events, {.jit = state_->jit,
                                     .outcome = action::Outcome::passed_on,
                                     .name = std::string(name),
                                     .reason = std::string(reason)});
}

}  // namespace stoker

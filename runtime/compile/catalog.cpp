#include "runtime/compile/catalog.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/compile/explain.hpp"
#include "runtime/compile/inspection.hpp"

namespace stoker::compile {

std::vector<Catalog::Missed> Catalog::look_up(
    std::span<const Request> requests, bool with_log,
    const std::function<void(std::size_t, Artifact)>& on_hit) {
  if (requests.empty()) return {};
  const Span span(context_.trace, "look up", name_of(requests.front(), requests.size()));
  std::vector<Missed> misses(requests.size());
  for (std::size_t i = 0; i < misses.size(); ++i) misses[i].index = i;
  const auto is_hit = [&](Missed& miss) {
    if (context_.cancelled) throw Cancelled();
    auto result = find(requests[miss.index], with_log);
    if (const auto* reason = std::get_if<MissReason>(&result)) {
      miss.reason = *reason;
      return false;
    }
    log_lookup(requests[miss.index], true);
    on_hit(miss.index, std::get<Artifact>(std::move(result)));
    return true;
  };
  std::erase_if(misses, is_hit);
  if (misses.empty()) return misses;

  // What was seen earlier may be out of date: a bundle published since, a header put back since.
  context_.store.refresh();
  if (std::ranges::any_of(
          misses, [](const Missed& miss) { return miss.reason != MissReason::unknown_key; }))
    look_again();
  std::erase_if(misses, is_hit);
  for (const Missed& miss : misses) {
    ++context_.misses[static_cast<std::size_t>(miss.reason)];
    log_lookup(requests[miss.index], false);
  }
  return misses;
}

std::variant<Artifact, MissReason> Catalog::find(const Request& request, bool with_log) {
  MissReason reason = MissReason::unknown_key;
  // A dump needs the front end's output, which is not stored.
  if (auto hit = finder()->find(request, &reason);
      hit && !lacks_dump(request, hit->binary, context_.settings)) {
    ++(hit->entry.in_bundle ? context_.bundle_hits : context_.store_hits);
    context_.store.touch(hit->entry);
    Artifact artifact{.binary = std::move(hit->binary), .symbol = std::move(hit->entry.symbol)};
    if (with_log)
      artifact.log = Details::parse(context_.store.read(hit->entry.details).value_or("")).log;
    return artifact;
  }
  const Lock lock(mutex_);
  const auto kept = kept_.empty() ? kept_.end() : kept_.find(request.local_key());
  if (kept == kept_.end()) return reason;
  return kept->second;
}

void Catalog::log_lookup(const Request& request, bool hit) {
  if (!context_.settings.debug) return;
  const std::string reasons =
      hit ? "" : ": " + join(explain_miss(request, *finder(), context_), "; ");
  context_.log(LogLevel::debug,
               fmt::format("{} {} for {}, key {}{}", hit ? "hit" : "miss", request.name(),
                           request.recipe.target, request.key.hex(), reasons));
}

std::shared_ptr<Finder> Catalog::finder() {
  const Lock lock(mutex_);
  return finder_;
}

void Catalog::look_again() {
  auto fresh = std::make_shared<Finder>(context_);
  const Lock lock(mutex_);
  finder_.swap(fresh);
}

void Catalog::keep(const Request& request, const Artifact& artifact, std::uint64_t epoch) {
  const Lock lock(mutex_);
  if (epoch != epoch_) return;
  (kept_[request.local_key()] = artifact).was_compiled = false;
}

void Catalog::forget_kept() {
  const Lock lock(mutex_);
  kept_.clear();
  ++epoch_;
}

}  // namespace stoker::compile

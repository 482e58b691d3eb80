#include "runtime/compile/catalog.hpp"

#include "base/fork.hpp"
#include "runtime/compile/inspection.hpp"

namespace stoker::compile {

cache::Digest local_key_of(const Request& request) {
  return cache::KeyBuilder("request/1")
      .add("key", request.key)
      .add("folders", folders_key_of(request.recipe))
      .finish();
}

std::optional<Artifact> Catalog::find(const Request& request, bool with_log) {
  // A dump needs the front end's output, which is not stored.
  if (auto hit = finder()->find(request);
      hit && !lacks_dump(request, hit->binary, context_.settings)) {
    ++context_.store_hits;
    context_.store.touch(hit->entry);
    Artifact artifact{.binary = std::move(hit->binary), .symbol = std::move(hit->entry.symbol)};
    if (with_log)
      artifact.log = Details::parse(context_.store.read(hit->entry.details).value_or("")).log;
    return artifact;
  }
  const Lock lock(mutex_);
  const auto kept = kept_.find(local_key_of(request));
  return kept == kept_.end() ? std::nullopt : std::optional(kept->second);
}

std::shared_ptr<Finder> Catalog::finder() {
  const Lock lock(mutex_);
  return finder_;
}

std::shared_ptr<Finder> Catalog::look_again() {
  const Lock lock(mutex_);
  return finder_ = std::make_shared<Finder>(context_);
}

void Catalog::keep(const Request& request, const Artifact& artifact) {
  const Lock lock(mutex_);
  (kept_[local_key_of(request)] = artifact).was_compiled = false;
}

void Catalog::forget_kept() {
  const Lock lock(mutex_);
  kept_.clear();
}

}  // namespace stoker::compile

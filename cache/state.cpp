#include "cache/state.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace stoker::cache {
namespace {

// The program may change its working folder later.
Config with_absolute_paths(Config config) {
  const auto anchor = [](fs::path& path) {
    std::error_code ignored;
    if (!path.empty()) path = fs::absolute(path, ignored);
    while (path.has_relative_path() && !path.has_filename()) path = path.parent_path();
  };
  std::ranges::for_each(config.locations, anchor);
  std::erase(config.locations, fs::path());
  anchor(config.default_folder);
  anchor(config.temp_folder);
  return config;
}

}  // namespace

Stack::Stack(Layout planned, const Config& config, Backlog& backlog, Trust& trust,
             Warnings& warnings)
    : layout(std::move(planned)) {
  for (const Layout::Place& place : layout.layers) {
    Layer* layer = layers.emplace_back(std::make_unique<Layer>(place, trust, warnings)).get();
    if (place.access == Access::owner) store_layer = layer;
    if (place.location == layout.shared) shared_layer = layer;
  }
  if (layout.store) store.emplace(*layout.store, config, backlog, warnings);
  if (layout.shared) shared.emplace(*layout.shared, *layout.store);
}

void Stack::refresh() const {
  for (const auto& layer : layers) layer->refresh();
}

std::optional<PackedBlob> Stack::read_packed(const Digest& blob) const {
  for (const auto& layer : layers) {
    if (std::optional<PackedBlob> packed = layer->read_packed(blob)) return packed;
  }
  return std::nullopt;
}

Cache::State::State(Config given)
    : config(with_absolute_paths(std::move(given))),
      shared_warnings(std::make_shared<Warnings>(config.warn)),
      trust(config.keys, warnings),
      hook({.in_child = [this] {
        unpublished.clear();
        unshared.clear();
      }}) {
  if (config.remote) {
    remote.emplace(std::make_shared<Server>(*config.remote, shared_warnings), trust);
  }
}

std::shared_ptr<Stack> Cache::State::stack(Intent intent) {
  const Lock lock(mutex);
  if (settled || (current && intent == Intent::read)) return current;
  Layout layout = lay_out(config, intent);
  if (!current || layout != current->layout) {
    current = std::make_shared<Stack>(std::move(layout), config, backlog, trust, warnings);
  }
  // With no store at all, the next write looks again.
  settled = intent == Intent::write && current->store;
  if (current->layout.distrusts) warn_of_stand_in(*current);
  return current;
}

void Cache::State::warn_of_stand_in(const Stack& stack) {
  const Layout& layout = stack.layout;
  if (layout.complaint.empty()) return;
  const std::string outcome =
      layout.store ? fmt::format("kept in {}", layout.store->path.string()) : "not kept";
  warnings.add(
      Warnings::Kind::no_folder,
      fmt::format("{}; new kernels are {}. Set CACHE_DIR to a folder that you can write to",
                  layout.complaint, outcome));
}

bool Cache::State::search(Stack& stack, Layer& layer, const Layer::Visitor& visit) {
  std::optional<Injury> injury;
  const bool found = layer.search(visit, injury);
  if (!injury) return found;
  try {
    warnings.add(Warnings::Kind::damaged, stack.store->repair(*injury));
  } catch (const StoreError& error) {
    warnings.add(Warnings::Kind::damaged, fmt::format("{} is damaged, and the repair failed: {}",
                                                      injury->file.string(), error.what()));
    return found;
  }
  layer.refresh();
  return found || layer.search(visit, injury);
}

std::vector<Entry> Cache::State::signed_copies(std::span<const Entry> entries,
                                               const BlobSource& source) const {
  std::vector<Entry> copies(entries.begin(), entries.end());
  Unpacker unpacker;
  const Trust::Blobs contents = [&](const Digest& digest) {
    const std::optional<PackedBlob> blob = source(digest);
    return blob ? unpacker.unpack(blob->data, blob->size) : std::nullopt;
  };
  for (Entry& entry : copies) {
    if (!entry.imported) trust.sign(entry, contents);
  }
  return copies;
}

void Cache::State::queue_for_publishing(std::span<const Entry> entries, Origin origin) {
  const Lock lock(mutex);
  for (const Entry& entry : entries) {
    if (origin == Origin::made) unpublished.erase(row_id(entry));
    unpublished.try_emplace(row_id(entry), entry, origin);
  }
}

void Cache::State::publish(Stack& stack) {
  decltype(unpublished) queue;
  {
    const Lock lock(mutex);
    queue.swap(unpublished);
  }
  if (queue.empty() || !stack.shared) return;

  const auto holds = [&](Layer& layer, const Entry& entry) {
    // An unsigned copy is of no use to the machines that check.
    const bool needs_signature = &layer == stack.shared_layer && !trust.signer_of(entry).empty();
    return search(stack, layer, [&](Reader& reader) {
      return std::ranges::any_of(reader.find(entry.key), [&](const Entry& held) {
        return row_id(held) == row_id(entry) && !(needs_signature && held.signature.empty());
      });
    });
  };
  stack.shared_layer->refresh();
  std::vector<Entry> entries;
  for (const auto& [id, queued] : queue) {
    const auto& [entry, origin] = queued;
    if (!holds(*stack.store_layer, entry)) continue;
    if (origin == Origin::made || !holds(*stack.shared_layer, entry)) entries.push_back(entry);
  }
  if (entries.empty()) return;

  fs::path bundle;
  try {
    const BlobSource source = [&](const Digest& blob) { return stack.read_packed(blob); };
    bundle = stack.shared->publish(signed_copies(entries, source), source);
  } catch (const StoreError&) {
    queue_for_publishing(entries, Origin::made);
    throw;
  }
  stack.shared_layer->refresh();
  stack.shared->tidy(config.max_bytes, bundle);
}

}  // namespace stoker::cache

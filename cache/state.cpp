#include "cache/state.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cache/bundle/fetched.hpp"
#include "cache/local/file_names.hpp"
#include "cache/locks/lock_file.hpp"

namespace stoker::cache {
namespace {

// The program may change its working directory later.
Config with_absolute_paths(Config config) {
  const auto anchor = [](fs::path& path) {
    if (is_reference(path.native())) return;
    std::error_code ignored;
    if (!path.empty()) path = fs::absolute(path, ignored);
    while (path.has_relative_path() && !path.has_filename()) path = path.parent_path();
  };
  std::ranges::for_each(config.locations, anchor);
  std::erase(config.locations, fs::path());
  anchor(config.default_directory);
  anchor(config.temp_directory);
  return config;
}

}  // namespace

OpenStores::OpenStores(Locations planned, const Config& config, DeferredWrites& deferred,
                       Trust& trust, Warnings& warnings)
    : layout(std::move(planned)) {
  for (const Locations::Place& place : layout.tiers) {
    ReadTier* tier = tiers.emplace_back(std::make_unique<ReadTier>(place, trust, warnings)).get();
    if (place.access == Access::owner) store_tier = tier;
    if (place.location == layout.shared) shared_tier = tier;
  }
  if (layout.store) store.emplace(*layout.store, config, deferred, warnings);
  if (layout.shared) shared.emplace(*layout.shared, *layout.store);
}

void OpenStores::refresh() const {
  for (const auto& tier : tiers) tier->refresh();
}

std::optional<PackedBlob> OpenStores::read_packed(const Digest& blob) const {
  for (const auto& tier : tiers) {
    if (std::optional<PackedBlob> packed = tier->read_packed(blob)) return packed;
  }
  return std::nullopt;
}

Cache::State::State(Config given)
    : config(with_absolute_paths(std::move(given))),
      shared_warnings(std::make_shared<Warnings>(config.warn)),
      trust(config.keys, warnings),
      has_layers_to_fetch(std::ranges::any_of(
          config.locations, [](const fs::path& path) { return is_reference(path.native()); })),
      hook({.in_child = [this] {
        unpublished.clear();
        unshared.clear();
      }}) {
  if (config.remote) {
    remote.emplace(RemoteStore::open(*config.remote, config.network, shared_warnings), trust);
  }
}

std::shared_ptr<OpenStores> Cache::State::stores(Intent intent) {
  if (!has_layers_to_fetch) return open_stores(intent);
  // No lock is held over the fetch. Other threads that come meanwhile wait as other processes do.
  std::shared_ptr<OpenStores> opened = open_stores(Intent::write);
  fetch_layers(*opened);
  has_layers_to_fetch = false;
  return opened;
}

void Cache::State::fetch_layers(const OpenStores& stores) {
  for (const Locations::Place& place : stores.layout.tiers) {
    if (place.reference.empty()) continue;
    warnings.attempt(Warnings::Kind::not_fetched, "Stoker carries on without that layer", [&] {
      const Reference reference = Reference::parse(place.reference);
      if (!stores.layout.store) {
        throw StoreError(fmt::format("there is no directory to keep {} in", reference.shown));
      }
      const auto open_locks = [file = stores.layout.store->path / kLockName] {
        return open_lock_file(file);
      };
      fetch_once(reference, place.location.path, config.network, Claims(open_locks));
    });
  }
}

std::shared_ptr<OpenStores> Cache::State::open_stores(Intent intent) {
  const Lock lock(mutex);
  if (settled || (current && intent == Intent::read)) return current;
  Locations layout = lay_out(config, intent);
  if (!current || layout != current->layout) {
    current = std::make_shared<OpenStores>(std::move(layout), config, deferred, trust, warnings);
  }
  // With no store at all, the next write looks again.
  settled = intent == Intent::write && current->store;
  if (current->layout.distrusts) warn_of_temp_store(*current);
  return current;
}

void Cache::State::warn_of_temp_store(const OpenStores& stores) {
  const Locations& layout = stores.layout;
  if (layout.complaint.empty()) return;
  used_temp_store = true;
  const std::string outcome =
      layout.store ? fmt::format("kept in {}", layout.store->path.string()) : "not kept";
  warnings.add(
      Warnings::Kind::no_directory,
      fmt::format("{}; new kernels are {}. Set CACHE_DIR to a directory that you can write to",
                  layout.complaint, outcome));
}

ReadTier::Result Cache::State::search(OpenStores& stores, ReadTier& tier,
                                      const ReadTier::Visitor& visit) {
  ReadTier::Result result = tier.search(visit);
  if (!result.corruption) return result;
  try {
    warnings.add(Warnings::Kind::damaged, stores.store->repair(*result.corruption));
  } catch (const StoreError& error) {
    result.failure = fmt::format("{} is damaged, and the repair failed: {}",
                                 result.corruption->file.string(), error.what());
    warnings.add(Warnings::Kind::damaged, result.failure);
    return result;
  }
  tier.refresh();
  return result.found ? result : tier.search(visit);
}

std::vector<Entry> Cache::State::signed_copies(std::span<const Entry> entries,
                                               const BlobSource& source) const {
  std::vector<Entry> copies(entries.begin(), entries.end());
  const Trust::Blobs contents = [&](const Digest& digest) {
    const std::optional<PackedBlob> blob = source(digest);
    return blob ? blob->unpack() : std::nullopt;
  };
  for (Entry& entry : copies) {
    if (!entry.imported) trust.sign(entry, contents);
  }
  return copies;
}

void Cache::State::queue_for_publishing(std::span<const Entry> entries, Occasion occasion) {
  const Lock lock(mutex);
  for (const Entry& entry : entries) {
    if (occasion == Occasion::made) unpublished.erase(row_id(entry));
    unpublished.try_emplace(row_id(entry), entry, occasion);
  }
}

void Cache::State::publish(OpenStores& stores) {
  decltype(unpublished) queue;
  {
    const Lock lock(mutex);
    queue.swap(unpublished);
  }
  if (queue.empty() || !stores.shared) return;

  const auto holds = [&](ReadTier& tier, const Entry& entry) {
    // An unsigned copy is of no use to the machines that check.
    const bool needs_signature = &tier == stores.shared_tier && !trust.signer_of(entry).empty();
    return search(stores, tier,
                  [&](Reader& reader) {
                    return std::ranges::any_of(reader.find(entry.key), [&](const Entry& held) {
                      return row_id(held) == row_id(entry) &&
                             !(needs_signature && held.signature.empty());
                    });
                  })
        .found;
  };
  stores.shared_tier->refresh();
  std::vector<Entry> entries;
  for (const auto& [id, queued] : queue) {
    const auto& [entry, occasion] = queued;
    if (!holds(*stores.store_tier, entry)) continue;
    if (occasion == Occasion::made || !holds(*stores.shared_tier, entry)) entries.push_back(entry);
  }
  if (entries.empty()) return;

  fs::path bundle;
  try {
    const BlobSource source = [&](const Digest& blob) { return stores.read_packed(blob); };
    bundle = stores.shared->publish(signed_copies(entries, source), source);
  } catch (const StoreError&) {
    queue_for_publishing(entries, Occasion::made);
    throw;
  }
  stores.shared_tier->refresh();
  stores.shared->tidy(config.max_bytes, bundle);
}

}  // namespace stoker::cache

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/fork.hpp"
#include "cache/bundle/shared_directory.hpp"
#include "cache/cache.hpp"
#include "cache/local/deferred_writes.hpp"
#include "cache/local/store.hpp"
#include "cache/locations.hpp"
#include "cache/read_tier.hpp"
#include "cache/remote/remote.hpp"
#include "cache/signing/trust.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// The readers and writers of the configured locations.
struct OpenStores {
  OpenStores(Locations planned, const Config& config, DeferredWrites& deferred, Trust& trust,
             Warnings& warnings);

  void refresh() const;
  // A blob from any layer, for copying.
  std::optional<PackedBlob> read_packed(const Digest& blob) const;

  const Locations layout;
  std::vector<std::unique_ptr<ReadTier>> tiers;
  // These two point into `tiers`, if there is a store and a shared directory.
  ReadTier* store_tier = nullptr;
  ReadTier* shared_tier = nullptr;
  std::optional<Store> store;
  std::optional<SharedDirectory> shared;
};

// What the request path (cache.cpp, remote_sync.cpp) and maintenance.cpp share.
struct Cache::State {
  explicit State(Config given);

  // The first write settles the layout for good. Until then it is a guess.
  // The first call also fetches the layers that are references.
  std::shared_ptr<OpenStores> stores(Intent intent);
  std::shared_ptr<OpenStores> open_stores(Intent intent);
  void fetch_layers(const OpenStores& stores);
  // Searches one layer, and repairs the store if the search shows that it is damaged.
  ReadTier::Result search(OpenStores& stores, ReadTier& tier, const ReadTier::Visitor& visit);
  // Says where kernels go if no location takes them.
  void warn_of_temp_store(const OpenStores& stores);

  // For Claims and JobSlot, which may outlive the Cache.
  std::function<Descriptor()> lock_opener();

  // A used entry is published too if the shared directory lacks it, since its maker may have been
  // killed first. A new one always is, since it may be replacing a damaged copy.
  enum class Occasion { used, made };
  void queue_for_publishing(std::span<const Entry> entries, Occasion occasion);
  // Throws StoreError, and keeps the queue for another try.
  void publish(OpenStores& stores);

  // Entries as they leave the machine: those that were compiled here are signed.
  std::vector<Entry> signed_copies(std::span<const Entry> entries, const BlobSource& source) const;

  bool shares() const { return remote && !config.remote->read_only; }
  void keep_fetched(std::span<const Entry> entries, const Remote::Blobs& blobs);
  // What the server does not take waits for share_again().
  void upload(std::span<const Entry> entries, const BlobSource& source);
  void share(std::span<const Entry> entries);
  void share_again();

  // The distinct entries of one layer.
  std::vector<Entry> entries_in(OpenStores& stores, ReadTier& tier);
  TransferReport import_from(const Locations::Place& place);
  // Runs `from_store`, and brings a shared directory down to `shared_bytes`.
  RemovalReport remove(const std::function<RemovalReport(Store&)>& from_store,
                       std::uint64_t shared_bytes);

  const Config config;
  const std::shared_ptr<Warnings> shared_warnings;  // With Claims.
  Warnings& warnings = *shared_warnings;
  Trust trust;
  std::optional<Remote> remote;
  std::atomic<std::uint64_t> uploads = 0;
  DeferredWrites deferred;
  std::atomic<bool> has_layers_to_fetch;

  std::mutex mutex;
  std::shared_ptr<OpenStores> current;
  bool settled = false;
  std::map<std::int64_t, std::pair<Entry, Occasion>> unpublished;
  std::map<std::int64_t, Entry> unshared;
  // See Cache::write_failure().
  std::atomic<bool> used_temp_store = false;
  std::string put_failure;
  std::string publish_failure;
  // Takes the place of the lock file where no directory can hold one.
  std::shared_ptr<Descriptor> locks_in_memory;
  ForkHook hook;
};

}  // namespace stoker::cache

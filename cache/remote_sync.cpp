// The parts of Cache that deal with the remote tier.

#include <algorithm>
#include <iterator>
#include <utility>

#include "cache/cache.hpp"
#include "cache/state.hpp"

namespace stoker::cache {
namespace {

// What goes into one round trip.
constexpr std::size_t kMostKeys = 256;
constexpr std::uint64_t kMostBytes = std::uint64_t{4} << 20;
// What waits for the server's return.
constexpr std::size_t kMostUnshared = 10'000;

}  // namespace

void Cache::State::keep_fetched(std::span<const Entry> entries, const Remote::Blobs& blobs) {
  if (entries.empty()) return;
  warnings.attempt(Warnings::Kind::not_stored, "fetched kernels are not stored", [&] {
    const auto stores = this->stores(Intent::write);
    warn_of_temp_store(*stores);
    if (!stores->store) return;
    const BlobSource source = [&](const Digest& digest) -> std::optional<PackedBlob> {
      const auto blob = blobs.find(digest);
      if (blob == blobs.end()) return std::nullopt;
      return blob->second.packed;
    };
    stores->store->add(entries, source, IfPresent::keep);
    stores->store_tier->refresh();
    if (stores->shared) queue_for_publishing(entries, Occasion::used);
  });
}

void Cache::fetch(std::span<const Digest> keys, const Taker& taker) {
  std::optional<Remote>& remote = state_->remote;
  Remote::Blobs header_lists;
  for (std::size_t first = 0; remote && first < keys.size(); first += kMostKeys) {
    const auto offers = remote->find(keys.subspan(first, std::min(kMostKeys, keys.size() - first)));
    std::vector<Digest> digests;
    for (const auto& entries : offers) {
      for (const Entry& entry : entries) digests.push_back(entry.headers);
    }
    remote->read(digests, 0, header_lists);

    std::vector<Entry> chosen;
    std::vector<std::size_t> indices;
    for (std::size_t i = 0; i < offers.size(); ++i) {
      for (const Entry& entry : offers[i]) {
        const auto list = header_lists.find(entry.headers);
        if (list == header_lists.end() || !taker.wants(first + i, entry, list->second.bytes))
          continue;
        chosen.push_back(entry);
        indices.push_back(first + i);
      }
    }

    in_steps(chosen, kMostBytes, [&](std::span<const Entry> entries) {
      std::uint64_t bytes = 0;
      Remote::Blobs blobs;
      digests.clear();
      for (const Entry& entry : entries) {
        blobs.try_emplace(entry.headers, header_lists.at(entry.headers));
        digests.insert(digests.end(), {entry.binary, entry.metadata});
        bytes += entry.binary_bytes;
      }
      remote->read(digests, bytes, blobs);
      const auto is_whole = [&](const Entry& entry) {
        return blobs.contains(entry.binary) && blobs.contains(entry.metadata);
      };
      std::vector<Entry> whole;
      std::ranges::copy_if(entries, std::back_inserter(whole), is_whole);
      state_->keep_fetched(whole, blobs);
      for (const Entry& entry : entries) {
        if (!is_whole(entry)) continue;
        taker.take(indices[&entry - chosen.data()], entry, blobs.at(entry.binary).bytes,
                   blobs.at(entry.metadata).bytes);
      }
    });
    state_->warnings.deliver();
  }
}

void Cache::State::upload(std::span<const Entry> entries, const BlobSource& source) {
  if (!shares()) return;
  in_steps(entries, kMostBytes, [&](std::span<const Entry> some) {
    std::size_t written = 0;
    if (remote->server()->is_in_use()) written = remote->write(signed_copies(some, source), source);
    uploads += written;
    if (written == some.size()) return;
    const Lock lock(mutex);
    for (const Entry& entry : some) {
      if (unshared.size() < kMostUnshared) unshared[row_id(entry)] = entry;
    }
  });
}

void Cache::State::share(std::span<const Entry> entries) {
  if (!shares()) return;
  const auto stores = this->stores(Intent::read);
  const BlobSource source = [&](const Digest& blob) { return stores->read_packed(blob); };
  for (std::size_t first = 0; first < entries.size(); first += kMostKeys) {
    const auto some = entries.subspan(first, std::min(kMostKeys, entries.size() - first));
    const std::vector<Entry> absent = remote->lacking(some);
    const std::uint64_t errors = remote->server()->errors();
    in_steps(absent, kMostBytes, [&](std::span<const Entry> step) {
      // A full server would be sent everything, and refuse it all.
      if (remote->server()->errors() == errors) upload(step, source);
    });
    if (remote->server()->errors() != errors) return;
  }
}

void Cache::State::share_again() {
  if (!shares() || !remote->server()->is_in_use()) return;
  std::vector<Entry> entries;
  {
    const Lock lock(mutex);
    for (const auto& [id, entry] : unshared) entries.push_back(entry);
  }
  if (entries.empty()) return;
  const std::uint64_t errors = remote->server()->errors();
  share(entries);
  if (remote->server()->errors() != errors) return;
  const Lock lock(mutex);
  for (const Entry& entry : entries) unshared.erase(row_id(entry));
}

void Cache::share(std::span<const Entry> entries) {
  state_->warnings.attempt(Warnings::Kind::remote, "kernels are not shared",
                           [&] { state_->share(entries); });
}

bool Cache::has_remote() const { return state_->remote.has_value(); }

std::optional<RemoteStatus> Cache::remote_status() const {
  if (!state_->remote) return std::nullopt;
  return state_->remote->status();
}

Cache::Counts Cache::counts() const {
  return {.uploads = state_->uploads,
          .remote_errors = state_->remote ? state_->remote->server()->errors() : 0,
          .refused = state_->trust.refusals()};
}

}  // namespace stoker::cache

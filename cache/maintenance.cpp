// The parts of Cache that look after whole files.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>

#include "cache/bundle/bundle.hpp"
#include "cache/bundle/fetched.hpp"
#include "cache/cache.hpp"
#include "cache/local/file_names.hpp"
#include "cache/state.hpp"

namespace stoker::cache {
namespace {

// Runs a maintenance call, so that its warnings arrive and its errors are all StoreError.
template <typename Call>
auto maintain(Warnings& warnings, const Call& call) {
  try {
    auto result = call();
    warnings.deliver();
    return result;
  } catch (const fs::filesystem_error& error) {
    warnings.deliver();
    throw StoreError(error.what());
  } catch (const StoreError&) {
    warnings.deliver();
    throw;
  }
}

std::vector<Entry> without_repeats(std::vector<Entry> entries) {
  std::unordered_set<std::int64_t> seen;
  std::erase_if(entries, [&](const Entry& entry) { return !seen.insert(row_id(entry)).second; });
  return entries;
}

std::string describe_rows(const fs::path& file, const std::vector<Row>& rows) {
  const auto count = [&](Table table) { return std::ranges::count(rows, table, &Row::table); };
  return fmt::format("{} has damaged rows (entries: {}, blobs: {}, auxiliary: {})", file.string(),
                     count(Table::entries), count(Table::blobs), count(Table::aux));
}

// Checks one file, and repairs it where it is Stoker's to change.
void verify_file(OpenStores& stores, const ReadTier& tier, const fs::path& file,
                 VerifyReport& report) {
  CorruptFile corruption{.file = file};
  std::uint64_t sound = 0;
  try {
    const ForkGuard guard;
    std::unique_ptr<Reader> reader;
    Reader::visit_current(
        reader, [&] { return tier.open(file); },
        [&](Reader& current) {
          sound = current.verify();
          return false;
        });
    corruption.rows = reader->take_corrupt_rows();
    if (reader->refusals() > 0) {
      report.problems.push_back(
          fmt::format("{} has entries without a trusted signature ({}); they are refused",
                      file.string(), reader->refusals()));
    }
  } catch (const Corruption& damage) {
    corruption.structure = damage.what();
  } catch (const StoreError& error) {
    report.problems.push_back(fmt::format("{}; it is left untouched", error.what()));
    return;
  }
  report.sound += sound;
  if (corruption.rows.empty() && corruption.structure.empty()) return;

  std::string problem =
      corruption.rows.empty() ? corruption.structure : describe_rows(file, corruption.rows);
  if (&tier == stores.store_tier && file.extension() != ".bundle") {
    const std::string outcome = stores.store->repair(corruption);
    if (!is_current_store(file)) {
      problem = outcome;
    } else if (corruption.rows.empty()) {
      report.problems.push_back(outcome);
      const fs::path rebuilt = tier.list().at(0);
      if (rebuilt != file) verify_file(stores, tier, rebuilt, report);
      return;
    } else {
      problem += "; they were removed";
    }
  } else if (&tier == stores.shared_tier && is_published(file) && stores.shared->merge({file})) {
    problem += "; a bundle of its sound entries took its place";
  } else {
    problem += "; it is read-only, so the damage is skipped";
  }
  report.problems.push_back(problem);
}

// A bundle may replace a bundle or an empty file, but not a store or a file of the user's.
void check_replaceable(const fs::path& file) {
  if (!fs::exists(file) || (fs::is_regular_file(file) && fs::is_empty(file))) return;
  std::string reason = fmt::format("{} is a store", file.string());
  try {
    const ForkGuard guard;
    if (Reader(file, Access::salvage).kind() == FileKind::bundle) return;
  } catch (const StoreError& error) {
    reason = error.what();
  }
  throw StoreError(fmt::format(
      "{}; an export replaces only a bundle, so remove it or pick another name", reason));
}

}  // namespace

std::vector<Entry> Cache::State::entries_in(OpenStores& stores, ReadTier& tier) {
  // It has readers of its own, so that hits do not wait for the listing.
  ReadTier own(tier.place(), trust, warnings);
  std::vector<Entry> entries;
  search(stores, own, [&](Reader& reader) {
    std::ranges::move(reader.entries(), std::back_inserter(entries));
    return false;
  });
  tier.refresh();
  return without_repeats(std::move(entries));
}

std::vector<Entry> Cache::list(EntryKind kind) {
  std::vector<Entry> entries = list();
  std::erase_if(entries, [&](const Entry& entry) { return entry.kind != kind; });
  return entries;
}

std::vector<RemoteEntry> Cache::list_remote() {
  return maintain(state_->warnings, [&] {
    if (!state_->remote) throw StoreError("there is no remote tier; set REMOTE to its address");
    return state_->remote->list();
  });
}

std::vector<Entry> Cache::list() {
  return maintain(state_->warnings, [&] {
    const auto stores = state_->stores(Intent::read);
    std::vector<Entry> entries;
    for (const auto& tier : stores->tiers) {
      std::ranges::move(state_->entries_in(*stores, *tier), std::back_inserter(entries));
    }
    entries = without_repeats(std::move(entries));
    std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
      return std::tie(b.created, a.name, a.target, a.key) <
             std::tie(a.created, b.name, b.target, b.key);
    });
    return entries;
  });
}

std::uint64_t Cache::count_refused() {
  return maintain(state_->warnings, [&] {
    std::map<fs::path, std::uint64_t> counts;
    const auto stores = state_->stores(Intent::read);
    for (const auto& tier : stores->tiers) {
      ReadTier own(tier->place(), state_->trust, state_->warnings);
      state_->search(*stores, own, [&](Reader& reader) {
        const std::uint64_t before = reader.refusals();
        reader.entries();
        counts[reader.file()] = reader.refusals() - before;
        return false;
      });
    }
    std::uint64_t total = 0;
    for (const auto& [file, count] : counts) total += count;
    return total;
  });
}

StoreStats Cache::stats() {
  return maintain(state_->warnings, [&] {
    const auto stores = state_->stores(Intent::read);
    StoreStats stats{.max_bytes = state_->config.max_bytes};
    std::unordered_set<std::int64_t> seen;
    std::map<std::string, StoreStats::Jit> jits;
    for (const auto& tier : stores->tiers) {
      const fs::path& path = tier->place().location.path;
      std::vector<Entry> entries = state_->entries_in(*stores, *tier);
      std::erase_if(entries,
                    [](const Entry& entry) { return !entry.has_binary() || !is_counted(entry); });
      for (const Entry& entry : entries) {
        if (!seen.insert(row_id(entry)).second) continue;
        stats.binary_bytes += entry.binary_bytes;
        StoreStats::Jit& jit = jits[std::string(jit_of(entry))];
        ++jit.entries;
        jit.binary_bytes += entry.binary_bytes;
        jit.compile_seconds += entry.compile_seconds;
      }
      StoreStats::Layer summary{tier->name(), "read-only store", entries.size()};
      for (const fs::path& file : tier->list()) {
        summary.bytes += bytes_on_disk(file);
        if (file == path) summary.kind = "bundle";
      }
      if (tier.get() == stores->store_tier) summary.kind = "store";
      if (tier.get() == stores->shared_tier) summary.kind = "shared directory";
      stats.bytes += summary.bytes;
      stats.layers.push_back(std::move(summary));
    }
    stats.entries = seen.size();
    for (const auto& [name, jit] : jits) stats.jits.emplace_back(jit).name = name;
    return stats;
  });
}

VerifyReport Cache::verify() {
  return maintain(state_->warnings, [&] {
    const auto stores = state_->stores(Intent::read);
    VerifyReport report;
    for (const auto& tier : stores->tiers) {
      for (const fs::path& file : tier->list()) verify_file(*stores, *tier, file, report);
    }
    stores->refresh();
    return report;
  });
}

RemovalReport Cache::State::remove(const std::function<RemovalReport(Store&)>& from_store,
                                   std::uint64_t shared_bytes) {
  const auto stores = this->stores(Intent::read);
  warn_of_temp_store(*stores);
  if (!stores->store) return {};
  // An entry can be in the store and in the shared directory, and is gone once it is in neither.
  const auto count = [&] {
    std::vector<Entry> entries = entries_in(*stores, *stores->store_tier);
    std::ranges::move(entries_in(*stores, *stores->shared_tier), std::back_inserter(entries));
    return static_cast<std::size_t>(
        std::ranges::count_if(without_repeats(std::move(entries)), is_counted));
  };
  const std::size_t before = stores->shared ? count() : 0;
  RemovalReport report = from_store(*stores->store);
  if (stores->shared) {
    report.bytes += stores->shared->tidy(shared_bytes);
    report.entries = before - std::min(before, count());
  }
  stores->refresh();
  return report;
}

RemovalReport Cache::collect_garbage(std::uint64_t max_bytes) {
  return maintain(state_->warnings, [&] {
    return state_->remove([&](Store& store) { return store.collect_garbage(max_bytes); },
                          max_bytes);
  });
}

RemovalReport Cache::clear() {
  return maintain(state_->warnings, [&] {
    state_->has_layers_to_fetch = false;
    RemovalReport report = state_->remove([](Store& store) { return store.clear(); }, 0);
    const auto stores = state_->stores(Intent::read);
    if (stores->layout.store) report.bytes += remove_fetched(stores->layout.store->path);
    stores->refresh();
    return report;
  });
}

TransferReport Cache::export_bundle(const fs::path& file, std::span<const Entry> entries) {
  return maintain(state_->warnings, [&] {
    const fs::path destination = fs::absolute(file);
    check_replaceable(destination);
    if (const auto reason = Directory{destination.parent_path()}.make()) throw StoreError(*reason);
    const auto stores = state_->stores(Intent::read);
    const BlobSource source = [&](const Digest& blob) { return stores->read_packed(blob); };
    // Unlike publishing, an export also signs what others have: that is how a key is replaced.
    std::vector<Entry> copies(entries.begin(), entries.end());
    for (Entry& entry : copies) {
      state_->trust.sign(entry, [&](const Digest& blob) { return read(blob); });
      if (!state_->trust.signs() || state_->trust.may_sign(entry)) continue;
      state_->warnings.add(Warnings::Kind::untrusted,
                           "kernels that were compiled elsewhere are exported as they are, and not "
                           "signed, unless TRUSTED_KEYS vouches for them");
    }
    TransferReport report;
    const auto fill = [&](Writer& writer) {
      report = writer.add(copies, source, IfPresent::keep);
      // A mistyped or damaged store must not cost the bundle that is there.
      if (report.damaged == copies.size() && size_of(destination) > 0) {
        throw StoreError(
            fmt::format("there is nothing to export, so {} is left as it is", file.string()));
      }
    };
    const std::uint64_t bytes = write_bundle(destination, destination.parent_path(), fill);
    return TransferReport{.entries = report.entries, .damaged = report.damaged, .bytes = bytes};
  });
}

TransferReport Cache::State::import_from(const Locations::Place& place) {
  const fs::path& file = place.location.path;
  ReadTier bundle(place, trust, warnings);
  TransferReport report{.bytes = bytes_on_disk(file)};
  std::vector<Entry> entries;
  {
    const ForkGuard guard;
    const auto open = [&] { return bundle.open(file); };
    std::unique_ptr<Reader> reader;
    Reader::visit_current(reader, open, [&](Reader& current) {
      entries = current.entries();
      return false;
    });
    report.refused = reader->refusals();
    report.damaged = reader->take_corrupt_rows().size();
  }
  if (report.bytes > config.max_bytes) {
    throw StoreError(fmt::format(
        "cannot import {}: its {} bytes are over CACHE_MAX_SIZE ({}). Raise that, or list the "
        "bundle in CACHE_DIR",
        bundle.name(), report.bytes, config.max_bytes));
  }
  const auto stores = this->stores(Intent::write);
  if (!stores->layout.complaint.empty()) {
    throw StoreError(fmt::format("cannot import {}: {}", bundle.name(), stores->layout.complaint));
  }

  const BlobSource source = [&](const Digest& blob) { return bundle.read_packed(blob); };
  in_steps(entries, kWriteStep, [&](std::span<const Entry> some) {
    const TransferReport step = stores->store->add(some, source, IfPresent::keep);
    report.entries += step.entries;
    report.already_there += step.already_there;
    report.damaged += step.damaged;
  });
  stores->store_tier->refresh();
  if (stores->shared) {
    queue_for_publishing(entries, Occasion::used);
    publish(*stores);
  }
  return report;
}

TransferReport Cache::import_bundle(const fs::path& file) {
  return maintain(state_->warnings,
                  [&] { return state_->import_from({{fs::absolute(file)}, Access::guest}); });
}

TransferReport Cache::push(std::string_view reference, std::span<const Entry> entries,
                           const std::map<std::string, std::string>& annotations,
                           const Progress& progress) {
  const Reference destination = Reference::parse(reference);
  if (destination.scheme == Reference::Scheme::http || !destination.sha256.empty()) {
    throw InputError("push takes oci://registry/name:tag or s3://bucket/key");
  }
  // Times of use would make each push differ from the last.
  std::vector<Entry> copies(entries.begin(), entries.end());
  for (Entry& entry : copies) entry.used = entry.created;
  std::ranges::sort(copies, {}, [](const Entry& entry) { return row_id(entry); });
  const TempDirectory scratch(state_->config.temp_directory);
  TransferReport report = export_bundle(scratch / "kernels.bundle", copies);
  // A mistyped or damaged store must not replace the bundle that is there.
  if (report.damaged == copies.size()) {
    throw StoreError(
        fmt::format("there is nothing to push, so {} is left as it is", destination.shown));
  }
  const Shipment shipment = push_bundle(destination, scratch / "kernels.bundle", annotations,
                                        state_->config.network, progress);
  report.digest = shipment.digest;
  report.moved = shipment.moved;
  return report;
}

TransferReport Cache::pull(std::string_view reference, const Progress& progress) {
  const Reference source = Reference::parse(reference);
  return maintain(state_->warnings, [&] {
    const TempDirectory scratch(state_->config.temp_directory);
    const fs::path file = scratch / "kernels.bundle";
    const Shipment shipment = fetch_bundle(source, file, state_->config.network, progress);
    TransferReport report = state_->import_from({{file}, Access::guest, std::string(reference)});
    report.digest = shipment.digest;
    report.moved = shipment.moved;
    return report;
  });
}

}  // namespace stoker::cache

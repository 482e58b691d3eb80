#include "cache/local/store.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cache/local/atomic_file.hpp"
#include "cache/local/file_names.hpp"
#include "cache/local/salvage.hpp"

namespace stoker::cache {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kNoWait{0};
// Long enough for a listing or a backup of a small store to finish.
constexpr milliseconds kWaitForReaders{250};
// Each connection reads the whole log as it opens.
constexpr std::uint64_t kMaxLogBytes = std::uint64_t{1} << 20;
// Emptying the log waits for the disk, so one of only use times and auxiliary values is left behind
// while it has at most this size, or a quarter of the store's.
constexpr std::uint64_t kSmallLogBytes = std::uint64_t{128} << 10;
// Eviction goes this far below the limit, or a tenth of it, so that it is not needed at every
// write.
constexpr std::uint64_t kMaxHeadroom = std::uint64_t{32} << 20;
// The most that is evicted in one turn of the write lock.
constexpr std::uint64_t kEvictionStep = std::uint64_t{64} << 20;

std::uint64_t remove_database(const fs::path& file) {
  remove_file(log_index_of(file));
  return remove_file(file) + remove_file(log_of(file));
}

std::uint64_t count_entries(const fs::path& file) {
  try {
    return std::ranges::count_if(Reader(file, Access::salvage).entries(), is_counted);
  } catch (const Corruption&) {
    return 0;
  }
}

void remove_old_stores(const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    if (!is_foreign(file)) remove_database(file);
  }
}

}  // namespace

Store::Store(const Directory& directory, const Config& config, DeferredWrites& deferred,
             Warnings& warnings)
    : directory_(directory.path),
      is_private_(directory.must_be_private),
      trusts_everyone_(directory.trusts_everyone),
      max_bytes_(config.max_bytes),
      patience_(config.write_patience),
      deferred_(deferred),
      warnings_(warnings),
      write_lock_(directory, config.write_patience) {}

void Store::run_turn(const std::function<void()>& body) {
  const Lock lock(mutex_);
  try {
    body();
  } catch (...) {
    writer_.reset();
    throw;
  }
  writer_.reset();
}

void Store::take_turn(const std::function<void()>& body) {
  write_lock_.hold([&] { run_turn(body); });
}

void Store::try_turn(const std::function<void()>& body) {
  write_lock_.try_hold([&] { run_turn(body); });
}

std::optional<fs::path> Store::newest_file() const {
  const Listing listing = list_directory(directory_);
  if (listing.generations.empty()) return std::nullopt;
  return directory_ / store_name(listing.generations.back());
}

Writer& Store::open(milliseconds patience) {
  if (writer_) return *writer_;
  try {
    if (const std::optional<fs::path> file = newest_file()) {
      return writer_.emplace(Writer::open(*file, patience, trusts_everyone_));
    }
  } catch (const ForeignFile& foreign) {
    warnings_.add(Warnings::Kind::foreign,
                  fmt::format("{}, and is left untouched", foreign.what()));
  }
  start_generation({});
  return writer_.emplace(
      Writer::open(newest_file().value_or(directory_), patience, trusts_everyone_));
}

// Returns the number of entries salvaged.
std::uint64_t Store::start_generation(const fs::path& salvage_from) {
  writer_.reset();
  const Listing listing = list_directory(directory_);
  const AtomicFile draft(directory_);
  std::uint64_t kept = 0;
  {
    Writer fresh = Writer::create(draft.path());
    if (!salvage_from.empty()) kept = salvage(salvage_from, fresh, trusts_everyone_);
    fresh.turn_on_log();
  }
  const fs::path file =
      directory_ / store_name(listing.generations.empty() ? 1 : listing.generations.back() + 1);
  if (std::error_code ignored; is_private_) {
    fs::permissions(draft.path(), fs::perms::group_write, fs::perm_options::remove, ignored);
  }
  remove_database(file);  // The log of a deleted store must not be laid over the new one.
  draft.install(file);
  return kept;
}

std::string Store::rebuild(const std::string& damage) {
  const fs::path damaged = newest_file().value_or("");
  const fs::path aside = directory_ / kDamagedName;
  remove_leftovers();
  std::uint64_t kept = 0;
  try {
    kept = start_generation(damaged);
  } catch (const StoreError&) {
    start_generation({});  // Nothing can be read, or there is no room for a copy.
  }
  std::error_code ignored;
  fs::rename(damaged, aside, ignored);
  if (size_of(log_of(damaged)) > 0) fs::rename(log_of(damaged), log_of(aside), ignored);
  remove_database(damaged);
  return fmt::format("{}; it was set aside as {}, and {} sound {} kept", damage, kDamagedName, kept,
                     kept == 1 ? "entry was" : "entries were");
}

void Store::commit(const Change& change, milliseconds patience) {
  Writer& writer = open(patience);
  const DeferredWrites::Batch batch = deferred_.waiting();
  writer.transact([&] {
    batch.write(writer);
    change(writer);
  });
  deferred_.written(batch);
  bytes_ = writer.bytes();
  const std::uint64_t log_bytes = size_of(log_of(writer.file()));
  if (log_bytes > std::max(kSmallLogBytes, bytes_ / 4)) wants_checkpoint_ = true;
  if (log_bytes > kMaxLogBytes || bytes_ + log_bytes > max_bytes_) checkpoint(kNoWait);
}

void Store::commit_or_rebuild(const Change& change) {
  try {
    commit(change, patience_);
  } catch (const Corruption& damage) {
    warnings_.add(Warnings::Kind::damaged, rebuild(damage.what()));
    commit(change, patience_);
  }
}

void Store::checkpoint(milliseconds patience) {
  try {
    writer_->checkpoint(patience);
    wants_checkpoint_ = size_of(log_of(writer_->file())) > 0;
  } catch (const StoreError&) {
    // The disk is full. What was committed is safe in the log, and a later write tries again.
    wants_checkpoint_ = true;
  }
}

TransferReport Store::add(std::span<const Entry> entries, const BlobSource& source,
                          IfPresent if_present) {
  TransferReport report;
  take_turn([&] {
    wants_checkpoint_ = true;
    commit_or_rebuild([&](Writer& writer) {
      report = writer.add(entries, source, if_present, now_in_microseconds());
    });
  });
  if (bytes_ + old_bytes() > max_bytes_) {
    std::set<Row> spared;
    for (const Entry& entry : entries) spared.insert({Table::entries, row_id(entry)});
    try {
      migrate();
      shrink(max_bytes_, max_bytes_ - std::min(max_bytes_ / 10, kMaxHeadroom), spared);
    } catch (const StoreError& error) {
      warnings_.add(Warnings::Kind::not_stored, fmt::format("cannot evict: {}", error.what()));
    }
  }
  return report;
}

std::uint64_t Store::old_bytes() const {
  const std::vector<fs::path> files = list_directory(directory_).old_stores;
  return files.empty() ? 0 : bytes_on_disk(files.back());
}

// The old store is removed last, so a kill at any point loses nothing.
void Store::migrate() {
  const std::vector<fs::path> files = list_directory(directory_).old_stores;
  if (files.empty() || is_foreign(files.back())) return;
  std::vector<Entry> entries;
  try {
    const ForkGuard guard;
    Reader old(files.back(), Access::salvage);
    // In our store, a stranger's entries would pass for our own.
    if (!trusts_everyone_ && old.why_exposed()) return;
    entries = old.entries();
  } catch (const Corruption&) {  // NOLINT(bugprone-empty-catch): there is nothing to keep.
  }
  in_steps(entries, kWriteStep, [&](std::span<const Entry> step) {
    take_turn([&] {
      if (!fs::exists(files.back())) return;  // Another process has finished first.
      Reader old(files.back(), Access::salvage);
      if (!trusts_everyone_ && old.why_exposed()) return;
      const BlobSource source = [&](const Digest& blob) { return old.read_packed(blob); };
      commit_or_rebuild([&](Writer& writer) { writer.add(step, source, IfPresent::keep); });
      checkpoint(kNoWait);
    });
  });
  write_lock_.hold([&] { remove_old_stores(files); });
}

// If the store is over `limit`, brings it down to `goal`. Returns the number of entries evicted.
std::uint64_t Store::shrink(std::uint64_t limit, std::uint64_t goal, const std::set<Row>& spared) {
  std::uint64_t total = 0;
  for (bool more = true; more; limit = goal) {
    take_turn([&] {
      std::uint64_t before = 0;
      std::uint64_t evicted = 0;
      commit_or_rebuild([&](Writer& writer) {
        before = writer.bytes();
        if (before <= limit) return;
        evicted = writer.evict(std::max(goal, before - std::min(before, kEvictionStep)), spared);
      });
      checkpoint(kWaitForReaders);
      total += evicted;
      more = bytes_ > goal && bytes_ < before;
    });
  }
  return total;
}

void Store::flush() {
  const DeferredWrites::Batch batch = deferred_.waiting();
  // Hits in other layers are no reason to make a store.
  if (batch.aux.empty() && (batch.uses.empty() || !newest_file())) return;
  try_turn([&] {
    commit(
        [&](Writer& writer) {
          // Auxiliary values alone must not outgrow the limit, nor push out what was put last.
          if (writer.bytes() > max_bytes_) writer.trim_aux(max_bytes_);
        },
        kNoWait);
  });
}

void Store::settle() {
  flush();
  if (!wants_checkpoint_) return;
  try_turn([&] {
    if (!newest_file()) return;
    open(kNoWait);
    checkpoint(kNoWait);
  });
}

std::string Store::repair(const CorruptFile& corruption) {
  if (!is_current_store(corruption.file)) {
    migrate();
    if (fs::exists(corruption.file)) {
      return fmt::format("{} is damaged, and the damage is skipped", corruption.file.string());
    }
    return fmt::format("{} was damaged, and its sound entries were moved to the current store",
                       corruption.file.string());
  }
  std::string outcome =
      fmt::format("{} was damaged, and has been replaced", corruption.file.string());
  take_turn([&] {
    if (newest_file() != corruption.file) return;
    if (!corruption.structure.empty()) {
      outcome = rebuild(corruption.structure);
      return;
    }
    try {
      commit(
          [&](Writer& writer) {
            for (const Row& row : corruption.rows) writer.mend(row);
          },
          patience_);
      wants_checkpoint_ = true;
      outcome = fmt::format("{} held damaged data, which was removed", corruption.file.string());
    } catch (const Corruption& damage) {
      outcome = rebuild(damage.what());
    }
  });
  return outcome;
}

// Removes the store that was set aside, and what a crash left behind.
std::uint64_t Store::remove_leftovers() const {
  const Listing listing = list_directory(directory_);
  std::uint64_t bytes = remove_database(directory_ / kDamagedName);
  for (const fs::path& draft : listing.drafts) {
    if (has_settled(draft)) bytes += remove_file(draft);
  }
  for (const std::int64_t generation : listing.generations) {
    const fs::path file = directory_ / store_name(generation);
    if (generation != listing.generations.back() && !is_foreign(file)) {
      bytes += remove_database(file);
    }
  }
  return bytes;
}

// Removes leftovers, runs `remove`, which returns a number of entries, and adds up the space freed.
RemovalReport Store::clean(const std::function<std::uint64_t()>& remove) {
  const auto bytes = [&] { return bytes_on_disk(newest_file().value_or("")) + old_bytes(); };
  if (!newest_file() && old_bytes() == 0) return {};
  const std::uint64_t before = bytes();
  RemovalReport report;
  write_lock_.hold([&] { report.bytes = remove_leftovers(); });
  report.entries = remove();
  report.bytes += before - std::min(before, bytes());
  return report;
}

RemovalReport Store::collect_garbage(std::uint64_t max_bytes) {
  return clean([&] {
    take_turn([&] { commit_or_rebuild([](Writer& writer) { writer.remove_unused_blobs(); }); });
    if (bytes_ + old_bytes() > max_bytes) migrate();
    return shrink(max_bytes, max_bytes, {});
  });
}

RemovalReport Store::clear() {
  return clean([&] {
    std::uint64_t old_entries = 0;
    std::uint64_t entries = 0;
    take_turn([&] {
      const std::vector<fs::path> old = list_directory(directory_).old_stores;
      if (!old.empty() && !is_foreign(old.back())) old_entries = count_entries(old.back());
      remove_old_stores(old);
      const std::optional<fs::path> file = newest_file();
      if (!file) return;
      try {
        commit([&](Writer& writer) { entries = writer.clear(); }, patience_);
        checkpoint(kWaitForReaders);
      } catch (const StoreError&) {
        // Deleting rows takes a sound file and some free space. Deleting the file takes neither.
        writer_.reset();
        if (is_foreign(*file)) throw;
        entries = count_entries(*file);
        remove_database(*file);
        if (fs::exists(*file)) throw;
      }
    });
    return old_entries + entries;
  });
}

}  // namespace stoker::cache

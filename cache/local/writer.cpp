#include "cache/local/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "cache/local/dictionaries.hpp"

namespace stoker::cache {
namespace {

// Rows are placed by their hashes, so many of them touch the same pages again and again.
constexpr const char* kLargePageCache = "PRAGMA cache_size = -32768";

// A signed copy replaces an imported one, which may be refused and would otherwise stay for ever.
bool supersedes(const Entry& entry, const Entry& old) {
  return old.imported && !entry.signature.empty() &&
         (entry.signature != old.signature || checksum_of(entry) != checksum_of(old));
}

}  // namespace

void in_steps(std::span<const Entry> entries, std::uint64_t most_bytes,
              const std::function<void(std::span<const Entry>)>& step) {
  while (!entries.empty()) {
    std::size_t count = 0;
    for (std::uint64_t bytes = 0; count < entries.size(); ++count) {
      bytes += std::max<std::uint64_t>(entries[count].binary_bytes, 16 << 10);
      if (bytes > most_bytes && count > 0) break;
    }
    step(entries.first(count));
    entries = entries.subspan(count);
  }
}

Writer Writer::open(const fs::path& file, std::chrono::milliseconds patience,
                    bool trusts_everyone) {
  DatabaseFiles files(file, DatabaseFiles::Use::write);
  const FileHeader header = check_header(files);
  if (header.version != kFormatVersion) {
    throw ForeignFile(fmt::format("{} has an earlier format than its name says", file.string()));
  }
  // Readers take a file in rollback mode for a bundle, which never changes.
  if (header.kind != FileKind::store) {
    throw Corruption(fmt::format("{} is damaged (it is not in WAL mode)", file.string()));
  }
  files.take_turn(patience);
  if (const auto reason = trusts_everyone ? std::nullopt : files.why_exposed()) {
    throw StoreError(*reason);
  }
  Writer writer(std::move(files), FileKind::store);
  writer.check_version();
  // A crash of the machine can lose the last writes, but not break the file. Debian's default of
  // zeroing deleted pages would send each of them through the log.
  writer.connection().run_script(
      "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cell_size_check = ON");
  writer.connection().run_script(kLargePageCache);
  return writer;
}

Writer Writer::create(const fs::path& file) {
  Writer writer(DatabaseFiles(file, DatabaseFiles::Use::create), FileKind::bundle);
  writer.connection().run_script("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  writer.connection().run_script(kLargePageCache);
  create_tables(writer.connection());
  return writer;
}

void Writer::turn_on_log() {
  constexpr std::int64_t kJournalModeAt = 18;
  connection().files().overwrite(kJournalModeAt, "\x02\x02");
}

void Writer::transact(const std::function<void()>& body) {
  connection().transact(body);
  if (kind() == FileKind::store) connection().files().announce_commit();
}

TransferReport Writer::add(std::span<const Entry> entries, const BlobSource& source,
                           IfPresent if_present, std::optional<std::int64_t> used) {
  std::unordered_map<Digest, const Entry*> owners;
  for (const Entry& entry : entries) {
    for (const Digest& blob : blobs_of(entry)) owners.emplace(blob, &entry);
  }
  std::unordered_map<Digest, bool> secured;
  const std::function<bool(const Digest&)> secure = [&](const Digest& digest) {
    if (!secured.emplace(digest, true).second || read(digest)) return secured[digest];
    std::optional<PackedBlob> blob = source(digest);
    if (!blob) return secured[digest] = false;
    // A copy keeps its dictionary only if that is wanted here too, or it would carry along a kernel
    // that was left out.
    if (blob->dictionary && owners.contains(blob->dictionary_digest))
      secure(blob->dictionary_digest);
    const auto owner = owners.find(digest);
    const std::int64_t family = owner != owners.end() ? family_of(*owner->second, *blob) : 0;
    add(std::move(*blob), family, if_present == IfPresent::replace);
    return true;
  };

  TransferReport report;
  std::vector<Digest> maybe_unused;
  const auto let_go = [&](const Entry& entry) {
    std::ranges::copy(blobs_of(entry), std::back_inserter(maybe_unused));
  };
  for (const Entry& entry : entries) {
    const std::int64_t id = row_id(entry);
    const std::optional<Entry> old = entry_at(id);
    if (old && if_present == IfPresent::keep && !supersedes(entry, *old) &&
        std::ranges::all_of(blobs_of(*old), secure)) {
      report.already_there += is_counted(entry) ? 1 : 0;
      if (used) note_use({Table::entries, id}, (*used)++);
      continue;
    }
    if (!std::ranges::all_of(blobs_of(entry), secure)) {
      ++report.damaged;
      let_go(entry);
      continue;
    }
    connection().run(
        "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "?)",
        id, entry.key, entry.toolchain, entry.headers, entry.binary, entry.metadata, entry.symbol,
        entry.name, entry.target, static_cast<std::int64_t>(entry.binary_bytes), entry.created,
        used ? (*used)++ : entry.used * kMicrosecondsPerSecond, checksum_of(entry),
        Bytes{entry.signature}, std::int64_t{entry.imported}, static_cast<std::int64_t>(entry.kind),
        entry.jit, compile_time_of(entry));
    report.entries += is_counted(entry) ? 1 : 0;
    if (old) let_go(*old);
  }
  for (const Digest& blob : maybe_unused) release(blob);
  take_corrupt_rows();  // They have been written over.
  return report;
}

void Writer::add(PackedBlob blob, std::int64_t family, bool is_new) {
  // One that others need is being mended, and must be a dictionary again.
  const bool is_needed =
      connection().integer("SELECT 1 FROM blobs WHERE dictionary = ?", blob.digest) != 0;
  if (blob.dictionary && (is_needed || !dictionary(blob.dictionary_digest)))
    blob = std::move(blob).self_contained();
  if (is_new && family != 0 && !is_needed) {
    std::vector<Sibling> siblings;
    for (Query row = connection().query("SELECT digest FROM blobs WHERE family = ? LIMIT ?", family,
                                        kDictionariesPerFamily);
         row.step();) {
      if (row.digest(0) == blob.digest) continue;
      if (auto content = dictionary(row.digest(0))) siblings.push_back({row.digest(0), content});
    }
    blob = with_best_dictionary(std::move(blob), siblings);
  }
  if (blob.dictionary) {
    connection().run("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, ?, NULL)",
                     row_id(blob.digest), blob.digest, blob.size, Bytes{blob.data},
                     blob.dictionary_digest);
  } else {
    connection().run("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, NULL, nullif(?, 0))",
                     row_id(blob.digest), blob.digest, blob.size, Bytes{blob.data}, family);
  }
}

void Writer::add(const AuxValue& value, std::int64_t used) {
  connection().run("INSERT OR REPLACE INTO aux VALUES (?, ?, ?, ?, ?, ?)", row_id(value.key),
                   value.key, used, value.checksum, value.size, Bytes{value.data});
}

void Writer::note_use(const Row& row, std::int64_t used) {
  connection().run(row.table == Table::entries
                       ? "UPDATE entries SET used = ?1 WHERE id = ?2 AND used < ?1"
                       : "UPDATE aux SET used = ?1 WHERE id = ?2 AND used < ?1",
                   used, row.id);
}

void Writer::mend(const Row& corrupt) {
  if (corrupt.table == Table::entries) {
    const std::optional<Entry> entry = entry_at(corrupt.id);
    const auto is_sound = [&](const Digest& blob) { return read(blob).has_value(); };
    if (!entry || !std::ranges::all_of(blobs_of(*entry), is_sound)) remove_entry(corrupt.id);
  } else if (corrupt.table == Table::aux) {
    if (is_corrupt(corrupt)) connection().run("DELETE FROM aux WHERE id = ?", corrupt.id);
  } else if (is_corrupt(corrupt)) {
    connection().run("DELETE FROM blobs WHERE id = ?", corrupt.id);
    // Entries that only lack their header list stay: the next compile writes the same list again,
    // and so brings back all of them. The row's own digest may be the damaged part.
    std::vector<std::int64_t> orphans;
    for (Query row = connection().query("SELECT id, binary, metadata FROM entries"); row.step();) {
      if (row_id(row.digest(1)) == corrupt.id || row_id(row.digest(2)) == corrupt.id) {
        orphans.push_back(row.integer(0));
      }
    }
    for (const std::int64_t id : orphans) remove_entry(id);
  }
  take_corrupt_rows();
}

void Writer::remove_entry(std::int64_t id) {
  std::vector<Digest> blobs;
  if (Query row =
          connection().query("SELECT headers, binary, metadata FROM entries WHERE id = ?", id);
      row.step()) {
    blobs = {row.digest(0), row.digest(1), row.digest(2)};
  }
  connection().run("DELETE FROM entries WHERE id = ?", id);
  for (const Digest& blob : blobs) release(blob);
}

void Writer::release(const Digest& blob) {
  Digest its_dictionary;
  if (Query row = connection().query("SELECT dictionary FROM blobs WHERE id = ?", row_id(blob));
      row.step())
    its_dictionary = row.digest(0);
  remove_if_unused(blob);
  if (its_dictionary != Digest()) remove_if_unused(its_dictionary);
}

void Writer::remove_if_unused(const Digest& blob) {
  forget_dictionary(blob);
  connection().run(
      "DELETE FROM blobs WHERE id = ?1 AND digest = ?2 AND NOT EXISTS "
      "(SELECT 1 FROM entries WHERE headers = ?2 OR binary = ?2 OR metadata = ?2) "
      "AND NOT EXISTS (SELECT 1 FROM blobs WHERE dictionary = ?2)",
      row_id(blob), blob);
}

void Writer::remove_unused_blobs() {
  connection().run(
      "DELETE FROM blobs WHERE NOT EXISTS "
      "(SELECT 1 FROM entries WHERE headers = digest OR binary = digest OR metadata = digest) "
      "AND digest NOT IN (SELECT dictionary FROM blobs WHERE dictionary IS NOT NULL)");
  give_space_back();
}

std::uint64_t Writer::evict(std::uint64_t goal, const std::set<Row>& spared) {
  std::vector<Row> oldest_first;
  // Tuning records go last, since no compile brings them back.
  for (Query row =
           connection().query("SELECT id, used, 1, kind IS ? AS last FROM entries UNION ALL "
                              "SELECT id, used, 0, 0 FROM aux ORDER BY last, used",
                              static_cast<std::int64_t>(EntryKind::tuning));
       row.step();) {
    oldest_first.push_back({row.integer(2) != 0 ? Table::entries : Table::aux, row.integer(0)});
  }
  std::uint64_t removed = 0;
  for (const Row& row : oldest_first) {
    if (bytes_in_use() <= goal) break;
    if (spared.contains(row)) continue;
    if (row.table == Table::entries) {
      remove_entry(row.id);
      ++removed;
    } else {
      connection().run("DELETE FROM aux WHERE id = ?", row.id);
    }
  }
  give_space_back();
  return removed;
}

void Writer::trim_aux(std::uint64_t goal) {
  while (bytes_in_use() > goal && connection().integer("SELECT 1 FROM aux") != 0) {
    connection().run("DELETE FROM aux WHERE id IN (SELECT id FROM aux ORDER BY used LIMIT 4)");
  }
  give_space_back();
}

std::uint64_t Writer::clear() {
  const std::int64_t entries =
      connection().integer("SELECT count(*) FROM entries WHERE kind IS NOT ?",
                           static_cast<std::int64_t>(EntryKind::tuning));
  connection().run_script("DELETE FROM entries; DELETE FROM blobs; DELETE FROM aux");
  give_space_back();
  return entries;
}

void Writer::give_space_back() { connection().run_script("PRAGMA incremental_vacuum"); }

std::uint64_t Writer::bytes() {
  return connection().integer("PRAGMA page_count") * connection().integer("PRAGMA page_size");
}

std::uint64_t Writer::bytes_in_use() {
  return bytes() -
         connection().integer("PRAGMA freelist_count") * connection().integer("PRAGMA page_size");
}

void Writer::checkpoint(std::chrono::milliseconds patience) {
  connection().files().around_checkpoint(patience, [&] { connection().checkpoint(); });
}

}  // namespace stoker::cache

#include "cache/local/salvage.hpp"

#include "cache/local/atomic_file.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {
namespace {

std::uint64_t copy_entries(Reader& reader, Writer& destination) {
  const std::vector<Entry> entries = reader.entries();
  const BlobSource source = [&](const Digest& blob) { return reader.read_packed(blob); };
  std::uint64_t kept = 0;
  destination.transact([&] { kept = destination.add(entries, source, IfPresent::keep).entries; });
  return kept;
}

// The header and the schema. Tables keep their root pages, so this fits any store.
std::string first_page_of_a_new_store(const fs::path& directory) {
  const AtomicFile draft(directory);
  Writer::create(draft.path()).turn_on_log();
  std::string page = read_file(draft.path()).substr(0, kPageBytes);
  constexpr std::size_t kPageCountAt = 28;  // Zero makes SQLite go by the file's size.
  return page.replace(kPageCountAt, 4, 4, '\0');
}

}  // namespace

std::uint64_t salvage(const fs::path& damaged, Writer& destination, bool trusts_everyone) {
  // In a file of ours, a stranger's entries would pass for our own.
  const auto require_trust = [&](const std::optional<std::string>& objection) {
    if (objection && !trusts_everyone) throw StoreError(*objection);
  };
  try {
    Reader reader(damaged, Access::salvage);
    require_trust(reader.why_exposed());
    if (const std::uint64_t kept = copy_entries(reader, destination)) return kept;
  } catch (const Corruption&) {  // NOLINT(bugprone-empty-catch): the first page may be to blame.
  }
  DatabaseFiles files(damaged, DatabaseFiles::Use::read);
  files.open_log();
  require_trust(files.why_exposed());
  const AtomicFile patched(damaged.parent_path());
  files.copy_to(patched.path());
  DatabaseFiles(patched.path(), DatabaseFiles::Use::write)
      .overwrite(0, first_page_of_a_new_store(damaged.parent_path()));
  Reader reader(patched.path(), Access::salvage);
  return copy_entries(reader, destination);
}

}  // namespace stoker::cache

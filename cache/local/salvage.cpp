#include "cache/local/salvage.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "cache/local/atomic_file.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {
namespace {

std::uint64_t copy_entries(const fs::path& file, Writer& destination) {
  Reader reader(file, Access::salvage);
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

std::uint64_t salvage(const fs::path& damaged, Writer& destination) {
  try {
    if (const std::uint64_t kept = copy_entries(damaged, destination)) return kept;
  } catch (const Corruption&) {  // NOLINT(bugprone-empty-catch): the first page may be to blame.
  }
  const AtomicFile patched(damaged.parent_path());
  std::error_code no_log;
  fs::copy_file(log_of(damaged), log_of(patched.path()), no_log);
  const std::string page = first_page_of_a_new_store(damaged.parent_path());
  std::error_code error;
  fs::copy_file(damaged, patched.path(), error);
  if (const Descriptor file(::open(patched.path().c_str(), O_WRONLY | O_CLOEXEC));
      error || ::write(file.get(), page.data(), page.size()) != kPageBytes) {
    throw StoreError(fmt::format("cannot copy {}", damaged.string()));
  }
  return copy_entries(patched.path(), destination);
}

}  // namespace stoker::cache

#include "cache/bundle/shared_directory.hpp"

#include <algorithm>

#include "cache/bundle/bundle.hpp"
#include "cache/local/atomic_file.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {
namespace {

// Reading the source can fail halfway, and that must not look like a failure of the new bundle.
// Returns whether the source is no longer needed.
bool copy_bundle(const fs::path& file, Writer& merged, bool trusts_everyone) {
  // A file can be listed before all of its data shows on this machine, and then seems damaged.
  const bool settled = has_settled(file);
  std::optional<Reader> reader;
  std::vector<Entry> entries;
  try {
    reader.emplace(file, settled ? Access::salvage : Access::snapshot);
    // In a bundle of ours, a stranger's entries would pass for our own.
    if (!trusts_everyone && reader->why_exposed()) return false;
    entries = reader->entries();
  } catch (const Corruption&) {
    return settled;
  } catch (const StoreError&) {
    return false;
  }
  bool readable = true;
  const BlobSource source = [&](const Digest& blob) -> std::optional<PackedBlob> {
    try {
      return reader->read_packed(blob);
    } catch (const StoreError&) {
      readable = false;
      return std::nullopt;
    }
  };
  const bool whole = merged.add(entries, source, IfPresent::keep).damaged == 0 &&
                     reader->take_corrupt_rows().empty();
  return readable && (whole || settled);
}

}  // namespace

std::vector<SharedDirectory::Bundle> SharedDirectory::list() const {
  std::vector<Bundle> bundles;
  for (const fs::path& path : list_directory(directory_.path).bundles) {
    std::error_code gone;
    const fs::file_time_type written = fs::last_write_time(path, gone);
    if (is_published(path) && !gone) bundles.push_back({path, size_of(path), written});
  }
  return bundles;
}

fs::path SharedDirectory::write(const std::function<void(Writer&)>& fill) const {
  for (const Directory& directory : {directory_, build_directory_}) {
    if (const auto reason = directory.make()) throw StoreError(*reason);
  }
  fs::path file = directory_.path / new_published_name();
  write_bundle(file, build_directory_.path, fill);
  return file;
}

fs::path SharedDirectory::publish(std::span<const Entry> entries, const BlobSource& source) const {
  return write([&](Writer& writer) { writer.add(entries, source, IfPresent::keep); });
}

std::size_t SharedDirectory::merge(const std::vector<fs::path>& bundles) const {
  std::vector<fs::path> copied;
  auto newest = fs::file_time_type::min();
  std::error_code ignored;
  const fs::path file = write([&](Writer& writer) {
    for (const fs::path& bundle : bundles) {
      newest = std::max(newest, fs::last_write_time(bundle, ignored));
      if (copy_bundle(bundle, writer, directory_.trusts_everyone)) copied.push_back(bundle);
    }
  });
  // Eviction goes by this time, and merging makes no kernel newer.
  if (!copied.empty()) fs::last_write_time(file, newest, ignored);
  std::size_t removed = 0;
  for (const fs::path& bundle : copied) {
    remove_file(bundle);
    if (!fs::exists(bundle, ignored)) ++removed;
  }
  if (copied.empty()) remove_file(file);
  return removed;
}

std::uint64_t SharedDirectory::tidy(std::uint64_t max_bytes, const fs::path& spared) const {
  std::uint64_t freed = 0;
  for (const fs::path& draft : list_directory(directory_.path).drafts) {
    if (has_settled(draft)) freed += remove_file(draft);
  }

  std::vector<Bundle> bundles = list();
  std::ranges::sort(bundles, {}, &Bundle::written);
  std::uint64_t total = 0;
  for (const Bundle& bundle : bundles) total += bundle.bytes;
  std::erase_if(bundles, [&](const Bundle& bundle) {
    if (total <= max_bytes || bundle.path == spared || is_foreign(bundle.path)) return false;
    total -= bundle.bytes;
    freed += remove_file(bundle.path);
    return true;
  });

  // Machines with an earlier release could not read their bundles after a merge, and those of
  // strangers are theirs to merge.
  std::erase_if(bundles, [&](const Bundle& bundle) {
    return !is_published_now(bundle.path) || directory_.why_exposed(bundle.path);
  });
  if (bundles.size() > kMaxBundles) {
    std::ranges::sort(bundles, {}, &Bundle::bytes);
    std::vector<fs::path> smallest;
    for (const Bundle& bundle : std::span(bundles).first(bundles.size() - kMaxBundles / 2 + 1)) {
      smallest.push_back(bundle.path);
    }
    merge(smallest);
  }
  return freed;
}

}  // namespace stoker::cache

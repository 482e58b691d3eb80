#include "cache/read_tier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cache/bundle/fetched.hpp"
#include "cache/local/atomic_file.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {

ReadTier::ReadTier(Locations::Place place, Trust& trust, Warnings& warnings)
    : place_(std::move(place)),
      trust_(trust),
      warnings_(warnings),
      hook_({.before = [this] { close_all(); }}) {}

ReadTier::~ReadTier() {
  const ForkGuard guard;
  files_.clear();
}

void ReadTier::close_all() {
  for (File& file : files_) file.reader.reset();
}

void ReadTier::refresh() {
  const Lock lock(mutex_);
  scanned_ = false;
}

std::vector<fs::path> ReadTier::list() const {
  const fs::path& path = place_.location.path;
  // A missing bundle is worth a warning, but a failed fetch has given one already.
  if (!place_.location.exists() && (path.extension() != ".bundle" || !place_.reference.empty()))
    return {};
  // Someone else may have made the directory since the layout was decided.
  if (const auto reason = place_.location.why_untrusted()) throw StoreError(*reason);
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return {path};
  Listing listing = list_directory(path);
  if (!listing.old_stores.empty()) {
    listing.bundles.insert(listing.bundles.begin(), listing.old_stores.back());
  }
  if (!listing.generations.empty()) {
    listing.bundles.insert(listing.bundles.begin(), path / store_name(listing.generations.back()));
  }
  return listing.bundles;
}

std::unique_ptr<Reader> ReadTier::open(const fs::path& file) const {
  auto reader = std::make_unique<Reader>(file, place_.access);
  // The file's location decides this, since its header can be forged.
  const bool is_local_store = place_.access != Access::snapshot && file != place_.location.path &&
                              file.extension() != ".bundle";
  Origin origin{.name = file, .is_own = is_local_store};
  if (!place_.reference.empty()) {
    origin.name = name();
    origin.exposure = exposure_of_fetched(file);
  }
  reader->screen(trust_, std::move(origin));
  return reader;
}

std::string ReadTier::name() const {
  return place_.reference.empty() ? place_.location.path.string()
                                  : Reference::parse(place_.reference).shown;
}

void ReadTier::scan() {
  std::vector<File> files;
  for (fs::path& path : list()) {
    const auto known = std::ranges::find(files_, path, &File::path);
    const bool keep = known != files_.end() && known->reader && !known->reader->outdated();
    files.push_back({std::move(path), keep ? std::move(known->reader) : nullptr});
  }
  files_ = std::move(files);
}

ReadTier::Result ReadTier::search(const Visitor& visit) {
  const Lock lock(mutex_);
  Result result;
  // A file that fails may just have been merged into another, or be a stale handle on a network.
  for (const bool last_try : {false, true}) {
    bool again = false;
    try {
      // The store appears with anyone's first write.
      if (!std::exchange(scanned_, true) || last_try ||
          (files_.empty() && place_.access == Access::owner)) {
        scan();
        scan_failure_.clear();
      }
    } catch (const StoreError& error) {
      scan_failure_ = error.what();
      if (last_try) warnings_.add(Warnings::Kind::unreadable, scan_failure_);
      again = true;
    }
    result.failure = scan_failure_;
    for (File& file : files_) {
      const Outcome outcome = search_file(file, visit, last_try, result);
      if (!file.failure.empty()) result.failure = file.failure;
      result.found = outcome == Outcome::found;
      if (result.found) return result;
      again |= outcome == Outcome::try_again;
    }
    if (!again) break;
  }
  return result;
}

std::optional<PackedBlob> ReadTier::read_packed(const Digest& blob) {
  std::optional<PackedBlob> packed;
  search([&](Reader& reader) { return (packed = reader.read_packed(blob)).has_value(); });
  return packed;
}

ReadTier::Outcome ReadTier::search_file(File& file, const Visitor& visit, bool last_try,
                                        Result& result) {
  if (!file.failure.empty()) return Outcome::not_found;
  const auto is_repairable = [&] {
    return place_.access == Access::owner && is_current_store(file.path);
  };
  const auto warn_of_damage = [&](std::string_view damage) {
    // On a network, a file that is being written or has not fully arrived looks damaged too.
    const bool may_be_in_transit = place_.access == Access::snapshot && !has_settled(file.path);
    warnings_.add(Warnings::Kind::damaged,
                  fmt::format("{}{}; what cannot be read from it counts as a miss", damage,
                              may_be_in_transit ? ", or is still being written" : ""));
  };

  try {
    const bool found = Reader::visit_current(file.reader, [&] { return open(file.path); }, visit);
    if (std::vector<Row> rows = file.reader->take_corrupt_rows(); !rows.empty()) {
      if (is_repairable()) {
        result.corruption = CorruptFile{.file = file.path, .rows = std::move(rows)};
      } else {
        warn_of_damage(fmt::format("{} holds damaged data", file.path.string()));
      }
    }
    return found ? Outcome::found : Outcome::not_found;
  } catch (const Corruption& damage) {
    result.failure = damage.what();
    if (is_repairable()) {
      result.corruption = CorruptFile{.file = file.path, .structure = damage.what()};
    } else if (!last_try) {
      file.reader.reset();
      return Outcome::try_again;
    } else {
      warn_of_damage(damage.what());
      if (file.reader) return Outcome::not_found;  // Its other pages may still serve.
    }
  } catch (const ForeignFile& foreign) {
    result.failure = foreign.what();
    warnings_.add(Warnings::Kind::foreign,
                  fmt::format("{}, and is left untouched", foreign.what()));
  } catch (const StoreError& error) {
    file.reader.reset();
    if (!last_try) return Outcome::try_again;
    result.failure = error.what();
    warnings_.add(Warnings::Kind::unreadable, error.what());
  }
  file.reader.reset();
  file.failure = result.failure;
  return Outcome::not_found;
}

}  // namespace stoker::cache

#include "cache/bundle/fetched.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "cache/local/atomic_file.hpp"
#include "cache/local/database_files.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {
namespace {

constexpr const char* kFetchedDirectory = "fetched";

fs::path with_extension(fs::path file, const char* extension) {
  return file.replace_extension(extension);
}

void write_whole(const fs::path& file, std::string_view text) {
  const AtomicFile draft(file.parent_path());
  DatabaseFiles(draft.path(), DatabaseFiles::Use::create).overwrite(0, text);
  draft.install(file);
}

// Each of an engine's compiler calls is a process, and would wait for a dead server again.
void repeat_recent_failure(const fs::path& note) {
  std::error_code missing;
  const auto written = fs::last_write_time(note, missing);
  if (!missing &&
      std::chrono::abs(fs::file_time_type::clock::now() - written) < std::chrono::minutes(1)) {
    throw StoreError(read_file(note));
  }
}

}  // namespace

fs::path fetched_path(const fs::path& store_directory, const std::string& reference) {
  return store_directory / kFetchedDirectory / (digest_of(reference).hex() + ".bundle");
}

Shipment fetch_bundle(const Reference& reference, const fs::path& file, const Network& network,
                      const Progress& progress) {
  const AtomicFile draft(file.parent_path());
  Shipment shipment = pull_bundle(reference, draft.path(), network, progress);
  write_whole(with_extension(file, ".exposure"), shipment.exposure);
  draft.install(file);
  return shipment;
}

void fetch_once(const Reference& reference, const fs::path& file, const Network& network,
                Claims claims) {
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  const Digest key = digest_of(file.filename().native());
  while (!fs::exists(file) && !claims.try_claim(key)) {
    if (std::chrono::steady_clock::now() > give_up) {
      throw StoreError(fmt::format("{} has been pulling {} for ten minutes", claims.owner(key),
                                   reference.shown));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (fs::exists(file)) return;
  const fs::path note = with_extension(file, ".failure");
  repeat_recent_failure(note);
  ::mkdir(file.parent_path().c_str(), 0775);
  // A process that was killed may have left a part of a download.
  for (const fs::path& draft : list_directory(file.parent_path()).drafts) {
    if (has_settled(draft)) remove_file(draft);
  }
  try {
    fetch_bundle(reference, file, network, {});
    remove_file(note);
  } catch (const StoreError& error) {
    write_whole(note, error.what());
    throw;
  }
}

std::string exposure_of_fetched(const fs::path& file) {
  try {
    return read_file(with_extension(file, ".exposure"));
  } catch (const InputError&) {
    return "it is not known where it came from";
  }
}

std::uint64_t remove_fetched(const fs::path& store_directory) {
  std::uint64_t bytes = 0;
  const fs::path directory = store_directory / kFetchedDirectory;
  for (const fs::path& file : list_directory(directory).bundles) {
    // The directory's name is a common one, so only what has the name of ours is removed.
    if (!Digest::from_hex(file.stem().native())) continue;
    bytes += remove_file(file) + remove_file(with_extension(file, ".exposure"));
  }
  return bytes;
}

}  // namespace stoker::cache

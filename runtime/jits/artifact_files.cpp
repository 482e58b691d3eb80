#include "runtime/jits/artifact_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "base/text.hpp"
#include "cache/compression.hpp"

// A blob is a name and the bytes for each file, and a receipt is a name and a stamp for each, as
// cache::join_fields() writes them.

namespace stoker::jits {
namespace {

constexpr std::string_view kReservedPrefix = ".stoker";

bool is_plain_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && !name.starts_with(kReservedPrefix) &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

fs::path receipt_in(const fs::path& directory, const Digest& blob) {
  return directory / fmt::format("{}-{}", kReservedPrefix, blob.hex());
}

// Changes when the file is written or replaced. Empty if there is no such file.
std::string file_stamp(const std::string& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return {};
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

std::optional<std::string> contents_of(const fs::path& file) {
  try {
    if (::access(file.c_str(), R_OK) == 0) return read_file(file);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is written again.
  }
  return std::nullopt;
}

// Other ranks may be reading the old file, or may have loaded it. It is not flushed, since a file
// that a crash has cut short no longer fits its receipt.
void replace_file(const fs::path& file, std::string_view bytes) {
  const fs::path draft =
      file.parent_path() / fmt::format("{}-draft-{:x}", kReservedPrefix, std::random_device()());
  write_file(draft, bytes);
  std::error_code error;
  fs::rename(draft, file, error);
  if (!error) return;
  ::unlink(draft.c_str());
  throw StoreError(fmt::format("cannot write {}: {}", file.string(), error.message()));
}

}  // namespace

std::string pack_files(const ArtifactFiles& files) {
  if (files.empty()) throw InputError("an artifact needs at least one file");
  std::string blob;
  for (const auto& [name, bytes] : files) {
    if (!is_plain_file_name(name)) {
      throw InputError(
          fmt::format("'{}' cannot name an artifact's file: expected a name without a directory "
                      "that does not start with '{}'",
                      printable(name), kReservedPrefix));
    }
    if (blob.size() + bytes.size() > cache::kMaxBlobBytes)
      throw InputError(
          fmt::format("an artifact's files may hold at most {} MiB", cache::kMaxBlobBytes >> 20));
    blob += cache::join_fields({name, bytes});
  }
  return blob;
}

std::optional<ArtifactFiles> unpack_files(std::string_view blob) {
  ArtifactFiles files;
  while (!blob.empty()) {
    const std::string_view name = cache::take_field(blob);
    if (!is_plain_file_name(name)) return std::nullopt;
    files.emplace(name, cache::take_field(blob));
  }
  if (files.empty()) return std::nullopt;
  return files;
}

void place_files(const fs::path& directory, const Digest& blob, const ArtifactFiles& files) {
  std::string receipt;
  for (const auto& [name, bytes] : files) {
    const fs::path file = directory / name;
    if (contents_of(file) != bytes) replace_file(file, bytes);
    receipt += cache::join_fields({name, file_stamp(file)});
  }
  // The count comes first, so that a receipt which is cut short is not taken for a whole one.
  receipt.insert(0, cache::join_fields({std::to_string(files.size())}));
  try {
    replace_file(receipt_in(directory, blob), receipt);
  } catch (const StoreError&) {  // NOLINT(bugprone-empty-catch): it only saves work.
  }
}

std::optional<std::vector<std::string>> placed_files(const fs::path& directory,
                                                     const Digest& blob) {
  const std::string receipt = contents_of(receipt_in(directory, blob)).value_or("");
  std::string_view rest = receipt;
  const std::int64_t count = parse_integer(cache::take_field(rest)).value_or(0);
  std::vector<std::string> names;
  while (std::ssize(names) < count) {
    const std::string_view name = cache::take_field(rest);
    const std::string_view stamp = cache::take_field(rest);
    if (stamp.empty() || stamp != file_stamp(fmt::format("{}/{}", directory.native(), name)))
      return std::nullopt;
    names.emplace_back(name);
  }
  if (names.empty()) return std::nullopt;
  return names;
}

}  // namespace stoker::jits

#include "tools/cli/output_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::cli {
namespace {

std::string cannot_write(const fs::path& file, std::string_view cause) {
  return fmt::format("cannot write {}: {}", file.string(), cause);
}

// Where a link leads, so that the link itself stays.
fs::path destination_of(const fs::path& file) { return fs::weakly_canonical(fs::absolute(file)); }

}  // namespace

void check_writable(const fs::path& file) {
  if (fs::is_directory(file) || !file.has_filename()) {
    throw InputError(cannot_write(file, "it is a directory"));
  }
  const bool exists = fs::exists(file);
  const fs::path needed = exists ? file : destination_of(file).parent_path() / "";
  if (::access(needed.c_str(), W_OK) != 0) throw InputError(cannot_write(file, error_text(errno)));
}

OutputFiles::Staged::Staged(const fs::path& file)
    : destination(destination_of(file)),
      directory(destination.parent_path(), ".stoker-"),
      draft(directory / destination.filename()) {}

void OutputFiles::add(const fs::path& file, std::string_view bytes) {
  const fs::file_status old = fs::status(file);
  if (fs::is_other(old)) return write_file(file, bytes);
  const Staged& staged = staged_.emplace_back(file);
  write_file(staged.draft, bytes);
  if (fs::exists(old)) fs::permissions(staged.draft, old.permissions());
}

void OutputFiles::commit() {
  for (const Staged& staged : staged_) {
    std::error_code error;
    fs::rename(staged.draft, staged.destination, error);
    if (error) throw StoreError(cannot_write(staged.destination, error.message()));
  }
  staged_.clear();
}

}  // namespace stoker::cli

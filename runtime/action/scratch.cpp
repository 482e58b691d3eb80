#include "runtime/action/scratch.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::action {
namespace {

bool has_room(const std::string& directory) {
  constexpr std::uint64_t kLeastFreeBytes = 32 << 20;
  struct statvfs status{};
  return ::statvfs(directory.c_str(), &status) == 0 &&
         (status.f_blocks == 0 ||
          std::uint64_t{status.f_bavail} * status.f_frsize >= kLeastFreeBytes);
}

Descriptor open_directory(const fs::path& directory) {
  return Descriptor(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

}  // namespace

bool is_plain(std::string_view path) {
  return std::ranges::all_of(
      path, [](char c) { return is_identifier_char(c) || contains("./+-", {&c, 1}); });
}

fs::path scratch_directory(const Settings& settings) {
  for (const std::string& directory : {settings.variable("TMPDIR"), std::string("/tmp"),
                                       std::string("/var/tmp"), std::string("/dev/shm")}) {
    std::error_code ignored;
    const fs::path real =
        fs::canonical(directory, ignored);  // A compiler sees its directory's real path.
    if (is_plain(real.native()) && fs::is_directory(real, ignored) &&
        ::access(real.c_str(), W_OK | X_OK) == 0 && has_room(real)) {
      return real;
    }
  }
  throw ToolchainError(
      "no directory to compile in: set TMPDIR to a writable directory with free space, whose path "
      "holds only letters, digits and _./+-");
}

Descriptor mark_in_use(const fs::path& directory) {
  Descriptor handle = open_directory(directory);
  ::flock(handle.get(), LOCK_SH | LOCK_NB);
  return handle;
}

void sweep_scratch(const fs::path& scratch) {
  constexpr std::time_t kMinute =
      60;  // Covers the moment between making a directory and marking it.
  constexpr std::time_t kWeek = 7 * 24 * 3600;
  std::error_code error;
  for (fs::directory_iterator item(scratch, error), end; !error && item != end;
       item.increment(error)) {
    const std::string name = item->path().filename();
    const bool is_work = name.starts_with(kWorkPrefix);
    if (!is_work && !name.starts_with(kFailurePrefix)) continue;
    const Descriptor handle = open_directory(item->path());
    struct stat status{};
    if (::fstat(handle.get(), &status) == 0 && status.st_uid == ::geteuid() &&
        std::time(nullptr) - status.st_mtime > (is_work ? kMinute : kWeek) &&
        ::flock(handle.get(), LOCK_EX | LOCK_NB) == 0) {
      std::error_code ignored;
      fs::remove_all(item->path(), ignored);
    }
  }
}

}  // namespace stoker::action

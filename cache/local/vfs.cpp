#include "cache/local/vfs.hpp"

#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

thread_local int vfs_errno = 0;

struct VfsFile {
  sqlite3_file base;
  int descriptor;
};

int descriptor_of(sqlite3_file* file) { return reinterpret_cast<VfsFile*>(file)->descriptor; }

int failed_with(int status) {
  vfs_errno = errno;
  return errno == ENOSPC ? SQLITE_FULL : status;
}

int vfs_read(sqlite3_file* file, void* buffer, int count, sqlite3_int64 offset) {
  auto* bytes = static_cast<char*>(buffer);
  for (ssize_t done = 0; done < count;) {
    const int descriptor = descriptor_of(file);
    const ssize_t got =
        descriptor < 0 ? 0 : ::pread(descriptor, bytes + done, count - done, offset + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return failed_with(SQLITE_IOERR_READ);
    if (got == 0) {
      std::memset(bytes + done, 0, count - done);
      return SQLITE_IOERR_SHORT_READ;
    }
    done += got;
  }
  return SQLITE_OK;
}

int vfs_write(sqlite3_file* file, const void* buffer, int count, sqlite3_int64 offset) {
  const auto* bytes = static_cast<const char*>(buffer);
  for (ssize_t done = 0; done < count;) {
    const ssize_t put = ::pwrite(descriptor_of(file), bytes + done, count - done, offset + done);
    if (put < 0 && errno == EINTR) continue;
    if (put <= 0) return failed_with(SQLITE_IOERR_WRITE);
    done += put;
  }
  return SQLITE_OK;
}

int vfs_truncate(sqlite3_file* file, sqlite3_int64 size) {
  return ::ftruncate(descriptor_of(file), size) == 0 ? SQLITE_OK
                                                     : failed_with(SQLITE_IOERR_TRUNCATE);
}

int vfs_sync(sqlite3_file* file, int /*flags*/) {
  return ::fdatasync(descriptor_of(file)) == 0 ? SQLITE_OK : failed_with(SQLITE_IOERR_FSYNC);
}

int vfs_size(sqlite3_file* file, sqlite3_int64* size) {
  struct stat status{};
  if (descriptor_of(file) >= 0 && ::fstat(descriptor_of(file), &status) != 0) {
    return failed_with(SQLITE_IOERR_FSTAT);
  }
  *size = status.st_size;
  return SQLITE_OK;
}

// Version 1 has no shared memory, so SQLite keeps the log's index on the heap.
constexpr sqlite3_io_methods kVfsMethods{
    .iVersion = 1,
    .xClose = [](sqlite3_file*) { return SQLITE_OK; },
    .xRead = vfs_read,
    .xWrite = vfs_write,
    .xTruncate = vfs_truncate,
    .xSync = vfs_sync,
    .xFileSize = vfs_size,
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock = [](sqlite3_file*, int* is_held) { return *is_held = 0; },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 4096; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }};

int vfs_open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* granted) {
  file->pMethods = nullptr;
  // Connections use no rollback journal, and keep temporary tables in memory.
  if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) return SQLITE_CANTOPEN;
  const std::string_view number = split(name, '/').at((flags & SQLITE_OPEN_WAL) != 0 ? 1 : 0);
  *reinterpret_cast<VfsFile*>(file) = {{&kVfsMethods},
                                       static_cast<int>(parse_integer(number).value_or(-1))};
  if (granted != nullptr) *granted = flags;
  return SQLITE_OK;
}

// Each copy of Stoker in a process registers its own. It is never freed, so that SQLite's list of
// them stays sound after this library is unloaded.
sqlite3_vfs* register_vfs() {
  auto* vfs = new sqlite3_vfs(*sqlite3_vfs_find("unix"));
  vfs->zName = ::strdup(fmt::format("stoker-{}", static_cast<void*>(vfs)).c_str());
  vfs->szOsFile = sizeof(VfsFile);
  vfs->xOpen = vfs_open;
  vfs->xDelete = [](sqlite3_vfs*, const char*, int) { return SQLITE_OK; };
  // SQLite then finds no journal, and opens the log when the database's header asks for it.
  vfs->xAccess = [](sqlite3_vfs*, const char*, int, int* exists) { return *exists = 0; };
  vfs->xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* full) {
    sqlite3_snprintf(size, full, "%s", name);
    return SQLITE_OK;
  };
  sqlite3_vfs_register(vfs, 0);
  return vfs;
}

}  // namespace

const char* vfs_name() {
  static const sqlite3_vfs* const vfs = register_vfs();
  return vfs->zName;
}

std::string vfs_file_name(int database, int log) { return fmt::format("{}/{}/db", database, log); }

int take_vfs_errno() { return std::exchange(vfs_errno, 0); }

}  // namespace stoker::cache

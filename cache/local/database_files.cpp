#include "cache/local/database_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <thread>
#include <tuple>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "cache/local/directory.hpp"
#include "cache/local/file_names.hpp"

namespace stoker::cache {
namespace {

struct ByteRange {
  std::int64_t start;
  std::int64_t length;
};

// SQLite's locks on the database. While anyone shares the first, a closing SQLite leaves the log
// alone. The second is unused in WAL mode. It excludes writers even if store.lock was deleted.
constexpr ByteRange kSharedBytes{0x4000'0002, 510};
constexpr ByteRange kReservedByte{0x4000'0001, 1};
// SQLite's locks on the -shm file.
constexpr ByteRange kWriteAndCheckpointBytes{120, 2};
constexpr ByteRange kReaderBytes{123, 5};
constexpr ByteRange kOneReaderByte{124, 1};
// The fields of SQLite's index: the log's last frame, its salts, the second copy of the header, and
// how far a checkpoint has gone.
constexpr ByteRange kCommitStamp{16, 8};
constexpr ByteRange kCheckpointStamp{32, 8};
constexpr ByteRange kHeaderCopy{48, 48};
constexpr ByteRange kForeignCheckpoint{128, 4};

StoreError cannot(std::string_view verb, const fs::path& file) {
  return StoreError(fmt::format("cannot {} {}: {}", verb, file.string(), error_text(errno)));
}

bool lock_bytes(const Descriptor& file, short type, ByteRange bytes) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = bytes.start;
  range.l_len = bytes.length;
  return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

bool wait_for_bytes(const Descriptor& file, short type, ByteRange bytes,
                    std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!lock_bytes(file, type, bytes)) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void write_at(int file, const fs::path& path, std::int64_t offset, std::string_view bytes) {
  if (::pwrite(file, bytes.data(), bytes.size(), offset) != std::ssize(bytes)) {
    throw cannot("write", path);
  }
}

bool differ_in(std::span<const char> a, std::span<const char> b, ByteRange bytes) {
  return !std::ranges::equal(a.subspan(bytes.start, bytes.length),
                             b.subspan(bytes.start, bytes.length));
}

}  // namespace

// A missing file has no descriptor.
DatabaseFiles::File DatabaseFiles::open(fs::path path, int flags) {
  // Without O_NONBLOCK, opening a pipe would wait for ever. Others never get to write, since the
  // file would not be trusted then.
  Descriptor descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0664));
  // In a process that has closed its standard output, a stray print would land in the file.
  if (descriptor && descriptor.get() <= STDERR_FILENO) {
    descriptor = Descriptor(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
  File file{std::move(path), std::move(descriptor)};
  if (!file.descriptor && errno == ENOENT && (flags & O_CREAT) == 0) return file;
  if (!file.descriptor || ::fstat(file.descriptor.get(), &file.status) != 0) {
    throw cannot("use", file.path);
  }
  if (!S_ISREG(file.status.st_mode)) {
    throw StoreError(fmt::format("cannot use {}: it is not a regular file", file.path.string()));
  }
  return file;
}

DatabaseFiles::DatabaseFiles(fs::path file, Use use)
    : database_(open(std::move(file), use == Use::read    ? O_RDONLY
                                      : use == Use::write ? O_RDWR
                                                          : O_RDWR | O_CREAT | O_EXCL)) {
  if (!database_.descriptor) {
    throw StoreError(fmt::format("cannot use {}: {}", path().string(), error_text(ENOENT)));
  }
}

DatabaseFiles::~DatabaseFiles() {
  if (index_.path.empty()) return;
  // Closing is not enough: a child that is being spawned has copies until it calls exec.
  for (const File* file : {&index_, &database_}) {
    if (file->descriptor) lock_bytes(file->descriptor, F_UNLCK, {0, 0});
  }
}

// The log is beside the real file, not beside a link to it.
fs::path DatabaseFiles::real_path() const {
  std::error_code ignored;
  return fs::is_symlink(path(), ignored) ? fs::weakly_canonical(path(), ignored) : path();
}

void DatabaseFiles::open_log() { log_ = open(log_of(real_path()), O_RDONLY); }

void DatabaseFiles::follow_writers() {
  lock_bytes(database_.descriptor, F_RDLCK, kSharedBytes);
  index_ = open(log_index_of(real_path()), O_RDONLY);
  stamps_ = read_stamps();
  open_log();
}

// Opens or makes a file that whoever can use the database can use too.
DatabaseFiles::File DatabaseFiles::open_beside(const fs::path& path) const {
  if (File file = open(path, O_RDWR | O_NOFOLLOW); file.descriptor) return file;
  File file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  const struct stat& database = database_.status;
  ::fchmod(file.descriptor.get(), database.st_mode & 0666);
  // Only root may give a file away, and only root needs to.
  std::ignore = ::fchown(file.descriptor.get(), database.st_uid, database.st_gid);
  return file;
}

void DatabaseFiles::take_turn(std::chrono::milliseconds patience) {
  const auto take = [&](const File& file, short type, ByteRange bytes) {
    if (wait_for_bytes(file.descriptor, type, bytes, patience)) return;
    throw StoreError(fmt::format("another program keeps {} locked", path().string()));
  };
  take(database_, F_RDLCK, kSharedBytes);
  take(database_, F_WRLCK, kReservedByte);
  index_ = open_beside(log_index_of(real_path()));
  take(index_, F_WRLCK, kWriteAndCheckpointBytes);
  log_ = open_beside(log_of(real_path()));
  // If the directory was deleted meanwhile, this log may be that of a new store.
  if (struct stat now{};
      ::stat(path().c_str(), &now) != 0 || now.st_ino != database_.status.st_ino) {
    throw StoreError(fmt::format("{} was removed while it was being opened", path().string()));
  }
  write_at(index_.descriptor.get(), index_.path, kHeaderCopy.start,
           std::string(kHeaderCopy.length, '\0'));
}

DatabaseFiles::Stamps DatabaseFiles::read_stamps() const {
  Stamps stamps{};
  if (index_.descriptor) {
    std::ignore = ::pread(index_.descriptor.get(), stamps.data(), stamps.size(), 0);
  } else if (::access(index_.path.c_str(), F_OK) == 0) {
    stamps.fill(1);  // A writer makes the file before it changes anything.
  }
  return stamps;
}

bool DatabaseFiles::has_new_commit() const {
  const Stamps now = read_stamps();
  return differ_in(now, stamps_, {0, kHeaderCopy.start});
}

bool DatabaseFiles::has_new_checkpoint() const {
  const Stamps now = read_stamps();
  return differ_in(now, stamps_, kCheckpointStamp) || differ_in(now, stamps_, kForeignCheckpoint);
}

bool DatabaseFiles::hold_off_checkpoints() const {
  return !index_.descriptor || lock_bytes(index_.descriptor, F_RDLCK, kOneReaderByte);
}

void DatabaseFiles::allow_checkpoints() const {
  if (index_.descriptor) lock_bytes(index_.descriptor, F_UNLCK, kOneReaderByte);
}

// The time, unlike a count, does not repeat after someone has emptied the file.
void DatabaseFiles::write_stamp(std::int64_t offset) const {
  const std::int64_t now = std::chrono::steady_clock::now().time_since_epoch().count();
  write_at(index_.descriptor.get(), index_.path, offset,
           {reinterpret_cast<const char*>(&now), sizeof now});
}

void DatabaseFiles::announce_commit() const { write_stamp(kCommitStamp.start); }

void DatabaseFiles::around_checkpoint(std::chrono::milliseconds patience,
                                      const std::function<void()>& checkpoint) const {
  if (!wait_for_bytes(index_.descriptor, F_WRLCK, kReaderBytes, patience)) return;
  write_stamp(kCheckpointStamp.start);
  checkpoint();
  write_stamp(kCheckpointStamp.start);
  lock_bytes(index_.descriptor, F_UNLCK, kReaderBytes);
}

bool DatabaseFiles::differ_from_disk() const {
  const auto version_of = [](const struct stat& status) {
    return std::tuple(status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                      status.st_ctim.tv_nsec);
  };
  return std::ranges::any_of(std::array{&database_, &log_, &index_}, [&](const File* file) {
    struct stat now{};
    if (!file->path.empty()) ::stat(file->path.c_str(), &now);
    return version_of(now) != version_of(file->status);
  });
}

std::optional<std::string> DatabaseFiles::why_exposed() const {
  if (auto reason = cache::why_exposed(database_.path, database_.status)) return reason;
  return log_.descriptor ? cache::why_exposed(log_.path, log_.status) : std::nullopt;
}

std::string DatabaseFiles::peek(std::size_t count) const {
  std::string bytes(count, '\0');
  const ssize_t got = ::pread(database(), bytes.data(), count, 0);
  if (got < 0) throw cannot("read", path());
  return got == std::ssize(bytes) ? bytes : "";
}

void DatabaseFiles::overwrite(std::int64_t offset, std::string_view bytes) const {
  write_at(database(), path(), offset, bytes);
}

void DatabaseFiles::copy_to(const fs::path& file) const {
  for (const auto& [from, name] : {std::pair(&database_, file), std::pair(&log_, log_of(file))}) {
    if (!from->descriptor) continue;
    const File to = open(name, O_WRONLY | O_CREAT | O_EXCL);
    off_t offset = 0;
    while (const ssize_t sent =
               ::sendfile(to.descriptor.get(), from->descriptor.get(), &offset, 1 << 30)) {
      if (sent < 0) throw cannot("copy", from->path);
    }
  }
}

}  // namespace stoker::cache

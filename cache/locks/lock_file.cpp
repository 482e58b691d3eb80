#include "cache/locks/lock_file.hpp"

#include <fcntl.h>

#include <cerrno>

namespace stoker::cache {
namespace {

// Longer than any tag, so that the kernel never joins the locks of two places.
constexpr std::int64_t kPlaceBytes = 2 * kMaxTag;
static_assert(sizeof(off_t) == 8);

struct flock range_of(short type, std::int64_t place, std::int64_t length) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = place * kPlaceBytes;
  range.l_len = length;
  return range;
}

}  // namespace

Descriptor open_lock_file(const fs::path& file) {
  return Descriptor(::open(file.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
}

LockFile::LockFile(std::function<Descriptor()> open)
    : open_(std::move(open)), hook_({.in_child = [this] { file_ = Descriptor(); }}) {}

LockFile::~LockFile() {
  const ForkGuard guard;
  // Closing is not enough: a child that is being spawned has a copy until it calls exec.
  if (file_) set(F_UNLCK, 0, 0);
  file_ = Descriptor();
}

int LockFile::descriptor() {
  if (!file_) file_ = open_();
  return file_.get();
}

LockFile::Outcome LockFile::set(short type, std::int64_t place, std::int64_t length) {
  if (descriptor() < 0) return Outcome::unavailable;
  struct flock range = range_of(type, place, length);
  if (::fcntl(file_.get(), F_OFD_SETLK, &range) == 0) return Outcome::taken;
  return errno == EAGAIN || errno == EACCES ? Outcome::held_by_another : Outcome::unavailable;
}

LockFile::Outcome LockFile::try_lock(std::int64_t place, std::int64_t tag) {
  return set(F_WRLCK, place, tag);
}

LockFile::Outcome LockFile::try_share(std::int64_t place) { return set(F_RDLCK, place, 1); }

void LockFile::unlock(std::int64_t place) {
  if (file_) set(F_UNLCK, place, kMaxTag);
}

std::optional<std::int64_t> LockFile::holder(std::int64_t place) {
  struct flock range = range_of(F_WRLCK, place, 1);
  if (::fcntl(descriptor(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return range.l_len;
}

}  // namespace stoker::cache

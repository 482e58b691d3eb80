#pragma once

// The locks on store.lock. They are open file description locks, which the kernel drops with their
// owner and which also exclude threads.
//
// The file's 2^63 offsets are divided into places of 2^23 bytes, far beyond its real end. A lock
// starts at its place's first byte, and its length is a tag that others can read back: for a claim,
// the owner's process id, which the kernel does not report for these locks.
//
//   place 0          the write lock
//   place 1          shared by all who wait for a claim (see failure_log.hpp)
//   2 to 2^16 - 1    job slots
//   from 2^16        claims, by key

#include <cstdint>
#include <functional>
#include <optional>

#include "base/files.hpp"
#include "base/fork.hpp"

namespace stoker::cache {

inline constexpr std::int64_t kWritePlace = 0;
inline constexpr std::int64_t kWaitersPlace = 1;
inline constexpr std::int64_t kFirstJobPlace = 2;
inline constexpr std::int64_t kFirstClaimPlace = std::int64_t{1} << 16;
inline constexpr std::int64_t kPlaces = std::int64_t{1} << 40;
inline constexpr std::int64_t kMaxTag = std::int64_t{1} << 22;  // Linux's highest process id.

// One party's locks. A forked child starts with none, and keeps none of its parent's alive. Not
// thread-safe, and used only under a ForkGuard.
class LockFile {
 public:
  enum class Outcome { taken, held_by_another, unavailable };

  // `open` is called at first use, and again in a forked child.
  explicit LockFile(std::function<Descriptor()> open);
  ~LockFile();

  // `tag` is from 1 to kMaxTag.
  Outcome try_lock(std::int64_t place, std::int64_t tag = 1);
  Outcome try_share(std::int64_t place);
  void unlock(std::int64_t place);
  // The tag of another party's lock.
  std::optional<std::int64_t> holder(std::int64_t place);

  // For reading and appending. -1 if the file cannot be opened.
  int descriptor();

 private:
  Outcome set(short type, std::int64_t place, std::int64_t length);

  std::function<Descriptor()> open_;
  Descriptor file_;
  ForkHook hook_;
};

// Opens or makes a lock file as LockFile needs it. On failure errno says why.
Descriptor open_lock_file(const fs::path& file);

}  // namespace stoker::cache

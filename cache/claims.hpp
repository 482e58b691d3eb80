#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "cache/digest.hpp"

namespace stoker::cache {

class LockFile;

// The keys that one request is compiling. A claim excludes every other Claims on the store, in this
// process or another. The operating system holds it, so it ends with its owner, and neither a
// forked child nor a compiler keeps it alive. Thread-safe; no call waits or throws.
class Claims {
 public:
  // `open_locks` opens the lock file anew. If it cannot, every claim is granted.
  explicit Claims(std::function<Descriptor()> open_locks);
  Claims(Claims&&) noexcept;
  ~Claims();  // Releases all.

  // False while someone else holds the key.
  bool try_claim(const Digest& key);
  // Says "process 1234" for a key that someone else holds.
  std::string owner(const Digest& key) const;

  void release(const Digest& key);
  // Releases the key, and leaves `message` for those who are waiting for it now.
  void fail(const Digest& key, std::string_view message);
  // The message of an owner that failed after this object was first refused the key.
  std::optional<std::string> failure(const Digest& key) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// One of the compile jobs that all users of a store share. It is held like a claim.
class JobSlot {
 public:
  // Nothing while `budget` slots are taken.
  static std::optional<JobSlot> try_take(std::function<Descriptor()> open_locks, int budget);
  JobSlot(JobSlot&&) noexcept;
  JobSlot& operator=(JobSlot&&) noexcept;
  ~JobSlot();

 private:
  explicit JobSlot(std::unique_ptr<LockFile> file);

  std::unique_ptr<LockFile> file_;
};

}  // namespace stoker::cache

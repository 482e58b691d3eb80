#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/digest.hpp"
#include "base/files.hpp"

namespace stoker::cache {

class LockFile;
class RemoteStore;

// The keys that one request is compiling. A claim excludes every other Claims on the store, in this
// process or another. The operating system holds it, so it ends with its owner, and neither a
// forked child nor a compiler keeps it alive. With a server it is a lease too, which excludes other
// machines. Thread-safe; no call throws, or waits for anything but the server.
class Claims {
 public:
  // `open_locks` opens the lock file anew. If it cannot, every claim is granted.
  explicit Claims(std::function<Descriptor()> open_locks, std::shared_ptr<RemoteStore> server = {});
  Claims(Claims&&) noexcept;
  ~Claims();  // Releases all.

  // False while someone else holds the key.
  bool try_claim(const Digest& key);
  // The same, but only among the users of this store.
  bool try_claim_here(const Digest& key);
  // Says "process 1234" for a key that someone else holds.
  std::string owner(const Digest& key) const;

  // Counts this request, with its `jobs`, among those on all machines that do the same `work`, for
  // as long as it lives. Returns the jobs of the others, or nothing if there is no server to ask.
  std::optional<std::size_t> join_fleet(const Digest& work, std::size_t jobs);

  void release(const Digest& key);
  // Releases the key, and leaves `message` for those on this machine who are waiting for it now.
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

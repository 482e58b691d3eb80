#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cache/digest.hpp"

namespace stoker::cache {

// The keys that one request is compiling. A claim excludes every other Claims on the store, in this
// process or another. The operating system holds it, so it ends with its owner, and neither a
// forked child nor a compiler keeps it alive. Thread-safe; no call waits or throws.
class Claims {
 public:
  struct State;
  explicit Claims(std::unique_ptr<State> state);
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
  std::unique_ptr<State> state_;
};

// One of the compile jobs that all users of a store share. It is held like a claim.
class JobSlot {
 public:
  struct State;
  explicit JobSlot(std::unique_ptr<State> state);
  JobSlot(JobSlot&&) noexcept;
  ~JobSlot();

 private:
  std::unique_ptr<State> state_;
};

}  // namespace stoker::cache

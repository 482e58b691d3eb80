#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/store_reports.hpp>

#include "base/digest.hpp"
#include "cache/local/reader.hpp"
#include "cache/remote/address.hpp"
#include "cache/remote/network.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// A server that holds the remote tier. It only moves bytes: Remote encodes, checks and trusts them.
// To add a kind of server, derive from this, add it to open(), and add it to the conformance suite
// in tests/cache/remote/test_conformance.cpp.
//
// Thread-safe and fork-safe. No call throws, or holds a lock while it waits. Each has a deadline,
// and a server that fails or is slow is left alone for ten times as long as it has cost.
class RemoteStore {
 public:
  // One item for each that was asked for, in which a miss is an empty one. A failure gives no
  // items at all, and has been warned of.
  template <typename Item>
  using Answer = std::optional<std::vector<Item>>;

  struct StoredEntry {
    int version;
    std::string text;
  };
  struct NewEntry {
    Digest key;
    std::string slot;  // It replaces the key's entry in the same slot.
    std::string text;
    bool keeps_others;  // The key's other entries must not be dropped to make room.
  };
  using LeaseOwners = std::map<std::string, std::string>;  // By the lease's name.

  static std::shared_ptr<RemoteStore> open(const RemoteAddress& address, const Network& network,
                                           std::shared_ptr<Warnings> warnings);
  virtual ~RemoteStore() = default;

  virtual Answer<std::vector<StoredEntry>> get_entries(std::span<const Digest> keys) = 0;
  // `expected_bytes` allows a longer and larger answer.
  virtual Answer<std::optional<std::string>> get_blobs(std::span<const Digest> blobs,
                                                       std::uint64_t expected_bytes) = 0;
  virtual Answer<bool> has_blobs(std::span<const Digest> blobs) = 0;
  // These two say which the server took.
  virtual Answer<bool> put_blobs(std::span<const PackedBlob> blobs) = 0;
  virtual Answer<bool> put_entries(std::span<const NewEntry> entries) = 0;
  // Every key that has entries, perhaps more than once.
  virtual Answer<Digest> list_keys() = 0;
  // Asks whatever has happened before, and warns of nothing.
  virtual RemoteStatus status() = 0;

  // Leases are optional; see leases.hpp. One runs out after the address's `lease` unless renewed.

  // Takes the lease if it is free, and returns its owner. That is empty if it has just changed
  // hands, and missing if the server cannot tell.
  virtual std::optional<std::string> take_lease(const std::string& /*name*/,
                                                const std::string& /*owner*/) {
    return std::nullopt;
  }
  virtual Answer<std::string> lease_owners(std::span<const std::string> /*names*/) { return {}; }
  virtual void set_lease(const std::string& /*name*/, const std::string& /*owner*/) {}
  // Says which it may have made anew.
  virtual Answer<bool> renew_leases(const LeaseOwners& /*leases*/) { return {}; }
  virtual void drop_leases(std::span<const std::string> /*names*/) {}
  // Counts `owner` among those who do `work`, for as long as the lease "jobs:OWNER" is renewed.
  // Returns the sum of the others' jobs.
  virtual std::optional<std::size_t> join(const Digest& /*work*/, const std::string& /*owner*/,
                                          std::size_t /*jobs*/) {
    return std::nullopt;
  }

  // Whether a call would try the server.
  bool is_in_use();
  // Whether it has been seen to take a write without credentials.
  bool is_open_to_all() const { return is_open_to_all_; }
  // Counts trouble. Only the first is a warning.
  void complain(std::string_view cause);
  std::string last_trouble();
  std::uint64_t errors() const { return errors_; }
  // Text from the server, made safe to log.
  std::string quote(std::string_view text) const;
  const RemoteAddress& address() const { return address_; }

 protected:
  using Clock = std::chrono::steady_clock;

  RemoteStore(RemoteAddress address, std::shared_ptr<Warnings> warnings)
      : address_(std::move(address)), warnings_(std::move(warnings)) {}

  // Runs `exchange`, unless the server is being left alone. Its deadline allows for `round_trips`
  // and for moving `bytes`. Returns false if it did not run, or threw RemoteError.
  bool attempt(std::size_t round_trips, std::uint64_t bytes,
               const std::function<void(Clock::time_point deadline)>& exchange);

  std::atomic<bool> is_open_to_all_ = false;

 private:
  void rest(Clock::duration lost, std::string_view cause);
  void note_slow(Clock::time_point start);

  const RemoteAddress address_;
  const std::shared_ptr<Warnings> warnings_;
  std::atomic<std::uint64_t> errors_ = 0;
  std::mutex mutex_;
  std::string last_trouble_;
  Clock::time_point rest_until_;
  Clock::duration slow_time_{};  // Of exchanges that succeeded, but slowly. It fades.
  Clock::time_point last_slow_;
};

inline constexpr const char* kDamagedData = "it holds damaged data";

}  // namespace stoker::cache

#pragma once

// The remote tier on a Valkey or Redis server. It uses plain commands and no script, so that any
// ACL or proxy can allow them.
//
//   stoker:1:blob:DIGEST   A blob. Formats 1 and 2 share these.
//   stoker:2:entries:KEY   A hash of the key's entries, by slot.
//   stoker:1:entries:KEY   The same in format 1, which is read and never written.
//   stoker:1:lease:KEY     A lease's owner. It expires unless the owner renews it.
//   stoker:1:crew:WORK     The set of owners that have joined this work.
//   stoker:1:jobs:OWNER    How many compilers the owner runs. It expires like a lease.

#include "base/fork.hpp"
#include "cache/remote/redis/connection.hpp"
#include "cache/remote/remote_store.hpp"

namespace stoker::cache {

class RedisStore final : public RemoteStore {
 public:
  RedisStore(RemoteAddress address, std::shared_ptr<Warnings> warnings);

  Answer<std::vector<StoredEntry>> get_entries(std::span<const Digest> keys) override;
  Answer<std::optional<std::string>> get_blobs(std::span<const Digest> blobs,
                                               std::uint64_t expected_bytes) override;
  Answer<bool> has_blobs(std::span<const Digest> blobs) override;
  Answer<bool> put_blobs(std::span<const PackedBlob> blobs) override;
  Answer<bool> put_entries(std::span<const NewEntry> entries) override;
  Answer<Digest> list_keys() override;
  RemoteStatus status() override;

  std::optional<std::string> take_lease(const std::string& name, const std::string& owner) override;
  Answer<std::string> lease_owners(std::span<const std::string> names) override;
  void set_lease(const std::string& name, const std::string& owner) override;
  Answer<bool> renew_leases(const LeaseOwners& leases) override;
  void drop_leases(std::span<const std::string> names) override;
  std::optional<std::size_t> join(const Digest& work, const std::string& owner,
                                  std::size_t jobs) override;

 private:
  Answer<Reply> ask(const Pipeline& commands, std::uint64_t expected_bytes = 0);
  // Asks, and converts each reply.
  template <typename Item>
  Answer<Item> ask_each(const Pipeline& commands, const std::function<Item(Reply&)>& convert,
                        std::uint64_t expected_bytes = 0);
  std::vector<Reply> exchange(const Pipeline& commands, Deadline deadline,
                              std::uint64_t expected_bytes);
  // Returns whether the reply has this type, and complains if not.
  bool expect(const Reply& reply, Reply::Type type);
  // What is wrong with a reply that was not expected, in words that are safe to log.
  std::string describe(const Reply& reply) const;

  const std::string lease_milliseconds_;
  std::mutex idle_mutex_;
  std::vector<RedisConnection> idle_;
  ForkHook hook_;
};

}  // namespace stoker::cache

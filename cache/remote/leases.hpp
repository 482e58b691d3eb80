#pragma once

// Claims across machines, as leases on the remote tier's server:
//
//   lease:KEY     The owner, or "open".
//   jobs:OWNER    How many compilers the owner runs.
//
// An owner is a random word, a space, and words for people. Only the server's clock is used. A
// lease only saves work: if two hold one, both compile, and both results are right.

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/digest.hpp"
#include "cache/remote/remote_store.hpp"

namespace stoker::cache {

// The leases of one request. While the server is in trouble, every lease is granted. Thread-safe; a
// call waits only as a RemoteStore does.
class Leases {
 public:
  explicit Leases(std::shared_ptr<RemoteStore> server);
  Leases(const Leases&) = delete;
  Leases& operator=(const Leases&) = delete;
  ~Leases();  // Gives back all.

  bool try_take(const Digest& key);
  void give_back(const Digest& key);
  // For a kernel that failed. Every machine has to see that for itself, and need not queue for it.
  void open_to_all(const Digest& key);
  // Says "process 12 on node7" for a key that was refused.
  std::optional<std::string> holder(const Digest& key);

  // Returns the jobs of the others who have joined, or nothing if the server cannot tell.
  std::optional<std::size_t> join(const Digest& work, std::size_t jobs);

 private:
  using Clock = std::chrono::steady_clock;
  using Values = RemoteStore::LeaseOwners;

  // Apart, so that a forked child, which lacks the thread, can abandon it.
  struct Renewer {
    std::mutex mutex;
    std::condition_variable woken;
    bool stopping = false;
    std::thread thread;
  };

  bool is_known_to_be_taken(const std::string& name);
  void keep_alive(const std::string& name, const std::string& value);
  bool let_go(const std::string& name);
  void renew();

  const std::shared_ptr<RemoteStore> server_;
  const std::string owner_;
  std::mutex mutex_;
  Values mine_;
  Values theirs_;  // As of the last poll.
  Clock::time_point next_poll_;
  std::unique_ptr<Renewer> renewer_;
  ForkHook hook_;
};

}  // namespace stoker::cache

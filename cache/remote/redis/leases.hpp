#pragma once

// Claims across machines, as keys on the remote tier's server:
//
//   stoker:1:lease:KEY     The owner, or "open". It expires unless the owner renews it.
//   stoker:1:crew:WORK     The set of owners that have joined this work.
//   stoker:1:jobs:OWNER    How many compilers the owner runs. It expires like a lease.
//
// An owner is a random word, a space, and words for people. Only the server's clock is used. A
// lease only saves work: if two hold one, both compile, and both results are right. So these are
// plain commands, which any ACL or proxy allows, and no script.

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/digest.hpp"
#include "cache/remote/redis/client.hpp"

namespace stoker::cache {

// The leases of one request. While the server is in trouble, every lease is granted. Thread-safe; a
// call waits only as RedisClient::ask() does.
class Leases {
 public:
  explicit Leases(std::shared_ptr<RedisClient> server);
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
  using Values = std::map<std::string, std::string>;  // By name on the server.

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

  const std::shared_ptr<RedisClient> server_;
  const std::string owner_;
  const std::string milliseconds_;
  std::mutex mutex_;
  Values mine_;
  Values theirs_;  // As of the last poll.
  Clock::time_point next_poll_;
  std::unique_ptr<Renewer> renewer_;
  ForkHook hook_;
};

}  // namespace stoker::cache

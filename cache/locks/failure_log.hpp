#pragma once

// Hands a failed compile's message to those who were waiting for it. The messages are the contents
// of store.lock, one record after another:
//
//   "\nfailure/1 " KEY " " CHECKSUM " " LENGTH "\n" MESSAGE
//
// KEY and CHECKSUM are 32 hex digits, and LENGTH is 8 decimal ones. CHECKSUM covers key and
// message, so a torn record is skipped. Waiters share a lock: nothing is written unless one is
// there, and the last to leave empties the file.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/digest.hpp"
#include "cache/locks/lock_file.hpp"

namespace stoker::cache {

// Best effort: a waiter that hears nothing compiles for itself. The rules of LockFile apply.
class FailureLog {
 public:
  explicit FailureLog(LockFile& file);
  ~FailureLog();

  void report(const Digest& key, std::string_view message);

  // Listens for the key's failures from now on, unless it does so already.
  void watch(const Digest& key);
  void unwatch(const Digest& key);
  std::optional<std::string> failure(const Digest& key);

 private:
  struct Watch {
    std::int64_t from = 0;
    std::optional<std::string> message;
  };

  std::int64_t end();
  void read_new_records();

  LockFile& file_;
  bool listening_ = false;
  std::int64_t read_up_to_ = 0;
  std::unordered_map<Digest, Watch> watches_;
  ForkHook hook_;
};

}  // namespace stoker::cache

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "runtime/action/preload/protocol.hpp"
#include "runtime/action/standby/work.hpp"

namespace stoker::action::standby {

// A standby cannot be trusted with a call, which therefore runs as it is.
class Doubt : public Error {
 public:
  using Error::Error;
};

// One that the next call would meet too, so that starting the standby again would be a waste.
class LastingDoubt : public Doubt {
 public:
  using Doubt::Doubt;
};

// What starting and asking a standby needs.
struct Site {
  fs::path scratch;  // Private, and there until the compile has ended.
  std::string store;
  std::chrono::seconds idle_time;
  std::chrono::seconds time_limit;
  std::function<bool()> cancelled;
};

// A connection to one standby. Its waits throw Cancelled, and Doubt if the standby ends or stops.
class Connection {
 public:
  // Unset if no standby of this user's has the address.
  static std::optional<Connection> to(const std::string& address);
  // Starts a standby at the address, unless another process has just done so. Throws Doubt.
  static Connection to_new(const std::string& address, const Work& work, const Prefix& prefix,
                           const Site& site);

  Connection(Connection&&) = default;
  // A moved Descriptor swaps, so the source would end with one standby's socket and another's pid.
  Connection& operator=(Connection&&) = delete;
  // A standby that is still reading this compile's files is killed.
  ~Connection();

  pid_t process() const { return process_; }
  bool started_it() const { return started_it_; }

  // Waits until it has paused. Returns the CPU time that it took to get there.
  double wait_until_ready(const Site& site);
  // Has a fork do the work, with its messages in the file `errors` and its reads in the file `log`.
  // Returns the fork's CPU time. Throws Doubt if it fails.
  double run(const Work& work, const Prefix& prefix, const fs::path& errors, const std::string& log,
             const Site& site);
  // It ends once its forks have.
  void dismiss();

 private:
  Connection(Descriptor socket, pid_t process) : socket_(std::move(socket)), process_(process) {}

  void send(preload::Ask ask, const std::string& text = {});
  preload::Answer receive(const Site& site);

  Descriptor socket_;
  pid_t process_;
  bool started_it_ = false;
  bool is_ready_ = false;
};

// Of the standbys whose addresses start with `family`, dismisses those that were used longest ago
// until the rest fit in `budget` bytes. Returns whether `newest` is among the rest.
bool keep_within(std::uint64_t budget, const std::string& family, pid_t newest);

}  // namespace stoker::action::standby

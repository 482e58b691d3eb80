#include "cache/remote/redis/leases.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>
#include <system_error>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

using namespace std::chrono_literals;
using Type = Reply::Type;

constexpr std::string_view kOpen = "open";
constexpr std::chrono::milliseconds kPollInterval = 50ms;
// RemoteAddress allows no longer one, so a key that outlives it is no lease.
constexpr std::chrono::milliseconds kLongestLease = 1h;
constexpr std::string_view kCrewSeconds = "86400";
constexpr std::int64_t kMostJobs = 4096;

std::string lease_name(const Digest& key) { return "stoker:1:lease:" + key.hex(); }
std::string jobs_name(const std::string& owner) { return "stoker:1:jobs:" + owner; }

std::string new_owner() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return fmt::format("{:08x}{:08x} process {} on {}", random(), random(), ::getpid(), host.data());
}

}  // namespace

Leases::Leases(std::shared_ptr<RedisClient> server)
    : server_(std::move(server)),
      owner_(new_owner()),
      milliseconds_(std::to_string(server_->address().lease.count())),
      hook_({.in_child = [this] {
        mine_.clear();
        [[maybe_unused]] const Renewer* abandoned = renewer_.release();
      }}) {}

Leases::~Leases() {
  if (renewer_) {
    {
      const std::lock_guard lock(renewer_->mutex);
      renewer_->stopping = true;
    }
    renewer_->woken.notify_one();
    renewer_->thread.join();
  }
  Pipeline commands;
  {
    const Lock lock(mutex_);
    for (const auto& [name, value] : mine_) commands.add({"DEL", name});
  }
  server_->ask(commands);
}

// Waiters ask for each key again and again, and one round trip answers for all of them.
bool Leases::is_known_to_be_taken(const std::string& name) {
  Values watched;
  {
    const Lock lock(mutex_);
    if (!theirs_.contains(name)) return false;
    if (Clock::now() < next_poll_) return true;
    watched = theirs_;
  }
  const auto start = Clock::now();
  Pipeline commands;
  for (const auto& [other, owner] : watched) commands.add({"GET", other});
  const auto replies = server_->ask(commands);

  const Lock lock(mutex_);
  next_poll_ = Clock::now() + std::max<Clock::duration>(kPollInterval, 4 * (Clock::now() - start));
  std::size_t i = 0;
  for (const auto& [other, owner] : watched) {
    if (!replies || (*replies)[i++].text != owner) theirs_.erase(other);
  }
  return theirs_.contains(name);
}

bool Leases::try_take(const Digest& key) {
  const std::string name = lease_name(key);
  if (is_known_to_be_taken(name)) return false;
  Pipeline commands;
  commands.add({"SET", name, owner_, "NX", "PX", milliseconds_});
  commands.add({"GET", name});
  commands.add({"PTTL", name});
  if (const auto replies = server_->ask(commands); replies && (*replies)[0].type == Type::nil) {
    const std::string& owner = (*replies)[1].text;
    const std::int64_t time_left = (*replies)[2].integer;
    constexpr std::int64_t kGone = -2;
    if (owner == kOpen) return true;
    if (time_left == kGone) return false;  // Just now. The next try will tell more.
    if (time_left < 0 || time_left > kLongestLease.count() || !contains(owner, " process ")) {
      server_->complain("it holds damaged data");
      Pipeline takeover;
      takeover.add({"SET", name, owner_, "PX", milliseconds_});
      server_->ask(takeover);
    } else if (owner != owner_) {
      const Lock lock(mutex_);
      theirs_[name] = owner;
      return false;
    }
  } else if (replies) {
    server_->expect((*replies)[0], Type::status);
  }
  // Also if the server did not hear of it: it will, once it is back.
  keep_alive(name, owner_);
  return true;
}

void Leases::keep_alive(const std::string& name, const std::string& value) {
  const Lock lock(mutex_);
  mine_[name] = value;
  if (renewer_) return;
  auto renewer = std::make_unique<Renewer>();
  try {
    renewer->thread = std::thread([this, &self = *renewer] {
      std::unique_lock waiting(self.mutex);
      const auto interval = server_->address().lease / 4;
      while (!self.woken.wait_for(waiting, interval, [&] { return self.stopping; })) renew();
    });
    renewer_ = std::move(renewer);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the leases just run out.
  }
}

void Leases::renew() {
  Values held;
  {
    const Lock lock(mutex_);
    held = mine_;
  }
  Pipeline commands;
  for (const auto& [name, value] : held) {
    commands.add({"PEXPIRE", name, milliseconds_});
    commands.add({"SET", name, value, "NX", "PX", milliseconds_});  // After a restart.
  }
  const auto replies = server_->ask(commands);
  if (!replies) return;

  // A lease that was given back meanwhile has just been made again.
  Pipeline undo;
  {
    const Lock lock(mutex_);
    std::size_t i = 0;
    for (const auto& [name, value] : held) {
      const bool was_made = (*replies)[2 * i++ + 1].type == Type::status;
      if (was_made && !mine_.contains(name)) undo.add({"DEL", name});
    }
  }
  server_->ask(undo);
}

bool Leases::let_go(const std::string& name) {
  const Lock lock(mutex_);
  return mine_.erase(name) > 0;
}

void Leases::give_back(const Digest& key) {
  const std::string name = lease_name(key);
  if (!let_go(name)) return;
  Pipeline commands;
  commands.add({"DEL", name});
  server_->ask(commands);
}

void Leases::open_to_all(const Digest& key) {
  const std::string name = lease_name(key);
  if (!let_go(name)) return;
  Pipeline commands;
  commands.add({"SET", name, kOpen, "PX", milliseconds_});
  server_->ask(commands);
}

std::optional<std::string> Leases::holder(const Digest& key) {
  const Lock lock(mutex_);
  const auto found = theirs_.find(lease_name(key));
  if (found == theirs_.end()) return std::nullopt;
  return server_->quote(found->second.substr(found->second.find(' ') + 1));
}

std::optional<std::size_t> Leases::join(const Digest& work, std::size_t jobs) {
  const std::string crew = "stoker:1:crew:" + work.hex();
  keep_alive(jobs_name(owner_), std::to_string(jobs));
  Pipeline commands;
  commands.add({"SET", jobs_name(owner_), std::to_string(jobs), "PX", milliseconds_});
  commands.add({"SADD", crew, owner_});
  commands.add({"EXPIRE", crew, kCrewSeconds});
  commands.add({"SMEMBERS", crew});
  auto replies = server_->ask(commands);
  if (!replies || !server_->expect(replies->front(), Type::status) ||
      !server_->expect(replies->back(), Type::list)) {
    return std::nullopt;
  }
  std::vector<std::string> others = std::move(replies->back().list);
  std::erase(others, owner_);

  Pipeline roll_call;
  for (const std::string& other : others) roll_call.add({"GET", jobs_name(other)});
  replies = server_->ask(roll_call);
  if (!replies) return std::nullopt;
  std::size_t total = 0;
  Pipeline removal;
  for (std::size_t i = 0; i < others.size(); ++i) {
    const std::int64_t count = parse_integer((*replies)[i].text).value_or(0);
    total += std::clamp<std::int64_t>(count, 0, kMostJobs);
    if (count <= 0) removal.add({"SREM", crew, others[i]});
  }
  server_->ask(removal);
  return total;
}

}  // namespace stoker::cache

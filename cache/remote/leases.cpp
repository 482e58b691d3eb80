#include "cache/remote/leases.hpp"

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

constexpr std::string_view kOpen = "open";
constexpr std::chrono::milliseconds kPollInterval = 50ms;

std::string lease_name(const Digest& key) { return "lease:" + key.hex(); }

std::vector<std::string> names_of(const RemoteStore::LeaseOwners& leases) {
  std::vector<std::string> names;
  for (const auto& [name, owner] : leases) names.push_back(name);
  return names;
}

std::string new_owner() {
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return fmt::format("{:08x}{:08x} process {} on {}", random(), random(), ::getpid(), host.data());
}

}  // namespace

Leases::Leases(std::shared_ptr<RemoteStore> server)
    : server_(std::move(server)), owner_(new_owner()), hook_({.in_child = [this] {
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
  std::vector<std::string> names;
  {
    const Lock lock(mutex_);
    names = names_of(mine_);
  }
  server_->drop_leases(names);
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
  const auto owners = server_->lease_owners(names_of(watched));

  const Lock lock(mutex_);
  next_poll_ = Clock::now() + std::max<Clock::duration>(kPollInterval, 4 * (Clock::now() - start));
  std::size_t i = 0;
  for (const auto& [other, owner] : watched) {
    if (!owners || (*owners)[i++] != owner) theirs_.erase(other);
  }
  return theirs_.contains(name);
}

bool Leases::try_take(const Digest& key) {
  const std::string name = lease_name(key);
  if (is_known_to_be_taken(name)) return false;
  const std::string owner = server_->take_lease(name, owner_).value_or(owner_);
  if (owner == kOpen) return true;
  if (owner.empty()) return false;  // The next try will tell more.
  if (!contains(owner, " process ")) {
    server_->complain(kDamagedData);
    server_->set_lease(name, owner_);
  } else if (owner != owner_) {
    const Lock lock(mutex_);
    theirs_[name] = owner;
    return false;
  }
  // If the server is away, a renewal makes the lease once it is back.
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
  const auto made = server_->renew_leases(held);
  if (!made) return;

  // A lease that was given back meanwhile has just been made again.
  std::vector<std::string> undo;
  {
    const Lock lock(mutex_);
    std::size_t i = 0;
    for (const auto& [name, value] : held) {
      if ((*made)[i++] && !mine_.contains(name)) undo.push_back(name);
    }
  }
  server_->drop_leases(undo);
}

bool Leases::let_go(const std::string& name) {
  const Lock lock(mutex_);
  return mine_.erase(name) > 0;
}

void Leases::give_back(const Digest& key) {
  const std::string name = lease_name(key);
  if (let_go(name)) server_->drop_leases({&name, 1});
}

void Leases::open_to_all(const Digest& key) {
  const std::string name = lease_name(key);
  if (let_go(name)) server_->set_lease(name, std::string(kOpen));
}

std::optional<std::string> Leases::holder(const Digest& key) {
  const Lock lock(mutex_);
  const auto found = theirs_.find(lease_name(key));
  if (found == theirs_.end()) return std::nullopt;
  return server_->quote(found->second.substr(found->second.find(' ') + 1));
}

std::optional<std::size_t> Leases::join(const Digest& work, std::size_t jobs) {
  const std::optional<std::size_t> others = server_->join(work, owner_, jobs);
  if (others) keep_alive("jobs:" + owner_, std::to_string(jobs));
  return others;
}

}  // namespace stoker::cache

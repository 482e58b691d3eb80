#include "cache/locks/claims.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cache/locks/failure_log.hpp"
#include "cache/locks/lock_file.hpp"
#include "cache/remote/leases.hpp"

namespace stoker::cache {
namespace {

// Two keys that share a place only wait for each other.
std::int64_t place_of(const Digest& key) {
  return kFirstClaimPlace +
         static_cast<std::int64_t>((key.high ^ key.low) % (kPlaces - kFirstClaimPlace));
}

}  // namespace

struct Claims::State {
  explicit State(std::function<Descriptor()> open) : file(std::move(open)) {}

  std::mutex mutex;
  LockFile file;
  FailureLog failures{file};
  // Asked with no lock held. It goes first, so that whoever gets a lock next finds the lease free.
  std::optional<Leases> leases;
};

Claims::Claims(std::function<Descriptor()> open_locks, std::shared_ptr<RemoteStore> server)
    : state_(std::make_unique<State>(std::move(open_locks))) {
  if (server) state_->leases.emplace(std::move(server));
}
Claims::Claims(Claims&&) noexcept = default;
Claims::~Claims() = default;

bool Claims::try_claim_here(const Digest& key) {
  const Lock lock(state_->mutex);
  const auto attempt = [&] {
    return state_->file.try_lock(place_of(key), ::getpid()) != LockFile::Outcome::held_by_another;
  };
  if (attempt()) return true;
  // Refuse only once listening, so that the owner cannot fail unheard in between.
  state_->failures.watch(key);
  return attempt();
}

bool Claims::try_claim(const Digest& key) {
  if (!try_claim_here(key)) return false;
  if (!state_->leases || state_->leases->try_take(key)) return true;
  const Lock lock(state_->mutex);
  state_->file.unlock(place_of(key));
  return false;
}

std::string Claims::owner(const Digest& key) const {
  if (auto holder = state_->leases ? state_->leases->holder(key) : std::nullopt) return *holder;
  const Lock lock(state_->mutex);
  const std::optional<std::int64_t> process = state_->file.holder(place_of(key));
  return process ? fmt::format("process {}", *process) : "another process";
}

std::optional<std::size_t> Claims::join_fleet(const Digest& work, std::size_t jobs) {
  return state_->leases ? state_->leases->join(work, jobs) : std::nullopt;
}

void Claims::release(const Digest& key) {
  if (state_->leases) state_->leases->give_back(key);
  const Lock lock(state_->mutex);
  state_->failures.unwatch(key);
  state_->file.unlock(place_of(key));
}

void Claims::fail(const Digest& key, std::string_view message) {
  if (state_->leases) state_->leases->open_to_all(key);
  {
    const Lock lock(state_->mutex);
    state_->failures.report(key, message);
  }
  release(key);
}

std::optional<std::string> Claims::failure(const Digest& key) const {
  const Lock lock(state_->mutex);
  return state_->failures.failure(key);
}

std::optional<JobSlot> JobSlot::try_take(std::function<Descriptor()> open_locks, int budget) {
  const ForkGuard guard;
  auto file = std::make_unique<LockFile>(std::move(open_locks));
  const std::int64_t end = std::min(kFirstJobPlace + budget, kFirstClaimPlace);
  for (std::int64_t place = kFirstJobPlace; place < end; ++place) {
    if (file->try_lock(place) != LockFile::Outcome::held_by_another) {
      return JobSlot(std::move(file));
    }
  }
  return std::nullopt;
}

JobSlot::JobSlot(std::unique_ptr<LockFile> file) : file_(std::move(file)) {}
JobSlot::JobSlot(JobSlot&&) noexcept = default;
JobSlot& JobSlot::operator=(JobSlot&&) noexcept = default;
JobSlot::~JobSlot() = default;

}  // namespace stoker::cache

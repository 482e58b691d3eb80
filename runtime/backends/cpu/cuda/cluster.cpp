#include "runtime/backends/cpu/cuda/cluster.hpp"

namespace stoker::backends::cpu {

std::optional<std::uint64_t> Cluster::next(unsigned rank) {
  std::unique_lock lock(mutex_);
  const std::uint64_t round = round_;
  members[rank].is_running = false;
  idle_turns_ = 0;
  if (++finished_ < size_) {
    give_turn_after(rank);
  } else {
    if (!claimed_ || ++claimed_->begin >= claimed_->end || grid_.failed()) claimed_ = grid_.claim();
    for (unsigned each = 0; each < size_; ++each) members[each].is_running = true;
    finished_ = turn_ = arrived_ = 0;
    barriers_passed_ = 0;
    expected_ = size_ * grid_.config.block.volume();
    ++round_;
    changed_.notify_all();
  }
  changed_.wait(lock,
                [&] { return is_abandoned_ || (round_ != round && (turn_ == rank || !claimed_)); });
  if (is_abandoned_ || !claimed_) return std::nullopt;
  return claimed_->begin;
}

bool Cluster::pass_turn(unsigned rank, bool has_run) {
  std::unique_lock lock(mutex_);
  idle_turns_ = has_run ? 0 : idle_turns_ + 1;
  if (idle_turns_ >= size_ - finished_) return false;
  give_turn_after(rank);
  changed_.wait(lock, [&] { return is_abandoned_ || turn_ == rank; });
  return !is_abandoned_;
}

void Cluster::abandon() {
  const std::lock_guard lock(mutex_);
  is_abandoned_ = true;
  changed_.notify_all();
}

void Cluster::give_turn_after(unsigned rank) {
  for (unsigned step = 1; step <= size_; ++step) {
    turn_ = (rank + step) % size_;
    if (members[turn_].is_running) break;
  }
  changed_.notify_all();
}

void Cluster::arrive() {
  ++arrived_;
  open_barrier_if_complete();
}

void Cluster::excuse(unsigned threads) {
  expected_ -= threads;
  open_barrier_if_complete();
}

void Cluster::open_barrier_if_complete() {
  if (arrived_ != expected_) return;
  arrived_ = 0;
  ++barriers_passed_;
}

}  // namespace stoker::backends::cpu

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "runtime/compile/scheduler/job.hpp"

namespace stoker::compile {

// The unfinished jobs of a Runtime, and the order in which they go. It only keeps lists, so its
// mutex is never held over a wait, a file or a callback. Thread-safe.
class JobQueue {
 public:
  // What a worker does next.
  struct Step {
    enum Kind { prepare, compile, watch };
    Kind kind;
    Digest group;  // With `prepare`. No other worker prepares this group meanwhile.
  };

  // What is queued in a group.
  struct Backlog {
    JobPtr first;  // Null if nothing is.
    std::shared_ptr<Campaign> campaign;
    std::size_t size = 0;  // When a job last joined it, so that its batches come out even.
    bool is_urgent = false;
  };

  struct Arrival {
    JobPtr job;
    Job::Stage stage;
    std::shared_ptr<Waiter> waiter;
  };

  // Adds each waiter to the unfinished job with the same id, or else queues its job.
  void add(const std::vector<Arrival>& arrivals);
  void promote(const Waiter& waiter);
  void withdraw(Waiter& waiter);

  // A worker counts from before its thread starts, so that a burst of requests starts only one.
  bool needs_worker(std::size_t budget);
  // For a worker that could not start. Returns whether others are left.
  bool forget_worker();
  // Ends the worker's `last` step, if it has done one. Without a next step, the worker must end.
  std::optional<Step> next_step(const std::optional<Step>& last, std::size_t budget);

  // These hand jobs over to the calling worker.
  Jobs take_unseen(const Digest& group);
  Backlog backlog(const Digest& group);
  Jobs take_queued(const Digest& group, std::size_t count);
  // The urgent jobs, and some that arrived together with the first of them.
  Jobs take_urgent(const Digest& group, std::size_t count);
  Jobs take_contested();
  // The most urgent task. Without a job slot, only one that needs none is taken. A task with no
  // jobs means that none is left.
  std::optional<Task> take_task(bool has_slot);
  // All that no worker has.
  Jobs take_all();

  // These take jobs back. A job that nobody wants is ended instead of being queued.
  void put_back(const JobPtr& job, Job::Stage stage);
  void add_task(Task task, bool first);
  // Returns those who still wait. No one joins the job from here on, but a forked child starts it
  // again until forget() is called.
  std::vector<std::shared_ptr<Waiter>> end(const JobPtr& job);
  void forget(const JobPtr& job);

  // What the workers are busy with, for a caller that has waited long: "compiling ...".
  std::string activity();
  // These two are only for a forked child, in which no other thread runs.
  bool is_idle() const;
  std::vector<std::pair<Request, std::shared_ptr<Waiter>>> background_waiters() const;

 private:
  // In the order of service.
  enum class Rank { unseen, urgent, live, plan };
  using Place = std::pair<Rank, std::uint64_t>;

  // The lists may hold jobs that have moved on since. Those are skipped.
  struct Group {
    std::uint64_t serial = 0;
    bool is_plan = false;
    Jobs unseen;
    std::deque<JobPtr> urgent;
    std::deque<JobPtr> queued;
    std::size_t size = 0;
    bool is_prepared = false;
    std::optional<Place> place;  // In `line_`.
  };

  // These are called with the mutex held.
  void file(const JobPtr& job, Job::Stage stage);
  void set_stage(Job& job, Job::Stage stage);
  void drop(const JobPtr& job);
  void line_up(const Digest& key);
  std::optional<Step> choose(std::size_t budget) const;

  std::mutex mutex_;
  std::unordered_map<Digest, JobPtr> jobs_;  // By id.
  std::unordered_set<JobPtr> ending_;
  std::unordered_map<Digest, Group> groups_;
  std::map<Place, Digest> line_;  // The groups that wait for a worker.
  std::uint64_t next_serial_ = 0;
  std::list<Task> tasks_;
  Jobs contested_;

  std::array<std::size_t, 3> steps_{};  // Those in progress, by kind.
  std::size_t without_task_ = 0;        // The `compile` steps among them that wait for a job slot.
  bool is_starting_worker_ = false;
  std::string last_task_;
};

}  // namespace stoker::compile

// The steps before a compile: a job is looked up, its key is claimed, and if someone else holds the
// key, the job waits for them.

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "runtime/action/fields.hpp"
#include "runtime/action/scratch.hpp"
#include "runtime/compile/dumps.hpp"
#include "runtime/compile/scheduler/batching.hpp"
#include "runtime/compile/scheduler/worker.hpp"

namespace stoker::compile {
namespace {

using namespace std::chrono_literals;

// The claims file cuts a longer record, which would then not parse.
constexpr std::size_t kLongestSharedDiagnostics = 512 << 10;

std::vector<Request> requests_of(const Jobs& jobs) {
  std::vector<Request> requests;
  requests.reserve(jobs.size());
  for (const JobPtr& job : jobs) requests.push_back(job->request);
  return requests;
}

// A failure as its owner leaves it for those who wait. It holds only for the same include
// directories, since the key does not cover those.
template <typename Fields>
void transfer_failure(Fields& fields, std::string& directories, CompileFailure& failure) {
  fields("directories", directories);
  fields("kept_source", failure.kept_source);
  fields("diagnostics", failure.diagnostics);
}

}  // namespace

void Worker::prepare(const Digest& group) {
  wait_for_burst_();
  if (tools_.env.cancelled()) throw Cancelled();
  if (const Jobs unseen = own(queue_.take_unseen(group)); !unseen.empty()) return look_up(unseen);
  const JobQueue::Backlog backlog = queue_.backlog(group);
  if (!backlog.first) return;
  std::size_t size = 0;
  try {
    size = batch_size(backlog);
  } catch (...) {
    own(queue_.take_queued(group, backlog.size));  // They all need the same compiler.
    throw;
  }
  claim_batch(group, backlog, size);
}

void Worker::look_up(const Jobs& jobs) {
  const auto on_hit = [&](std::size_t index, Artifact hit) { end(jobs[index], std::move(hit)); };
  for (const std::size_t index : tools_.lookup.look_up(requests_of(jobs), false, on_hit))
    put_back(jobs[index], Job::Stage::queued);
}

std::size_t Worker::batch_size(const JobQueue::Backlog& backlog) {
  Campaign& campaign = *backlog.campaign;
  if (!campaign.has_begun.exchange(true)) {
    action::sweep_scratch(action::scratch_directory(tools_.env.settings));
    tools_.lookup.look_again();  // A compiler may have been installed since the lookup.
  }
  const Request& request = backlog.first->request;
  if (request.recipe.entry.empty()) return 1;
  const auto checker = tools_.lookup.checker();
  const Toolchain& toolchain = toolchain_for(request, backlog.size, *checker);
  const std::size_t limit = toolchain.batch_limit();
  const std::size_t size =
      toolchain.uses_standbys()
          ? campaign.sizer(backlog.first->batch_key).next(backlog.size, limit, budget_)
      : backlog.is_urgent ? limit
                          : even_batch_size(backlog.size, limit, budget_);
  return campaign.sharing && !backlog.is_urgent
             ? campaign.sharing->batch_size(size, campaign.untried)
             : size;
}

// A serving image is expected to lack a compiler, so the error names the kernel that needs one.
const Toolchain& Worker::toolchain_for(const Request& first, std::size_t count,
                                       FreshnessChecker& checker) {
  try {
    return *checker.identity(first.recipe).toolchain;
  } catch (const ToolchainError& error) {
    throw ToolchainError(
        fmt::format("{} for {} is not in the store, and cannot be compiled here: {}",
                    name_of(first, count), first.recipe.target, error.what()));
  }
}

// Other processes may have claimed any of the group's keys, so the batch is filled with whatever is
// still free.
void Worker::claim_batch(const Digest& group, const JobQueue::Backlog& backlog, std::size_t size) {
  Campaign& campaign = *backlog.campaign;
  const Digest& gate = backlog.first->batch_key;
  const bool holds_gate = size > 1 && backlog.size > 1 && pass_gate(campaign, gate);
  const auto take = [&](std::size_t count) {
    return own(backlog.is_urgent ? queue_.take_urgent(group, count)
                                 : queue_.take_queued(group, count));
  };
  Jobs batch;
  std::exception_ptr error;
  try {
    for (Jobs jobs; batch.size() < size && !(jobs = take(size - batch.size())).empty();) {
      std::erase_if(jobs, [&](const JobPtr& job) {
        job->has_claim = campaign.try_claim(job->request.key);
        if (job->has_claim || job->skips_claim) return false;
        put_back(job, Job::Stage::contested);
        return true;
      });
      std::ranges::copy(end_those_stored(std::move(jobs)), std::back_inserter(batch));
    }
  } catch (...) {
    error = std::current_exception();
  }
  if (holds_gate) campaign.claims.release(gate);
  if (error) std::rethrow_exception(error);
  const bool has_followers = backlog.size > size && !backlog.first->request.recipe.entry.empty();
  add_task({.jobs = std::move(batch), .has_followers = has_followers}, false);
}

// Processes fill their batches one at a time, or each would get every other kernel. The gate only
// saves work, so a holder that seems to be stopped is ignored.
bool Worker::pass_gate(Campaign& campaign, const Digest& gate) {
  const Clock::Time deadline = tools_.clock.now() + 2s;
  while (!campaign.claims.try_claim_here(gate)) {
    if (tools_.clock.now() > deadline) return false;
    sleep(2ms);
  }
  return true;
}

// Someone may have stored a kernel since its lookup. Returns the jobs that still miss.
Jobs Worker::end_those_stored(Jobs jobs) {
  const auto look = [&] {
    const auto on_hit = [&](std::size_t index, Artifact hit) { end(jobs[index], std::move(hit)); };
    Jobs missing;
    for (const auto& miss : tools_.lookup.retry(requests_of(jobs), on_hit))
      missing.push_back(jobs[miss.index]);
    jobs = std::move(missing);
  };
  if (jobs.empty()) return jobs;
  tools_.store.refresh();
  // Other machines' kernels arrive a few at a time, too often to examine the compiler for each.
  if (jobs.front()->campaign->sharing) look();
  if (jobs.empty()) return jobs;
  tools_.lookup.look_again();  // A header may have changed during the wait.
  look();
  return jobs;
}

void Worker::watch() {
  watch_pause_ = std::clamp<Clock::Duration>(2 * watch_pause_, 2ms, 50ms);
  sleep(watch_pause_);
  Jobs freed;
  Jobs waiting;
  for (const JobPtr& job : own(queue_.take_contested())) {
    job->has_claim = job->campaign->try_claim(job->request.key);
    if (job->has_claim && inherit_failure(job)) continue;
    (job->has_claim ? freed : waiting).push_back(job);
  }
  if (!freed.empty()) watch_pause_ = {};
  // What an owner has left undone joins the queue again, where it is batched anew.
  for (const JobPtr& job : end_those_stored(std::move(freed))) {
    job->contested_since.reset();
    put_back(job, Job::Stage::queued);
  }
  keep_waiting(waiting);
}

void Worker::keep_waiting(const Jobs& jobs) {
  const Clock::Time now = tools_.clock.now();
  bool has_warned = false;
  for (const JobPtr& job : jobs) {
    Campaign& campaign = *job->campaign;
    const Request& request = job->request;
    if (!job->contested_since) job->contested_since = now;
    job->skips_claim = now - *job->contested_since > tools_.env.settings.compile_timeout;
    if (job->skips_claim) campaign.skips_slots = true;
    if (job->skips_claim && !std::exchange(has_warned, true)) {
      tools_.log.warn(
          fmt::format("{} has not finished {} within COMPILE_TIMEOUT; compiling it here",
                      campaign.claims.owner(request.key), request.name()));
    } else if (!campaign.holds(request.key) && !campaign.said_waiting.exchange(true)) {
      tools_.log.info(fmt::format("waiting for {}, which is compiling {}",
                                  campaign.claims.owner(request.key),
                                  name_of(request, jobs.size())));
    }
    if (job->wanted == 0 && !campaign.holds(request.key)) {
      campaign.claims.release(request.key);  // Stops listening for the owner's failure.
    }
    put_back(job,
             job->skips_claim || job->wanted == 0 ? Job::Stage::queued : Job::Stage::contested);
  }
}

void Worker::fail(const JobPtr& job, const std::string& diagnostics) {
  ++tools_.metrics.failed;
  CompileFailure failure = describe_failure(job->request, diagnostics, tools_.env.settings);
  std::string directories = directories_key_of(job->request.recipe).hex();
  CompileFailure shortened = failure;
  shortened.diagnostics.resize(std::min(failure.diagnostics.size(), kLongestSharedDiagnostics));
  action::FieldWriter fields;
  transfer_failure(fields, directories, shortened);
  end(job, std::move(failure), fields.text());
}

bool Worker::inherit_failure(const JobPtr& job) {
  const Request& request = job->request;
  const std::string record = job->campaign->claims.failure(request.key).value_or("");
  action::FieldReader fields(record);
  std::string directories;
  CompileFailure failure{request.name(), request.recipe.target};
  transfer_failure(fields, directories, failure);
  if (directories != directories_key_of(request.recipe).hex()) return false;
  ++tools_.metrics.failed;
  end(job, std::move(failure));
  return true;
}

}  // namespace stoker::compile

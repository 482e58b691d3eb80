#include "runtime/compile/scheduler/build.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>

#include "base/task_pool.hpp"
#include "runtime/action/job_budget.hpp"
#include "runtime/action/scratch.hpp"
#include "runtime/compile/dumps.hpp"
#include "runtime/compile/scheduler/work_sharing.hpp"
#include "runtime/compile/stages.hpp"

namespace stoker::compile {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The front end's share of a kernel's compile time, roughly.
constexpr double kFrontEndShare = 0.65;

// Counts one more while it lives.
class Raised {
 public:
  explicit Raised(std::atomic<int>& count) : count_(count) { ++count_; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() { --count_; }

 private:
  std::atomic<int>& count_;
};

// The compiling of one call's misses. A kernel moves one way:
//   claim -> translate with its batch -> finish -> store -> release
// A kernel whose key someone else holds is left until this call has nothing else to do.
class Build {
 public:
  Build(std::span<const Request> requests, const BuildOptions& options, BinaryLookup& lookup,
        Context& context)
      : requests_(requests),
        options_(options),
        lookup_(lookup),
        context_(context),
        host_{context.settings, [this] { return stopped(); }, context.host.print},
        jobs_(action::job_budget(context.settings)),
        claims_(context.store.claims()),
        pool_(jobs_),
        progress_(requests.size()) {
    // Other machines have the same plans, but not the same live requests.
    if (context.store.has_remote() && !options.is_urgent)
      sharing_.emplace(requests, jobs_, claims_);
  }

  BuildTotals run(const Batch& misses) {
    untried_ = miss_count_ = misses.size();
    for (const std::vector<Batch>& batches : batches_by_group(misses)) share_out(batches);
    pool_.run();
    while (!contested_.empty()) take_over(wait_for_owners());
    return totals_;
  }

 private:
  // The kernels of one group that this call has not tried to claim yet.
  struct Queue {
    std::mutex mutex;
    std::deque<std::size_t> indices;
  };

  const Recipe& recipe_of(const Batch& batch) const { return requests_[batch.front()].recipe; }

  // In a serving image the lack of a compiler is no news, so the error names the kernel.
  const Toolchain& toolchain_for(const Batch& batch, FreshnessChecker& checker) const {
    try {
      return *checker.identity(recipe_of(batch)).toolchain;
    } catch (const ToolchainError& error) {
      throw ToolchainError(fmt::format(
          "{} for {} is not in the store, and cannot be compiled here: {}",
          name_of(requests_[batch.front()], batch.size()), recipe_of(batch).target, error.what()));
    }
  }

  std::vector<std::vector<Batch>> batches_by_group(const Batch& indices) {
    std::unordered_map<Digest, std::size_t> group_of;
    std::vector<Batch> groups;
    for (const std::size_t index : indices) {
      const auto [item, is_new] =
          group_of.emplace(batch_key_of(requests_[index].recipe), groups.size());
      (is_new ? groups.emplace_back() : groups[item->second]).push_back(index);
    }
    std::vector<std::vector<Batch>> batches;
    for (const Batch& group : groups) {
      const std::size_t limit = recipe_of(group).entry.empty()
                                    ? 1
                                    : toolchain_for(group, *lookup_.checker()).batch_limit();
      batches.push_back(split_into_batches(group, limit, jobs_));
    }
    return batches;
  }

  // Another process may have started at another time, and so have cut the group elsewhere. So a
  // batch keeps only its size, and is filled with whatever is still free when its turn comes.
  void share_out(const std::vector<Batch>& batches) {
    const auto queue = std::make_shared<Queue>();
    for (const Batch& batch : batches) {
      queue->indices.insert(queue->indices.end(), batch.begin(), batch.end());
      claim_later(queue, batch.size());
    }
  }

  void claim_later(const std::shared_ptr<Queue>& queue, std::size_t size) {
    pool_.add_last([this, queue, size] {
      const Batch claimed = claim(*queue, size);
      if (claimed.empty()) return;
      if (claimed.size() < size) claim_later(queue, size);  // A fleet makes batches smaller.
      compile(claimed, false);
    });
  }

  void take_over(const Batch& claimed) {
    for (const std::vector<Batch>& batches : batches_by_group(claimed)) {
      for (const Batch& batch : batches) {
        pool_.add_last([this, batch] {
          if (const Batch missing = settle_found(batch); !missing.empty()) compile(missing, false);
        });
      }
    }
    pool_.run();
  }

  // Up to `size` kernels that are this call's to compile.
  Batch claim(Queue& queue, std::size_t size) {
    const std::lock_guard queue_lock(queue.mutex);
    if (queue.indices.empty()) return {};
    if (sharing_) size = sharing_->batch_size(size, untried_);
    const Digest gate = batch_key_of(requests_[queue.indices.front()].recipe);
    const bool holds_gate = size > 1 && pass(gate);
    Batch missing;
    while (missing.size() < size && !queue.indices.empty()) {
      Batch claimed;
      for (; missing.size() + claimed.size() < size && !queue.indices.empty();
           queue.indices.pop_front()) {
        const std::size_t index = queue.indices.front();
        --untried_;
        if (claims_.try_claim(requests_[index].key)) {
          claimed.push_back(index);
        } else {
          const std::lock_guard lock(mutex_);
          contested_.push_back(index);
        }
      }
      if (!claimed.empty()) std::ranges::copy(settle_found(claimed), std::back_inserter(missing));
    }
    if (holds_gate) claims_.release(gate);
    return missing;
  }

  // Processes fill their batches one at a time, or each would get every other kernel. The gate only
  // saves work, so one whose holder seems to be stopped is ignored.
  bool pass(const Digest& gate) {
    const auto deadline = Clock::now() + 2s;
    while (!claims_.try_claim_here(gate)) {
      if (Clock::now() > deadline) return false;
      sleep(2ms);
    }
    return true;
  }

  // Returns the contested kernels that this call may now look up or compile.
  Batch wait_for_owners() {
    std::ranges::sort(contested_);
    const std::size_t most = sharing_ ? sharing_->share_of(contested_.size()) : contested_.size();
    const auto deadline = Clock::now() + context_.settings.compile_timeout;
    for (auto pause = 2ms;; pause = std::min(2 * pause, 50ms)) {
      Batch freed;
      const std::size_t settled = std::erase_if(contested_, [&](std::size_t index) {
        if (freed.size() == most || !claims_.try_claim(requests_[index].key)) return false;
        if (!inherit_failure(index)) freed.push_back(index);
        return true;
      });
      if (settled > 0) return freed;

      const Request& first = requests_[contested_.front()];
      const std::string owner = claims_.owner(first.key);
      if (Clock::now() > deadline) {
        context_.log(LogLevel::warning,
                     fmt::format("{} has not finished {} within COMPILE_TIMEOUT; compiling it here",
                                 owner, first.name()));
        gave_up_waiting_ = true;
        return std::exchange(contested_, {});
      }
      if (!std::exchange(said_waiting_, true)) {
        context_.log(LogLevel::info, fmt::format("waiting for {}, which is compiling {}", owner,
                                                 name_of(first, contested_.size())));
      }
      sleep(pause);
    }
  }

  // An owner with other include directories may have failed where this request will not.
  std::string failure_tag(std::size_t index) const {
    return directories_key_of(requests_[index].recipe).hex();
  }

  bool inherit_failure(std::size_t index) {
    const auto failure = claims_.failure(requests_[index].key);
    const std::string tag = failure_tag(index);
    if (!failure || !failure->starts_with(tag)) return false;
    claims_.release(requests_[index].key);
    ++context_.failed;
    report(index, failure->substr(tag.size()));
    return true;
  }

  // Returns those that the store still lacks.
  Batch settle_found(Batch batch) {
    // Someone may have stored it since the first look, or a header may have changed since then.
    context_.store.refresh();
    // A fleet's kernels arrive a few at a time, too often to examine the toolchain for each.
    if (sharing_) batch = settle_by_one_look(batch);
    if (batch.empty()) return batch;
    lookup_.look_again();
    return settle_by_one_look(batch);
  }

  Batch settle_by_one_look(const Batch& batch) {
    std::vector<BinaryLookup::Missed> missed;
    for (const std::size_t index : batch) {
      auto found = lookup_.find(requests_[index], options_.with_log);
      if (auto* artifact = std::get_if<Artifact>(&found)) {
        succeed(index, std::move(*artifact));
      } else {
        missed.push_back({index, std::get<MissReason>(found)});
      }
    }
    Batch missing;
    for (const auto& miss : lookup_.fetch(requests_, std::move(missed), options_.with_log,
                                          std::bind_front(&Build::succeed, this))) {
      missing.push_back(miss.index);
    }
    return missing;
  }

  void compile(const Batch& batch, bool source_is_sound) {
    const auto slot = take_job_slot();
    std::vector<std::string> entries;
    for (const std::size_t index : batch) entries.push_back(requests_[index].recipe.entry);
    std::shared_ptr<const Translated> translated;
    try {
      translated = run_front_end(batch, entries);
    } catch (const BatchError& error) {
      return narrow(batch, error.what(), error.suspects, true);
    } catch (const CompileError& error) {
      return narrow(batch, error.what(), {}, source_is_sound);
    }

    // Ahead of other batches, so that an interruption loses little.
    const std::lock_guard lock(mutex_);
    for (std::size_t i = batch.size(); i-- > 0;) {
      if (batch.size() > 1 && translated->translation.parts[i].needs_solo) {
        ++totals_.alone;
        compile_later({batch[i]});
      } else {
        advance(batch[i], kFrontEndShare);
        pool_.add_first(
            [this, index = batch[i], translated, i] { assemble(index, *translated, i); });
      }
    }
    report_progress();
  }

  std::shared_ptr<const Translated> run_front_end(const Batch& batch,
                                                  std::span<const std::string> entries) {
    const auto checker = lookup_.checker();
    toolchain_for(batch, *checker);
    {
      const std::lock_guard lock(mutex_);
      ++totals_.batches;
    }
    const action::Span span(context_.trace, "compile",
                            name_of(requests_[batch.front()], batch.size()),
                            &context_.compile_seconds);
    return std::make_shared<Translated>(
        translate(recipe_of(batch), entries, checker, host_, context_));
  }

  void compile_later(Batch batch) {
    if (!batch.empty()) pool_.add_first([this, batch = std::move(batch)] { compile(batch, true); });
  }

  // Finds the kernels that a batch's failure is due to, so that the others are still compiled.
  void narrow(const Batch& batch, const std::string& message,
              const std::vector<std::size_t>& suspects, bool source_is_sound) {
    if (batch.size() == 1) return fail(batch.front(), message);
    if (!source_is_sound) {
      try {
        run_front_end(batch, std::vector<std::string>(1));
      } catch (const CompileError& error) {
        for (const std::size_t index : batch) fail(index, error.what());
        return;
      }
    }
    Batch first_half;
    Batch others;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (std::ranges::find(suspects, i) != suspects.end()) {
        compile_later({batch[i]});
      } else {
        (suspects.empty() && i < batch.size() / 2 ? first_half : others).push_back(batch[i]);
      }
    }
    compile_later(std::move(first_half));
    compile_later(std::move(others));
  }

  void assemble(std::size_t index, const Translated& translated, std::size_t part) {
    const auto slot =
        translated.identity->toolchain->has_second_stage() ? take_job_slot() : std::nullopt;
    Artifact artifact;
    try {
      artifact =
          finish(requests_[index], translated, translated.translation.parts[part], host_, context_);
    } catch (const CompileError& error) {
      return fail(index, error.what());
    }
    ++context_.compiled;
    if (artifact.store_failed) lookup_.keep(requests_[index], artifact, epoch_);
    succeed(index, std::move(artifact));
  }

  // Goes on without a slot at last, since those who hold them may have been stopped. That
  // wait is made once in a build.
  std::optional<cache::JobSlot> take_job_slot() {
    const auto deadline = Clock::now() + context_.settings.compile_timeout;
    std::optional<Raised> urgent;
    for (auto pause = 1ms;; pause = std::min(2 * pause, 20ms)) {
      if (!urgent && options_.is_urgent && options_.is_urgent())
        urgent.emplace(context_.urgent_tasks);
      if (urgent || context_.urgent_tasks == 0) {
        if (auto slot = context_.store.try_take_job(static_cast<int>(jobs_))) return slot;
      }
      if (Clock::now() > deadline) gave_up_waiting_ = true;
      if (gave_up_waiting_) return std::nullopt;
      sleep(pause);
    }
  }

  bool stopped() const {
    return context_.cancelled || (options_.should_stop && options_.should_stop());
  }

  void sleep(std::chrono::milliseconds pause) const {
    if (stopped()) throw Cancelled();
    std::this_thread::sleep_for(pause);
  }

  void succeed(std::size_t index, Artifact artifact) {
    claims_.release(requests_[index].key);
    report(index, std::move(artifact));
  }

  void fail(std::size_t index, const std::string& compiler_words) {
    ++context_.failed;
    std::string message = describe_failure(requests_[index], compiler_words, context_.settings);
    claims_.fail(requests_[index].key, failure_tag(index) + message);
    report(index, std::move(message));
  }

  void report(std::size_t index, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    options_.on_outcome(index, std::move(outcome));
    advance(index, 1);
    ++settled_;
    report_progress();
  }

  // These two are called with the mutex held.
  void advance(std::size_t index, double share) {
    done_ += share - std::exchange(progress_[index], share);
  }

  void report_progress() const {
    if (!options_.on_progress) return;
    options_.on_progress(settled_ == miss_count_ ? 1 : done_ / static_cast<double>(miss_count_));
  }

  const std::span<const Request> requests_;
  const BuildOptions& options_;
  BinaryLookup& lookup_;
  Context& context_;
  const ProcessEnv host_;
  const std::size_t jobs_;
  cache::Claims claims_;
  std::optional<WorkSharing> sharing_;
  std::atomic<std::size_t> untried_ = 0;
  TaskPool pool_;
  std::size_t miss_count_ = 0;
  bool said_waiting_ = false;
  std::atomic<bool> gave_up_waiting_ = false;
  const std::uint64_t epoch_ = lookup_.epoch();

  std::mutex mutex_;  // Guards what follows while the pool runs.
  Batch contested_;
  BuildTotals totals_;
  std::vector<double> progress_;
  double done_ = 0;
  std::size_t settled_ = 0;
};

}  // namespace

BuildTotals build(std::span<const Request> requests, const Batch& misses,
                  const BuildOptions& options, BinaryLookup& lookup, Context& context) {
  if (misses.empty()) return {};
  if (options.on_progress) options.on_progress(0);
  action::sweep_scratch(action::scratch_directory(context.settings));
  lookup.look_again();  // A compiler may have been installed since.
  const BuildTotals totals = Build(requests, options, lookup, context).run(misses);
  context.store.publish();
  return totals;
}

}  // namespace stoker::compile

#include "runtime/plan/replay.hpp"

#include <fmt/core.h>

#include <mutex>
#include <numeric>
#include <thread>
#include <unordered_set>

#include "base/task_pool.hpp"
#include "base/text.hpp"
#include "runtime/action/cache/action_cache.hpp"
#include "runtime/action/job_budget.hpp"
#include "runtime/action/scratch.hpp"

namespace stoker::core {
namespace {

// Returns whether it had to be compiled. Throws Error if the engine's call would still miss.
bool supply_call(const jits::CompileCommand& command, action::ActionCache& actions,
                 KernelCompiler& compiler) {
  if (cache::Entry entry;
      std::holds_alternative<action::ActionResult>(actions.find(command, &entry))) {
    if (entry.has_binary()) compiler.store.share({&entry, 1});
    return false;
  }
  // This throws, and says where the compiler was looked for.
  if (command.program.empty()) jits::find_real_compiler(command.compiler, compiler.settings);
  const action::ActionResult result = actions.run(command, compiler.settings.compile_timeout);
  if (result.status != 0) throw CompileError(with_advice_on_history(result.output + result.errors));
  if (!result.not_stored.empty()) {
    throw StoreError(fmt::format("it was compiled, but not stored: {}. {}", result.not_stored,
                                 result.particulars));
  }
  if (std::holds_alternative<action::ActionMiss>(actions.find(command))) {
    throw CompileError(
        "its code holds the path of its source, which is not there on this machine. Compile it "
        "where the engine's own cache is, or under 'stoker exec'");
  }
  return result.was_run;
}

// An entry that went to a temporary store is not where the next machine will look for it.
void check_is_in_place(const jits::CompileCommand& command, bool was_compiled,
                       KernelCompiler& compiler) {
  const std::string cause = compiler.store.write_failure();
  if (cause.empty() || (!was_compiled && compiler.store.is_in_place(command.key))) return;
  throw StoreError(fmt::format("it did not reach the store in {}: {}",
                               compiler.settings.spelling("CACHE_DIR"), cause));
}

}  // namespace

void replay_calls(std::span<const EarlierCall> calls, const PrewarmOptions& options,
                  KernelCompiler& compiler, const std::stop_token& stop, PrewarmReport& report) {
  if (calls.empty()) return;
  const TempDirectory scratch(action::scratch_directory(compiler.settings), action::kWorkPrefix);
  const Descriptor in_use = action::mark_in_use(scratch.path());
  const auto is_cancelled = [&] { return compiler.is_cancelled() || stop.stop_requested(); };

  std::vector<jits::CompileCommand> commands;
  std::unordered_set<Digest> seen;
  // The longest start first, so that none of those ends up running by itself.
  std::vector<std::size_t> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::pair(-calls[i].entry.compile_seconds, i); });
  for (const std::size_t i : order) {
    if (is_cancelled()) throw Cancelled();
    const cache::Entry& entry = calls[i].entry;
    try {
      const fs::path directory = scratch / std::to_string(i);
      fs::create_directory(directory);
      auto [command, identity] = jits::restore_call(calls[i].call, directory, compiler.settings);
      if (!seen.insert(identity).second) continue;
      command.name = entry.name;
      command.jit = entry.jit;
      commands.push_back(std::move(command));
    } catch (const InputError& error) {
      report.skipped.push_back({entry.name, entry.target, error.what()});
    }
  }
  report.requested += commands.size();
  report.distinct += commands.size();

  action::ActionCache actions(compiler.settings, compiler.store, compiler.stamps, is_cancelled);
  std::mutex mutex;
  const auto caller = std::this_thread::get_id();
  const auto show_progress = [&] {
    if (!options.progress || options.check || std::this_thread::get_id() != caller) return;
    std::unique_lock lock(mutex);
    PrewarmProgress progress{report.distinct, report.cached, report.compiled,
                             report.failures.size()};
    lock.unlock();
    progress.fraction = static_cast<double>(progress.cached + progress.compiled + progress.failed) /
                        static_cast<double>(std::max<std::uint64_t>(progress.distinct, 1));
    options.progress(progress);
  };
  const auto settle = [&](const jits::CompileCommand& command) {
    if (is_cancelled()) throw Cancelled();
    const std::string target = command.target.empty() ? "the host" : command.target;
    try {
      if (!options.check) {
        const bool was_compiled = supply_call(command, actions, compiler);
        check_is_in_place(command, was_compiled, compiler);
        const std::lock_guard lock(mutex);
        ++(was_compiled ? report.compiled : report.cached);
        report.batches += was_compiled ? 1 : 0;
        return;
      }
      const auto found = actions.find(command);
      const std::lock_guard lock(mutex);
      if (const auto* miss = std::get_if<action::ActionMiss>(&found)) {
        report.missing.push_back({.kernel = command.name,
                                  .key = command.key.hex(),
                                  .target = target,
                                  .reason = miss->kind});
      } else {
        ++report.cached;
      }
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      const std::lock_guard lock(mutex);
      report.failures.push_back({command.name, target, error.what()});
    }
  };
  TaskPool pool(static_cast<std::size_t>(action::job_budget(compiler.settings)));
  for (const jits::CompileCommand& command : commands) {
    pool.add_last([&] {
      settle(command);
      show_progress();
    });
  }
  pool.run();
  show_progress();
}

}  // namespace stoker::core

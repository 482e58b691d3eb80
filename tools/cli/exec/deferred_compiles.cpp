#include "tools/cli/exec/deferred_compiles.hpp"

#include <fmt/core.h>

#include <chrono>

#include "runtime/action/event_log.hpp"
#include "tools/virtual_gpu/deferral.hpp"

namespace stoker::cli::exec {

DeferredCompiles::DeferredCompiles(fs::path directory, fs::path event_log, TextMap environment,
                                   Console& console)
    : directory_(std::move(directory)),
      event_log_(std::move(event_log)),
      environment_(std::move(environment)),
      console_(console) {}

DeferredCompiles::~DeferredCompiles() {
  stop_.request_stop();
  thread_.join();
  for (auto& [variables, compiler] : compilers_) compiler.shut_down();
}

std::map<std::string, std::uint64_t> DeferredCompiles::take_new() {
  const std::lock_guard lock(mutex_);
  for (const fs::path& file : fs::directory_iterator(directory_)) {
    if (!seen_.insert(file).second) continue;
    virtual_gpu::Deferred deferred = virtual_gpu::read_deferred(file);
    ++unfinished_[deferred.request.provenance.jit];
    queued_[deferred.variables].push_back(std::move(deferred.request));
  }
  return unfinished_;
}

// What arrives during one round makes up the next, so that kernels are compiled in batches.
void DeferredCompiles::work() {
  while (!stop_.stop_requested()) {
    Groups round;
    {
      const std::lock_guard lock(mutex_);
      round.swap(queued_);
    }
    for (const auto& [variables, requests] : round) compile_group(variables, requests);
    if (round.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void DeferredCompiles::compile_group(const TextValues& variables,
                                     const std::vector<compile::Request>& requests) {
  std::vector<bool> finished(requests.size());
  try {
    TextMap environment(variables.begin(), variables.end());
    environment.insert(environment_.begin(), environment_.end());
    if (environment["NVCC_CCBIN"].empty()) environment.erase("NVCC_CCBIN");
    RuntimeOptions options = {.settings = {{"USE_NVRTC", "0"}}, .environment = environment};
    options.log = [this](LogLevel level, std::string_view message) {
      if (level == LogLevel::warning) console_.say(fmt::format("warning: {}", message));
    };
    auto& compiler = compilers_.try_emplace(variables, options, core::Dependencies()).first->second;
    const auto on_outcome = [&](std::size_t index, const compile::Outcome& outcome) {
      finished[index] = true;
      finish(requests[index], outcome);
    };
    compiler.find_or_compile(requests, {.on_outcome = on_outcome, .stop = stop_.get_token()});
  } catch (const std::exception&) {
    for (std::size_t i = 0; i < requests.size() && !stop_.stop_requested(); ++i) {
      if (!finished[i]) finish(requests[i], std::current_exception());
    }
  }
}

void DeferredCompiles::finish(const compile::Request& request, const compile::Outcome& outcome) {
  action::Event event = {.jit = request.provenance.jit, .name = request.name()};
  try {
    const compile::Artifact artifact = compile::artifact_of(outcome);
    if (!artifact.why_not_stored.empty())
      throw StoreError(fmt::format("{} is not stored: {}", event.name, artifact.why_not_stored));
    if (artifact.was_compiled) event.outcome = action::Outcome::compiled;
  } catch (const std::exception& error) {
    console_.say(fmt::format("error: {}", error.what()));
    event.outcome = action::Outcome::passed_on;
    event.reason = "it did not reach the store";
    ++failures_;
  }
  action::log_event(event_log_, event);
  const std::lock_guard lock(mutex_);
  if (--unfinished_[event.jit] == 0) unfinished_.erase(event.jit);
}

}  // namespace stoker::cli::exec

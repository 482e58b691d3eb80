#include "runtime/backends/cuda/nvrtc/compilation.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <future>
#include <memory>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/backends/cuda/nvrtc/file_calls.hpp"

namespace stoker::backends::cuda::nvrtc {
namespace {

using namespace std::chrono_literals;

// NVRTC recurses deeply, which is why it would raise the whole process's stack limit.
constexpr std::size_t kStackBytes = std::size_t{256} << 20;
// NVRTC does not ask whether to stop while it parses, which takes seconds for large headers.
constexpr std::chrono::seconds kTimeToStop = 5s;

// Shared with the compiling thread, which may outlive its caller.
struct Job {
  const Api& api;
  Input input;
  std::atomic<bool> stop = false;
  std::promise<Output> output;
};

Output compile(Job& job) {
  const Api& api = job.api;
  const Input& input = job.input;
  Program program = nullptr;
  Output output{api.create(&program, input.text.c_str(), input.name.c_str(), 0, nullptr, nullptr)};
  if (output.status != Status::success) return output;
  const std::unique_ptr<Program, decltype(api.destroy)> owner(&program, api.destroy);

  if (!input.entry.empty()) api.add_name(program, input.entry.c_str());
  api.set_flow_callback(
      program, [](void* job, void*) { return static_cast<Job*>(job)->stop ? 1 : 0; }, &job);
  std::vector<const char*> options;
  options.reserve(input.options.size());
  for (const std::string& option : input.options) options.push_back(option.c_str());
  note_file_calls_in(&output.seen, &input.environment);
  output.status = api.compile(program, static_cast<int>(options.size()), options.data());
  note_file_calls_in(nullptr);

  const auto bytes = [&](auto size_of, auto copy) {
    std::size_t size = 0;
    size_of(program, &size);
    std::string result(size, '\0');
    if (size != 0) copy(program, result.data());
    return result;
  };
  const auto text = [&](auto size_of, auto copy) {
    std::string result = bytes(size_of, copy);
    std::erase(result, '\0');
    return result;
  };
  output.log = text(api.log_size, api.log);
  if (output.status != Status::success) return output;

  output.ptx = text(api.ptx_size, api.ptx);
  output.cubin = bytes(api.cubin_size, api.cubin);
  if (const char* symbol = nullptr; !input.entry.empty()) {
    output.status = api.lowered_name(program, input.entry.c_str(), &symbol);
    if (symbol != nullptr) output.symbol = symbol;
  }
  if (api.pch_status(program) == Status::pch_heap_exhausted) {
    api.pch_heap_required(program, &output.heap_required);
  }
  return output;
}

void* thread_main(void* argument) {
  const std::unique_ptr<std::shared_ptr<Job>> share(static_cast<std::shared_ptr<Job>*>(argument));
  Job& job = **share;
  try {
    job.output.set_value(compile(job));
  } catch (const std::exception&) {
    job.output.set_exception(std::current_exception());
  }
  return nullptr;
}

// The thread takes none of the host's signals.
pthread_t start(const std::shared_ptr<Job>& job) {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStackBytes);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  auto* share = new std::shared_ptr<Job>(job);
  pthread_t thread{};
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const int error = ::pthread_create(&thread, &attributes, thread_main, share);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::pthread_attr_destroy(&attributes);
  if (error == 0) return thread;
  delete share;
  throw ToolchainError(fmt::format("cannot start a thread for NVRTC: {}", error_text(error)));
}

}  // namespace

Output run_compilation(Library& library, Input input, std::chrono::seconds time_limit,
                       const compile::CompileDir& dir) {
  if (dir.cancelled()) throw Cancelled();
  const Api& api = library.api();
  input.options.emplace_back("--modify-stack-limit=false");
  // Since 12.9 NVRTC has a cache in the driver, for which it would call cuInit.
  if (std::pair(api.major, api.minor) >= std::pair(12, 9)) input.options.emplace_back("--no-cache");
  std::vector<std::string> command = {"nvrtc", input.name};
  command.insert(command.begin() + 1, input.options.begin(), input.options.end());
  dir.announce(command);

  const auto job = std::make_shared<Job>(api, std::move(input));
  std::future<Output> output = job->output.get_future();
  const auto ends_within = [&](auto time) {
    return output.wait_for(time) == std::future_status::ready;
  };
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  const pthread_t thread = start(job);
  bool cancelled = false;  // Kept, since another request may take the work up while NVRTC stops.
  while (!job->stop && !ends_within(20ms)) {
    cancelled = dir.cancelled();
    job->stop = cancelled || std::chrono::steady_clock::now() > deadline;
  }
  if (ends_within(kTimeToStop)) {
    ::pthread_join(thread, nullptr);
  } else {
    ::pthread_detach(thread);
    library.abandon();
  }

  if (job->stop) {
    if (cancelled) throw Cancelled();
    throw CompileTimeout(fmt::format(
        "NVRTC was stopped after {} s, the limit that COMPILE_TIMEOUT sets", time_limit.count()));
  }
  Output result = output.get();
  library.want_heap(result.heap_required);
  if (result.status != Status::success && result.log.empty()) {
    result.log = api.error_text(result.status);
  }
  return result;
}

}  // namespace stoker::backends::cuda::nvrtc

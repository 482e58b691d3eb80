#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

#include "tests/doubles/library.hpp"
#include "tests/runtime/api/guest/library/library.hpp"
#include "tests/support/check.hpp"
#include "tests/support/forked.hpp"
#include "tests/support/sandbox.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

// ALPHA links libstoker.so, and BETA holds a copy of its own.
GuestLibrary& load(const std::string& prefix) {
  const doubles::Library library(STOKER_BINARY_DIR "/tests/runtime/api/guest/libguest_" + prefix +
                                 ".so");
  return *library.call<GuestLibrary*>("the_library");
}

// Runs `body` in a process that has not loaded Stoker, and has the sandbox's environment.
void in_new_process(const Sandbox& sandbox, TextMap variables, const std::function<void()>& body) {
  variables.insert(sandbox.environment.begin(), sandbox.environment.end());
  variables["STOKER_JIT_CACHE_DIR"] = sandbox / "cache";
  Forked child([&] {
    ::clearenv();
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
    body();
  });
  CHECK(child.passed());
}

std::ptrdiff_t entries_in(const fs::path& directory) {
  return std::distance(fs::directory_iterator(directory), {});
}

bool is_mapped(std::string_view library) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(library) != std::string::npos) return true;
  }
  return false;
}

// What belongs to the program.
struct ProcessState {
  ProcessState() {
    for (char** variable = environ; *variable != nullptr; ++variable)
      variables.emplace_back(*variable);
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    for (int signal = 1; signal < NSIG; ++signal) {
      struct sigaction action{};
      ::sigaction(signal, nullptr, &action);
      handlers.push_back(action.sa_handler);
      blocked.push_back(::sigismember(&mask, signal));
    }
  }

  fs::path directory = fs::current_path();
  std::vector<std::string> variables;
  std::vector<void (*)(int)> handlers;
  std::vector<int> blocked;
};

}  // namespace

TEST_CASE("loading the library and making a Runtime start nothing") {
  const Sandbox sandbox;
  in_new_process(sandbox, {}, [&] {
    const auto threads = entries_in("/proc/self/task");
    const auto descriptors = entries_in("/proc/self/fd");
    REQUIRE_FALSE(is_mapped("/libstoker.so"));
    GuestLibrary& library = load("ALPHA");
    library.start();
    CHECK(is_mapped("/libstoker.so"));
    CHECK(entries_in("/proc/self/task") == threads);
    CHECK(entries_in("/proc/self/fd") == descriptors);
    CHECK_FALSE(fs::exists(sandbox / "cache"));
    CHECK(fs::is_empty(sandbox / "tmp"));
    CHECK_FALSE(is_mapped("/libcuda.so"));
    library.device_count();
    CHECK(is_mapped("/libcuda.so"));
  });
}

TEST_CASE("compiling, prewarming and the store's upkeep leave the driver alone") {
  const Sandbox sandbox;
  in_new_process(sandbox, {}, [] {
    doubles::Control& driver = doubles::Library(doubles::kCudaStandIn).control();
    driver.reset({{"h100", "h100"}});
    GuestLibrary& library = load("ALPHA");
    library.start();
    CHECK(library.fill_store("sm_90a") == 2);
    CHECK(driver.calls("cuInit") == 0);
    CHECK(library.device_count() == 2);
    CHECK(driver.calls("cuInit") > 0);
    library.stop();
  });
}

TEST_CASE("stdout, signals, the environment and the working directory stay the program's") {
  const Sandbox sandbox;
  in_new_process(sandbox, {{"ALPHA_JIT_TARGET", "host"}, {"ALPHA_JIT_DEBUG", "1"}}, [&] {
    const ProcessState before;
    const Descriptor out(::dup(STDOUT_FILENO));
    const Descriptor err(::dup(STDERR_FILENO));
    const auto redirect = [&](int stream, const char* name) {
      ::dup2(Descriptor(::creat((sandbox / name).c_str(), 0600)).get(), stream);
    };
    redirect(STDOUT_FILENO, "out");
    redirect(STDERR_FILENO, "err");
    GuestLibrary& library = load("ALPHA");
    library.start();
    const std::string outcome = library.run(7);
    const ProcessState after;
    library.stop();
    std::fflush(nullptr);
    ::dup2(out.get(), STDOUT_FILENO);
    ::dup2(err.get(), STDERR_FILENO);

    CHECK(outcome == "compiled 7");
    CHECK(fs::is_empty(sandbox / "out"));
    CHECK_FALSE(fs::is_empty(sandbox / "err"));
    CHECK((after.directory == before.directory));
    CHECK((after.variables == before.variables));
    CHECK((after.handlers == before.handlers));
    CHECK((after.blocked == before.blocked));
  });
}

TEST_CASE("two libraries read their own variables, and share one store") {
  const Sandbox sandbox;
  const TextMap variables = {{"STOKER_JIT_TARGET", "host"},
                             {"STOKER_JIT_JOBS", "2"},
                             {"ALPHA_JIT_JOBS", "3"},
                             {"BETA_JIT_ON_MISS", "error"}};
  in_new_process(sandbox, variables, [] {
    GuestLibrary& alpha = load("ALPHA");
    GuestLibrary& beta = load("BETA");
    alpha.start();
    beta.start();
    CHECK(alpha.setting("JOBS") == "3");
    CHECK(beta.setting("JOBS") == "2");
    CHECK(beta.run(7) == "missed");
    CHECK(alpha.run(7) == "compiled 7");
    CHECK(beta.run(7) == "cached 7");

    std::thread other([&] { beta.fill_store("host"); });
    alpha.fill_store("host");
    other.join();
    alpha.stop();
    CHECK(beta.fill_store("host") == 3);
    CHECK(beta.run(2) == "cached 2");
    beta.stop();
  });
}

#include "tools/cli/supervisor.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <string>
#include <thread>
#include <utility>

#include "base/text.hpp"
#include "tools/cli/format.hpp"
#include "tools/common/signals.hpp"

namespace stoker::cli {

struct Supervisor::Shared {
  enum class Doing { other, trying_default, trying_candidate, ending };

  std::atomic<Doing> doing = Doing::other;
  std::atomic<std::uint64_t> steps = 0;
  // The parent reads these only after the child's end.
  std::size_t shapes_begun = 0;
  std::array<char, 256> candidate{};
};

namespace {

using Doing = Supervisor::Shared::Doing;

// Time is counted in ticks, so that none passes while the job is suspended.
constexpr std::chrono::milliseconds kTick{10};
// By default a candidate counts as hung after this long, plus this many times the default's time.
constexpr std::int64_t kTicksToHang = std::chrono::seconds(60) / kTick;
constexpr std::int64_t kSlowdownToHang = 20;
// The tuner drops a candidate after two crashes. A third means that it cannot write its journal.
constexpr int kMostRestarts = 2;

constexpr int kStartOver = 75;
// Longer than the child takes to end itself after a signal.
constexpr std::chrono::seconds kGraceForChild{10};

struct Ending {
  int status = 0;
  bool hung = false;

  std::string text() const {
    if (hung) return "hangs";
    if (WIFSIGNALED(status)) return fmt::format("crashed ({})", ::strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == kStartOver ? "left the device unusable" : "crashed";
  }
};

Ending await_child(pid_t child, const Supervisor::Shared& shared, std::int64_t timeout) {
  Ending ending;
  std::uint64_t step = 0;
  std::int64_t in_step = 0;
  std::int64_t in_default = 0;
  while (::waitpid(child, &ending.status, WNOHANG) == 0) {
    std::this_thread::sleep_for(kTick);
    const std::uint64_t now = shared.steps;
    in_step = std::exchange(step, now) == now ? in_step + 1 : 0;
    if (shared.doing == Doing::trying_default) in_default = std::max(in_default, in_step);
    const bool is_overdue = timeout > 0 ? in_step * kTick / std::chrono::seconds(1) >= timeout
                                        : in_step > kTicksToHang + kSlowdownToHang * in_default;
    ending.hung |= shared.doing == Doing::trying_candidate && is_overdue;
    if (CancelOnSignal::was_signalled()) ::kill(child, SIGTERM);
    if (ending.hung) ::kill(child, SIGKILL);
  }
  return ending;
}

}  // namespace

Supervisor::Supervisor(Runtime& runtime, Console& console, std::int64_t timeout) {
  void* page =
      ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  shared_ = new (page) Shared;
  std::signal(SIGCHLD, SIG_DFL);  // Whoever started this program may have had it ignored.

  const pid_t parent = ::getpid();
  std::map<std::pair<std::size_t, std::string>, int> restarts;
  while (true) {
    const CancelOnSignal guard(runtime, kGraceForChild);
    shared_->doing = Doing::other;
    const pid_t child = ::fork();
    if (child < 0) throw Error("cannot start a process: " + error_text(errno));
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (::getppid() != parent) std::_Exit(1);
      end_on_signals();
      return;
    }

    const Ending ending = await_child(child, *shared_, timeout);
    if (shared_->doing == Doing::ending)
      std::_Exit(WIFEXITED(ending.status) ? WEXITSTATUS(ending.status) : 1);
    if (CancelOnSignal::was_signalled()) throw Cancelled();
    if (shared_->doing != Doing::trying_candidate) {
      const bool in_default = shared_->doing == Doing::trying_default;
      throw DriverError(
          fmt::format("{} {}", in_default ? "the default kernel" : "tuning", ending.text()));
    }
    const std::string candidate = shared_->candidate.data();
    if (++restarts[{shared_->shapes_begun, candidate}] > kMostRestarts) {
      throw DriverError(fmt::format(
          "{} {}, and tuning cannot go on without it because the store cannot be written",
          candidate, ending.text()));
    }
    console.say(fmt::format("{} {}; going on in a new process", candidate, ending.text()));
  }
}

Supervisor::~Supervisor() { shared_->doing = Doing::ending; }

void Supervisor::note(const TuneProgress& progress) {
  shared_->candidate = {};
  pairs_text(progress.candidate).copy(shared_->candidate.data(), shared_->candidate.size() - 1);
  ++shared_->steps;
  shared_->doing = progress.stage != TuneProgress::Stage::trying ? Doing::other
                   : progress.candidate.empty()                  ? Doing::trying_default
                                                                 : Doing::trying_candidate;
}

bool Supervisor::begin_shape(std::size_t index) {
  if (index < shared_->shapes_begun) return false;
  shared_->shapes_begun = index + 1;
  return true;
}

void Supervisor::start_over() { std::_Exit(kStartOver); }

}  // namespace stoker::cli

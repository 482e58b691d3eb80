// Kills processes at random moments while they write, read, evict and checkpoint one small store.
// They use the store directly, so that kills land in it and not in a compiler.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <limits>
#include <random>
#include <thread>
#include <unordered_set>

#include "base/files.hpp"
#include "cache/cache.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {
namespace {

using namespace std::chrono_literals;

constexpr int kWriters = 6;
constexpr std::uint64_t kMaxBytes = 8 << 20;
constexpr int kMaxRecords = 1 << 21;

// When each put began and when it was acknowledged, on a counter that all processes share.
struct Ledger {
  struct Put {
    std::atomic<std::int64_t> began;
    std::atomic<std::int64_t> acknowledged;
  };

  std::atomic<std::int64_t> clock;
  std::atomic<int> records;
  std::atomic<int> acknowledgements;
  std::atomic<int> warnings;
  std::array<Put, kMaxRecords> puts;
};

Digest key_of(int number) { return digest_of(std::to_string(number)); }

cache::Record record_of(int number) {
  std::minstd_rand random(number + 1);
  std::string binary(2'000 + key_of(number).low % 60'000, '\0');
  for (char& byte : binary) byte = static_cast<char>(random() >> 8);
  const std::string name = std::to_string(number);
  return {key_of(number), {}, fmt::format("headers {}", number / 50), binary, name, name, name, ""};
}

// Absence is no fault here, since eviction is running.
void check_contents(cache::Cache& cache, int number) {
  const cache::Record record = record_of(number);
  for (const cache::Entry& entry : cache.find(record.key).entries) {
    if (entry.symbol != record.symbol ||
        cache.read(entry.binary).value_or(record.binary) != record.binary) {
      throw std::runtime_error(fmt::format("entry {} was served a wrong binary", number));
    }
  }
}

class Kills {
 public:
  Kills() {
    std::ranges::generate(writers_, [&] { return start_writer(); });
  }
  ~Kills() { kill(writers_); }

  void run(int kills) {
    std::mt19937 random(std::random_device{}());
    for (int done = 0; done < kills;) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
      // Now and then all die together, so that the next process has to recover the log.
      const bool all = random() % 30 == 0 && done + kWriters <= kills;
      const auto victims =
          std::span(writers_).subspan(all ? 0 : random() % kWriters, all ? kWriters : 1);
      if (!kill(victims)) throw std::runtime_error("a writer failed");
      done += static_cast<int>(victims.size());
      check_nothing_lost();
      std::ranges::generate(victims, [&] { return start_writer(); });
      await_progress();
    }
    const VerifyReport report = cache::Cache(config()).verify();
    if (!report.problems.empty()) throw std::runtime_error(report.problems.front());
    if (ledger_.warnings > 0) throw std::runtime_error("the store gave warnings");

    bench::print_figure("kills", std::to_string(kills));
    bench::print_figure("entries acknowledged", std::to_string(ledger_.acknowledgements));
    bench::print_figure("entries evicted", std::to_string(evicted_));
    bench::print_figure("wrong binaries, hangs, lost entries", "none");
  }

 private:
  cache::Config config() const {
    return {.locations = {directory_.path()},
            .max_bytes = kMaxBytes,
            .mode = cache::Mode::local,
            .warn = [this](const std::string& message) {
              ++ledger_.warnings;
              fmt::print(stderr, "warning: {}\n", message);
            }};
  }

  pid_t start_writer() const {
    return start_child([&] {
      std::mt19937 random(::getpid());
      while (true) {
        cache::Cache cache(config());
        for (int turn = 0; turn < 20; ++turn) write_one(cache, random);
        if (random() % 8 == 0) cache.collect_garbage(kMaxBytes * 3 / 4);
      }
    });
  }

  void write_one(cache::Cache& cache, std::mt19937& random) const {
    const int number = ledger_.records++;
    Ledger::Put& put = ledger_.puts.at(number);
    const cache::Record record = record_of(number);
    cache::Claims claims = cache.claims();
    claims.try_claim(record.key);
    put.began = ++ledger_.clock;
    if (!cache.put({&record, 1})) throw std::runtime_error("a write was dropped");
    put.acknowledged = ++ledger_.clock;
    ++ledger_.acknowledgements;
    cache.remember(key_of(number % 10), record.name);
    check_contents(cache, std::max(0, number - static_cast<int>(random() % 300)));
  }

  // Sets each id to 0. Returns whether all were still running.
  static bool kill(std::span<pid_t> victims) {
    for (const pid_t victim : victims) {
      if (victim > 0) ::kill(victim, SIGKILL);
    }
    bool were_running = true;
    for (pid_t& victim : victims) {
      if (victim <= 0) continue;
      const int status = wait_for(std::exchange(victim, 0));
      were_running &= WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    }
    return were_running;
  }

  // No entry is ever touched, so eviction takes them in the order of their puts. An entry that is
  // gone while an older one is there, or while the store has room, was lost.
  void check_nothing_lost() {
    const std::int64_t now = ++ledger_.clock;
    cache::Cache cache(config());
    std::unordered_set<int> present;
    std::uint64_t bytes = 0;
    std::int64_t oldest = std::numeric_limits<std::int64_t>::max();
    for (const cache::Entry& entry : cache.list()) {
      const int number = *present.insert(std::stoi(entry.name)).first;
      bytes += entry.binary_bytes;
      if (const std::int64_t time = ledger_.puts.at(number).acknowledged) {
        oldest = std::min(oldest, time);
      }
    }
    evicted_ = 0;
    for (int number = 0; number < ledger_.records; ++number) {
      const Ledger::Put& put = ledger_.puts.at(number);
      const std::int64_t acknowledged = put.acknowledged;
      if (acknowledged == 0 || acknowledged > now || present.contains(number)) continue;
      if (put.began > oldest || bytes < kMaxBytes / 2) {
        throw std::runtime_error(fmt::format("entry {} was acknowledged and then lost", number));
      }
      ++evicted_;
    }
    const int newest = ledger_.records;
    for (int number = std::max(0, newest - kWriters); number < newest; ++number) {
      check_contents(cache, number);
    }
  }

  void await_progress() const {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    for (const int before = ledger_.acknowledgements; ledger_.acknowledgements == before;) {
      if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the writers hang");
      std::this_thread::sleep_for(1ms);
    }
  }

  const TempDirectory directory_;
  Ledger& ledger_ = shared_with_children<Ledger>();
  std::array<pid_t, kWriters> writers_{};
  int evicted_ = 0;
};

}  // namespace
}  // namespace stoker::stress

int main(int argc, char** argv) {
  return stoker::bench::run(argc, argv,
                            [](bool trial) { stoker::stress::Kills().run(trial ? 60 : 1000); });
}

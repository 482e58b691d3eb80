// What a store hit costs once the headers are checked, and how that grows with the store.

#include <fmt/core.h>
#include <sqlite3.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "base/files.hpp"
#include "cache/cache.hpp"
#include "cache/compression.hpp"
#include "tests/bench/support/bench.hpp"

namespace stoker::bench {
namespace {

// Hits entry `number`.
using Hit = std::function<void(int number)>;

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

// Like machine code: runs of four instructions from a small set, each with an operand of its own.
// It shrinks about five times, as cubins do, and unpacks about as fast.
std::string binary_of(int number, std::size_t size) {
  std::mt19937_64 random(number);
  std::uint64_t runs[8][8];
  for (auto& run : runs) std::ranges::generate(run, std::ref(random));
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at + sizeof runs[0] <= size; at += sizeof runs[0]) {
    auto& run = runs[random() % 8];
    run[0] = random();
    std::memcpy(&bytes[at], run, sizeof run);
  }
  return bytes;
}

Digest key_of(int number) { return digest_of(std::to_string(number)); }

class FilledStore {
 public:
  FilledStore(int count, std::size_t size) {
    cache::Cache writer(config());
    const std::string headers = binary_of(-1, 40'000);
    std::vector<cache::Record> batch;
    for (int number = 0; number < count; ++number) {
      const std::string name = fmt::format("gemm<{}, 7168, 128, 128, 128, 5, 132>", number);
      batch.push_back({key_of(number), key_of(-1), headers, binary_of(number, size),
                       name + binary_of(0, 500), "_ZN9deep_gemm" + name + name, name, "sm_90a"});
      if (batch.size() == 200 || number + 1 == count) {
        require(writer.put(std::exchange(batch, {})), "the store took no write");
      }
    }
  }

  Hit open() const {
    return [cache = std::make_shared<cache::Cache>(config())](int number) {
      const std::vector<cache::Entry> entries = cache->find(key_of(number)).entries;
      require(entries.size() == 1 && cache->read(entries[0].binary), "the store missed");
      cache->touch(entries[0]);
    };
  }

  // The system's first reads of a page that it has only written cost more than later ones.
  void read_through() const {
    for (int pass = 0; pass < 2; ++pass) {
      for (const auto& file : fs::directory_iterator(directory_.path())) {
        std::ifstream(file.path()).ignore(std::numeric_limits<std::streamsize>::max());
      }
    }
  }

 private:
  cache::Config config() const {
    return {.locations = {directory_.path()}, .mode = cache::Mode::local};
  }

  TempDirectory directory_;
};

// The least that any such store must do: one prepared read, then decompress and hash.
class BareTable {
 public:
  BareTable(int count, std::size_t size) : size_(size) {
    sqlite3* handle = nullptr;
    sqlite3_open_v2((directory_ / "bare.db").c_str(), &handle,
                    SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_.reset(handle);
    run("PRAGMA journal_mode = WAL; CREATE TABLE blobs(id INTEGER PRIMARY KEY, data); BEGIN");
    for (int number = 0; number < count; ++number) {
      const std::string binary = binary_of(number, size);
      const std::string packed = cache::pack(binary);
      digests_.push_back(digest_of(binary));
      const Statement insert = prepare("INSERT INTO blobs VALUES (?, ?)");
      sqlite3_bind_int(insert.get(), 1, number);
      sqlite3_bind_blob64(insert.get(), 2, packed.data(), packed.size(), SQLITE_STATIC);
      require(sqlite3_step(insert.get()) == SQLITE_DONE, "the bare table took no write");
    }
    run("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
    select_ = prepare("SELECT data FROM blobs WHERE id = ?");
  }

  void hit(int number) const {
    sqlite3_bind_int(select_.get(), 1, number);
    require(sqlite3_step(select_.get()) == SQLITE_ROW, "the bare table missed");
    std::string binary(size_, '\0');
    const void* packed = sqlite3_column_blob(select_.get(), 0);
    ZSTD_decompressDCtx(context_.get(), binary.data(), size_, packed,
                        sqlite3_column_bytes(select_.get(), 0));
    sqlite3_reset(select_.get());
    require(digest_of(binary) == digests_[number], "the bare table gave a wrong binary");
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  void run(const char* sql) const {
    require(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK, sql);
  }
  Statement prepare(const char* sql) const {
    sqlite3_stmt* statement = nullptr;
    sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr);
    return {statement, sqlite3_finalize};
  }

  TempDirectory directory_;
  std::size_t size_;
  std::vector<Digest> digests_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_{nullptr, sqlite3_close};
  Statement select_{nullptr, sqlite3_finalize};
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx};
};

struct Contender {
  std::string name;
  Hit hit;
  int entries;
};

// Takes turns on keys drawn evenly from all entries, and compares the fastest rounds.
void compare(const Contender& measured, const Contender& baseline, int rounds, double target) {
  constexpr int kHits = 200;
  std::mt19937 random(1);
  const auto time_round = [&](const Contender& contender) {
    return seconds_of([&] {
      for (int i = 0; i < kHits; ++i) contender.hit(static_cast<int>(random() % contender.entries));
    });
  };
  double measured_time = std::numeric_limits<double>::infinity();
  double baseline_time = measured_time;
  for (int round = 0; round < rounds; ++round) {
    measured_time = std::min(measured_time, time_round(measured) / kHits);
    baseline_time = std::min(baseline_time, time_round(baseline) / kHits);
  }
  print_figure(measured.name, fmt::format("{:.1f} us", 1e6 * measured_time));
  print_figure(baseline.name, fmt::format("{:.1f} us", 1e6 * baseline_time));
  print_at_most("ratio", measured_time / baseline_time, target, "times");
}

void benchmark(bool trial) {
  const int rounds = trial ? 9 : 101;
  for (const std::size_t kib : {8, 32, 256}) {
    const int count = trial ? 100 : 400;
    const FilledStore store(count, kib << 10);
    const BareTable bare(count, kib << 10);
    fmt::print("{} binaries of {} KiB\n", count, kib);
    compare({"a store hit", store.open(), count},
            {"a bare SQLite read, decompress and hash", [&](int n) { bare.hit(n); }, count}, rounds,
            2);
    const double seconds = seconds_of([&] {
      const Hit hit = store.open();
      for (int number = 0; number < count; ++number) hit(number);
    });
    print_figure("open, hit each once, record use, close", fmt::format("{:.1f} ms", 1e3 * seconds));
  }

  const int few = trial ? 100 : 1'000;
  const int many = trial ? 2'000 : 100'000;
  const FilledStore small(few, 32 << 10);
  const FilledStore large(many, 32 << 10);
  const auto compare_sizes = [&](const char* state) {
    fmt::print("Binaries of 32 KiB, {}\n", state);
    compare({fmt::format("a hit among {} entries", many), large.open(), many},
            {fmt::format("a hit among {} entries", few), small.open(), few}, rounds, 1.5);
  };
  compare_sizes("just written");
  small.read_through();
  large.read_through();
  compare_sizes("read before");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::benchmark); }

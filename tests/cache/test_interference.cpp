// What the host process, or another, may do to a store's files while it is in use.

#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "cache/local/file_names.hpp"
#include "tests/cache/damage.hpp"
#include "tests/cache/faults.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;

// A connection through SQLite's own VFS, as Python's sqlite3 module would make.
class OrdinarySqlite {
 public:
  explicit OrdinarySqlite(const fs::path& file) {
    sqlite3* handle = nullptr;
    REQUIRE(sqlite3_open(file.c_str(), &handle) == SQLITE_OK);
    handle_.reset(handle);
  }

  // The first value of the last row.
  std::string run(const std::string& sql) {
    std::string value;
    const auto keep = [](void* into, int, char** row, char**) {
      *static_cast<std::string*>(into) = row[0];
      return 0;
    };
    const int status = sqlite3_exec(handle_.get(), sql.c_str(), keep, &value, nullptr);
    REQUIRE_MESSAGE(status == SQLITE_OK, std::string(sqlite3_errmsg(handle_.get())));
    return value;
  }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

struct InterferenceFixture : CacheFixture {
  void check_sound(int count) {
    Cache cache(config());
    CHECK(count_served(cache, 0, count) == count);
    CHECK(cache.verify().problems.empty());
    CHECK(warnings.empty());
  }
};

TEST_CASE_FIXTURE(InterferenceFixture, "no file of a store is mapped, or has a POSIX lock") {
  Cache cache(config());
  put_range(cache, 0, 2);
  CHECK(count_served(cache, 0, 2) == 2);
  CHECK(read_file("/proc/self/maps").find("store-v2") == std::string::npos);
  for (const std::string& name : names_in(directory)) {
    const Descriptor file(::open((directory / name).c_str(), O_RDWR | O_CLOEXEC, 0));
    struct flock all{.l_type = F_WRLCK};
    REQUIRE(::fcntl(file.get(), F_OFD_GETLK, &all) == 0);
    CHECK((all.l_type == F_UNLCK || all.l_pid == -1));
  }
}

TEST_CASE_FIXTURE(InterferenceFixture, "a backup, or harm to the -shm file, costs nothing") {
  const fs::path index = log_index_of(store_file);
  std::function<void()> meddle;
  SUBCASE("the host copies the directory") {
    meddle = [&] {
      fs::remove_all(root / "backup");
      fs::copy(directory, root / "backup");
    };
  }
  SUBCASE("the host reads it with SQLite") {
    meddle = [&] { OrdinarySqlite(store_file).run("SELECT count(*) FROM entries"); };
  }
  SUBCASE("emptied") {
    meddle = [&] { fs::resize_file(index, 0); };
  }
  SUBCASE("overwritten") {
    meddle = [&] { write_file(index, noise(1, 32 << 10)); };
  }
  SUBCASE("deleted, with the lock file") {
    meddle = [&] {
      fs::remove(index);
      fs::remove(directory / kLockName);
    };
  }
  Cache host(config());
  Cache other(config());
  for (int number = 0; number < 8; number += 2) {
    put_range(host, number, number + 1);
    CHECK(count_served(host, 0, 8) == number + 1);
    meddle();
    put_range(other, number + 1, number + 2);
    if (number % 4 == 0) other.publish();
    meddle();
    host.refresh();
    CHECK(count_served(host, 0, 8) == number + 2);
  }
  check_sound(8);
}

TEST_CASE_FIXTURE(InterferenceFixture,
                  "a file that is emptied or deleted costs only its contents") {
  for (const std::string suffix : {"", "-wal"}) {
    for (const bool deletes : {false, true}) {
      fs::remove_all(directory);
      fill(0, 3);
      Cache host(config());
      put_range(host, 3, 5);
      CHECK(serves(host, record_of(4)));
      const fs::path file = store_file.native() + suffix;
      deletes ? void(fs::remove(file)) : fs::resize_file(file, 0);
      count_served(host, 0, 5);  // This fails the test if anything wrong is served.
      put_range(host, 5, 6);
      CHECK(serves(host, record_of(5)));
      if (!suffix.empty()) CHECK(count_served(host, 0, 3) == 3);
      CHECK(host.verify().problems.empty());
    }
  }
}

TEST_CASE_FIXTURE(InterferenceFixture, "another SQLite may keep the store open") {
  const Signal your_turn;
  const Signal done;
  fill(0, 1);
  Forked other([&] {
    OrdinarySqlite sqlite(store_file);
    const auto let_stoker_write = [&] {
      your_turn.send();
      done.await();
    };
    let_stoker_write();
    CHECK(sqlite.run("BEGIN; SELECT count(*) FROM entries") == "3");
    let_stoker_write();
    CHECK(sqlite.run("PRAGMA integrity_check; SELECT count(*) FROM entries; COMMIT") == "3");
    let_stoker_write();
    CHECK(sqlite.run("SELECT count(*) FROM entries") == "7");
    sqlite.run("DELETE FROM aux; UPDATE entries SET used = 1");
    // Its index of the log is then out of date when it closes, and checkpoints.
    let_stoker_write();
  });
  for (int first = 1; first < 9; first += 2) {
    your_turn.await();
    {
      Cache cache(config());
      put_range(cache, first, first + 1);
      cache.publish();
      put_range(cache, first + 1, first + 2);
      if (first == 7) CHECK(cache.find(key_of(0)).entries.at(0).used == 0);
    }
    Cache(config()).remember(key_of(first), "leaves something in the log");
    done.send();
  }
  CHECK(other.passed());
  check_sound(9);
}

TEST_CASE_FIXTURE(InterferenceFixture, "a checkpoint in the middle of a read spoils nothing") {
  fill(0, 30);
  Cache writer(config());
  int next = 30;
  for (int step = 0; step < 12; ++step) {
    put_range(writer, next, next + 1);
    const int wanted = next++;
    Cache reader(config());
    Faults faults(directory);
    int reads = 0;
    faults.before_read = [&](const fs::path&) {
      if (reads++ != 2 * step) return;
      put_range(writer, next, next + 2);
      writer.publish();
      put_range(writer, next + 2, next + 3);
      next += 3;
    };
    CHECK(serves(reader, record_of(wanted)));
    CHECK(reads > 2 * step);
  }
  check_sound(next);
}

TEST_CASE_FIXTURE(InterferenceFixture,
                  "a host that has closed its standard output cannot print into the store") {
  fill(0, 1);
  Forked host([&] {
    ::close(STDOUT_FILENO);
    Cache cache(config());
    const bool served = serves(cache, record_of(0));
    ::_exit(served && ::fcntl(STDOUT_FILENO, F_GETFD) < 0 ? 0 : 1);
  });
  CHECK(host.passed());
}

}  // namespace
}  // namespace stoker::test

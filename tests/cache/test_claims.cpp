#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <thread>

#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;

struct ClaimsFixture : CacheFixture {
  Cache cache{config()};
  Digest key = key_of(1);
};

TEST_CASE_FIXTURE(ClaimsFixture, "a claim excludes others until it is released") {
  Claims waiter = cache.claims();
  {
    Claims owner = cache.claims();
    CHECK(owner.try_claim(key));
    CHECK(owner.try_claim(key));
    CHECK(owner.try_claim(key_of(2)));
    CHECK_FALSE(waiter.try_claim(key));
    CHECK(waiter.try_claim(key_of(3)));
    CHECK(waiter.owner(key) == "process " + std::to_string(::getpid()));

    waiter.release(key);  // Not its to release.
    CHECK_FALSE(waiter.try_claim(key));
    owner.release(key);
    CHECK(waiter.try_claim(key));
    CHECK_FALSE(waiter.failure(key));
    CHECK_FALSE(waiter.try_claim(key_of(2)));
  }
  CHECK(waiter.try_claim(key_of(2)));
}

TEST_CASE_FIXTURE(ClaimsFixture, "any number of claims takes one descriptor") {
  Claims claims = cache.claims();
  claims.try_claim(key);
  const std::size_t before = names_in("/proc/self/fd").size();
  for (int number = 0; number < 1000; ++number) REQUIRE(claims.try_claim(key_of(number)));
  CHECK(names_in("/proc/self/fd").size() == before);
}

TEST_CASE_FIXTURE(ClaimsFixture, "of threads that race for a key, one gets it") {
  constexpr int kThreads = 8;
  std::barrier together(kThreads);
  std::atomic<int> granted = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Claims claims = cache.claims();
      together.arrive_and_wait();
      for (int number = 0; number < 50; ++number) granted += claims.try_claim(key_of(number));
      together.arrive_and_wait();
    });
  }
  threads.clear();
  CHECK(granted == 50);
}

TEST_CASE_FIXTURE(ClaimsFixture, "a failure reaches those who waited, and nobody later") {
  const std::string message = "error: no good\nfailure/1 " + noise(1, 100'000);
  {
    Claims owner = cache.claims();
    Claims first = cache.claims();
    Claims second = cache.claims();
    owner.try_claim(key);
    owner.try_claim(key_of(2));
    CHECK_FALSE(first.try_claim(key));
    CHECK_FALSE(first.try_claim(key_of(2)));
    CHECK_FALSE(second.try_claim(key));
    CHECK_FALSE(first.failure(key));
    owner.fail(key, message);

    Claims retry = cache.claims();
    CHECK(retry.try_claim(key));
    CHECK_FALSE(retry.failure(key));
    Claims late = cache.claims();
    CHECK_FALSE(late.try_claim(key));
    CHECK_FALSE(late.failure(key));
    retry.release(key);

    CHECK((first.failure(key) == message));
    CHECK_FALSE(first.failure(key_of(2)));
    CHECK(second.try_claim(key));
    CHECK((second.failure(key) == message));
  }
  CHECK(names_in(directory) == std::vector<std::string>{"store.lock"});
  CHECK(fs::file_size(directory / "store.lock") == 0);
}

TEST_CASE_FIXTURE(ClaimsFixture, "a torn failure record does not hide the next") {
  Claims owner = cache.claims();
  Claims waiter = cache.claims();
  for (const Digest& each : {key, key_of(2)}) {
    owner.try_claim(each);
    waiter.try_claim(each);
  }
  owner.fail(key, "cut short by a full disk");
  fs::resize_file(directory / "store.lock", fs::file_size(directory / "store.lock") - 5);
  owner.fail(key_of(2), "whole");
  CHECK_FALSE(waiter.failure(key));
  CHECK(waiter.failure(key_of(2)) == "whole");
}

TEST_CASE_FIXTURE(ClaimsFixture, "a failure crosses processes, and outlives its sender") {
  const Signal claimed;
  const Signal waiting;
  Forked owner([&] {
    Claims claims = cache.claims();
    claims.try_claim(key);
    claimed.send();
    waiting.await();
    claims.fail(key, "no good");
  });
  claimed.await();
  Claims claims = cache.claims();
  CHECK_FALSE(claims.try_claim(key));
  CHECK(claims.owner(key) == "process " + std::to_string(owner.id()));
  waiting.send();
  CHECK(owner.passed());
  CHECK(claims.failure(key) == "no good");
}

TEST_CASE_FIXTURE(ClaimsFixture, "job slots are shared by all users of a store") {
  Cache other(config());
  auto first = cache.try_take_job(2);
  const auto second = other.try_take_job(2);
  CHECK(first);
  CHECK(second);
  CHECK_FALSE(cache.try_take_job(2));
  CHECK(cache.try_take_job(3));
  first.reset();
  CHECK(other.try_take_job(2));
}

TEST_CASE_FIXTURE(ClaimsFixture, "a killed owner's locks end, though its children live on") {
  const Signal ready;
  const Signal leave;
  int input[2];  // The spawned child reads it, and so lives until this test closes it.
  REQUIRE(::pipe2(input, O_CLOEXEC) == 0);
  const Descriptor reading(input[0]);
  const Descriptor writing(input[1]);

  Forked owner([&] {
    Claims claims = cache.claims();
    claims.try_claim(key);
    const auto job = cache.try_take_job(1);
    ::dup2(reading.get(), STDIN_FILENO);
    char program[] = "cat";
    char* arguments[] = {program, nullptr};
    REQUIRE(::posix_spawnp(nullptr, program, nullptr, nullptr, arguments, environ) == 0);
    if (::fork() == 0) {
      ready.send();
      leave.await();
      ::_exit(0);
    }
    ::pause();
  });
  ready.await();
  Claims claims = cache.claims();
  CHECK_FALSE(claims.try_claim(key));
  CHECK_FALSE(cache.try_take_job(1));
  owner.kill();
  // posix_spawn() returns a moment before exec has closed the child's descriptors.
  for (int turn = 0; turn < 60'000 && !claims.try_claim(key); ++turn) ::usleep(1000);
  CHECK(claims.try_claim(key));
  CHECK_FALSE(claims.failure(key));
  for (int turn = 0; turn < 60'000 && !cache.try_take_job(1); ++turn) ::usleep(1000);
  CHECK(cache.try_take_job(1));
  leave.send();
}

TEST_CASE_FIXTURE(ClaimsFixture, "a forked child neither holds nor releases its parent's locks") {
  std::optional<Claims> claims(cache.claims());
  claims->try_claim(key);
  auto job = cache.try_take_job(1);
  Forked child([&] {
    CHECK_FALSE(claims->try_claim(key));
    claims->release(key);
    claims.reset();
    job.reset();
  });
  CHECK(child.passed());
  CHECK_FALSE(cache.claims().try_claim(key));
  CHECK_FALSE(cache.try_take_job(1));
}

}  // namespace
}  // namespace stoker::test

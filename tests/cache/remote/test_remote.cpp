#include <algorithm>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "cache/compression.hpp"
#include "tests/cache/remote/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using cache::Cache;
using cache::RemoteAddress;

TEST_CASE("an address is read in all its forms, and shown without its password") {
  struct Case {
    std::string url, user, password, shown;
  };
  for (const Case& c : std::vector<Case>{
           {"redis://cache", "", "", "redis://cache:6379/0"},
           {" Valkey://cache:7000/3\r\n", "", "", "redis://cache:7000/3"},
           {"redis://pw@cache/", "", "pw", "redis://:***@cache:6379/0"},
           {"redis://me:a%40%3f%25@cache", "me", "a@?%", "redis://me:***@cache:6379/0"},
           {"redis://:a/b@c:d#@cache/2", "", "a/b@c:d#", "redis://:***@cache:6379/2"},
           {"redis://[::1]:7000/1", "", "", "redis://[::1]:7000/1"},
           {"redis://[fe80::1%25eth0]", "", "", "redis://[fe80::1%eth0]:6379/0"},
           {"redis://cache?user=me&password=pw&db=4&timeout=0.5&lease=30&readonly", "me", "pw",
            "redis://me:***@cache:6379/4?timeout=0.5&lease=30&readonly=1"},
           {"rediss://pw@cache?ca=/a", "", "pw", "rediss://:***@cache:6379/0?ca=/a"},
           {"s3://bucket/a/b?timeout=2", "", "", "s3://bucket/a/b/?timeout=2"},
           {"unix:/run/a@b%20c", "", "", "redis+unix:///run/a@b c?db=0"},
           {"redis+unix://me:pw@/run/s?db=2", "me", "pw", "redis+unix://me:***@/run/s?db=2"}}) {
    const auto address = RemoteAddress::parse(c.url);
    CHECK(address.user == c.user);
    CHECK(address.password == c.password);
    CHECK(address.text_with_options() == c.shown);
  }
}

TEST_CASE("a wrong address is refused in words that quote none of it") {
  for (const auto& [url, words] : std::vector<std::pair<std::string, std::string>>{
           {"hunter2@cache:6379", "expected redis://"},
           {"redis://:hunter2@cache?ca=file", "need rediss://"},
           {"s3://key:hunter2@bucket", "AWS"},
           {"s3://bucket?password=hunter2", "unknown option"},
           {"redis://:hunter2", "expected redis://"},
           {"redis://me:hunter2", "port"},
           {"redis://:hunter2@cache:0", "port"},
           {"redis://:hunter2@cache/x", "database"},
           {"redis://:hunter2%@cache", "%25"},
           {"redis://:hunter2@::1", "brackets"},
           {"redis://[hunter2]", "IPv6"},
           {"redis://cache:1/0?password=a@hunter2", "%40"},
           {"redis://cache?password=a&hunter2", "unknown option"},
           {"redis://:hunter2@cache?timeout=0", "timeout takes seconds"},
           {"unix://", "absolute"},
           {"unix://:hunter2@socket", "absolute"},
           {"unix:///hunter2" + std::string(200, 'x'), "107 bytes"}}) {
    const std::string error = error_of<InputError>([&url = url] { RemoteAddress::parse(url); });
    CHECK_CONTAINS(error, words);
    CHECK_FALSE(contains(error, "hunter2"));
  }
}

TEST_CASE_FIXTURE(RemoteFixture, "what one machine puts, another fetches into its own store") {
  Cache maker(machine("db=3"));
  put_range(maker, 0, 2);
  const cache::Record large = record_of(2, 6 << 20);
  put(maker, large);
  CHECK(maker.counts().uploads == 3);

  Cache elsewhere(machine("db=4"));
  CHECK_FALSE(fetches(elsewhere, record_of(0)));
  Cache taker(machine("db=3"));
  CHECK_FALSE(serves(taker, record_of(0)));
  CHECK(fetches(taker, record_of(0)));
  CHECK(fetches(taker, large));
  CHECK(serves(taker, record_of(0)));

  cache::Record other_headers = record_of(1);
  other_headers.headers = "edited";
  CHECK_FALSE(fetches(taker, other_headers));
  CHECK(taker.find(key_of(1)).entries.empty());
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "many keys are fetched, each under its own index") {
  std::vector<cache::Record> records;
  std::vector<Digest> keys;
  for (int number = 0; number < 600; ++number) {
    keys.push_back(key_of(number));
    if (number % 3 != 0) records.push_back(record_of(number, 100));
  }
  Cache(machine()).put(records);
  int taken = 0;
  Cache(machine()).fetch(
      keys, {[](auto&&...) { return true; },
             [&](std::size_t index, const cache::Entry&, std::string_view binary, auto) {
               taken += binary == noise(static_cast<int>(index), 100);
             }});
  CHECK(taken == 400);
}

TEST_CASE_FIXTURE(RemoteFixture,
                  "a key's kernels do not pile up, and its tuning records all stay") {
  Cache maker(machine());
  for (int number = 0; number < 140; ++number) {
    cache::Record record = record_of(number % 2, 100);
    record.toolchain = key_of(number);
    if (number % 2 == 1) record.kind = cache::EntryKind::tuning;
    put(maker, record);
  }
  Cache taker(machine());
  taker.fetch(std::vector{key_of(0), key_of(1)},
              {[](auto&&...) { return true; }, [](auto&&...) {}});
  CHECK(taker.find(key_of(0)).entries.size() == 70 - 64);
  CHECK(taker.find(key_of(1)).entries.size() == 70);
}

TEST_CASE_FIXTURE(RemoteFixture, "a large object is shared") {
  cache::Record large = record_of(1);
  large.binary.resize(70 << 20);
  Cache maker(machine());
  put(maker, large);
  Cache taker(machine());
  CHECK(fetches(taker, large));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "the history is listed whole, or not at all") {
  std::vector<cache::Record> records;
  records.reserve(500);
  for (int number = 0; number < 500; ++number) records.push_back(record_of(number, number % 2));
  Cache(machine()).put(records);
  Cache builder(machine());
  const std::vector<cache::RemoteEntry> listed = builder.list_remote();
  CHECK(listed.size() == 500);
  CHECK(std::ranges::all_of(listed, [](const cache::RemoteEntry& one) {
    return one.metadata == "details of " + one.entry.name;
  }));
  CHECK(builder.list().empty());
  server.kill();
  CHECK_CONTAINS(error_of<StoreError>([&] { builder.list_remote(); }), "cannot connect");
  CHECK_CONTAINS(error_of<StoreError>([&] { Cache(config()).list_remote(); }), "set REMOTE");
}

TEST_CASE_FIXTURE(RemoteFixture, "a machine with no store still gives and takes") {
  cache::Config homeless = machine();
  homeless.locations.clear();
  homeless.temp_directory.clear();
  Cache cache(homeless);
  CHECK_FALSE(put(cache, record_of(0)));
  CHECK(fetches(cache, record_of(0)));
}

TEST_CASE_FIXTURE(RemoteFixture, "sharing sends only what the server lacks") {
  Cache cache(machine());
  put_range(cache, 0, 4);
  run({"DEL", entries_name(1), blob_name(record_of(2).binary)});
  cache.share(cache.list());
  CHECK(cache.counts().uploads == 4 + 2);

  cache::Record twin = record_of(3);
  twin.metadata = "made in other directories";
  cache::Config offline = machine();
  Cache reader(machine("readonly=1"));
  put(reader, record_of(9));
  reader.share(reader.list());
  CHECK(reader.counts().uploads == 0);
  for (int number = 0; number < 4; ++number) CHECK(fetches(reader, record_of(number)));
  {
    Cache alone(config(offline.locations));
    put(alone, twin);
  }
  Cache online(offline);
  online.share(online.list());
  CHECK(online.counts().uploads == 0);
}

TEST_CASE_FIXTURE(RemoteFixture, "damaged data on the server is a miss, and is written over") {
  const cache::Record record = record_of(0);
  Cache maker(machine());
  put_range(maker, 0, 2);
  const std::string field = run({"HKEYS", entries_name(0)}).list.at(0);
  const std::string value = run({"HVALS", entries_name(0)}).list.at(0);
  SUBCASE("noise for a blob") { run({"SET", blob_name(record.binary), noise(7, 500)}); }
  SUBCASE("another binary") {
    run({"SET", blob_name(record.binary), cache::pack(record_of(1).binary)});
  }
  SUBCASE("another key's entry") {
    run({"HSET", entries_name(0), field, run({"HVALS", entries_name(1)}).list.at(0)});
  }
  SUBCASE("another symbol") {
    run({"HSET", entries_name(0), field, replace_all(value, "_Zkernel_0", "_Zkernel_1")});
  }
  SUBCASE("half an entry") { run({"HSET", entries_name(0), field, value.substr(0, 100)}); }
  SUBCASE("another type") { run({"SET", entries_name(0), "text"}); }

  Cache taker(machine());
  CHECK_FALSE(fetches(taker, record));
  CHECK_FALSE(fetches(taker, record));
  CHECK(fetches(taker, record_of(1)));
  expect_warning("the remote tier redis+unix://");
  put(taker, record);
  Cache later(machine());
  CHECK(fetches(later, record));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture,
                  "a partly evicted entry is a quiet miss until it is shared again") {
  const cache::Record record = record_of(0);
  Cache maker(machine());
  put(maker, record);
  std::string evicted;
  SUBCASE("its header list") { evicted = record.headers; }
  SUBCASE("its binary") { evicted = record.binary; }
  SUBCASE("its metadata") { evicted = record.metadata; }
  REQUIRE(run({"DEL", blob_name(evicted)}).integer == 1);

  Cache taker(machine());
  CHECK_FALSE(fetches(taker, record));
  CHECK(taker.list().empty());
  maker.share(maker.list());
  CHECK(fetches(taker, record));
  CHECK(serves(taker, record));
  CHECK(taker.counts().remote_errors == 0);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "any text travels as text") {
  cache::Record record = record_of(0);
  record.name = std::string("%s \"'\r\n*1\r\n$7\r\nFLUSHDB\r\n") + '\0' + "12\n";
  record.symbol = record.target = record.metadata = record.name;
  Cache maker(machine());
  put_range(maker, 1, 2);
  put(maker, record);
  Cache taker(machine());
  CHECK(fetches(taker, record));
  CHECK(serves(taker, record));
  CHECK(fetches(taker, record_of(1)));
  CHECK(warnings.empty());
}

// If this fails, the format has changed: raise its version, or releases cannot share a server.
TEST_CASE_FIXTURE(RemoteFixture, "an entry of format 1 still serves") {
  const cache::Record record{
      key_of(1), digest_of("toolchain"), "headers", "binary", "details", "symbol", "name",
      "sm_90a"};
  for (const std::string& blob : {record.headers, record.binary, record.metadata}) {
    run({"SET", blob_name(blob), cache::pack(blob)});
  }
  run({"HSET", "stoker:1:entries:42de6c9d51865b0185b35bf7daa76981", "any field",
       "32\n42de6c9d51865b0185b35bf7daa76981"
       "32\nb2a1611f9df65c96c02f6e844865e2d4"
       "32\nac492639eea9d3cf6a31ca2525bd08f7"
       "32\n3ba2c2469f768a9d085718a48a8a6990"
       "32\n25a591a4331a1ff0f23f38cc123a21fe"
       "6\nsymbol4\nname6\nsm_90a1\n610\n1798178801"
       "32\n97a5a53c6c997eac644cd7ea6e1f6392"
       "0\n"});
  Cache cache(machine());
  CHECK(fetches(cache, record));
  CHECK(serves(cache, record));
  CHECK(cache.list_remote().size() == 1);
  cache.share(cache.list());
  CHECK(run({"HLEN", entries_name(1)}).integer == 1);
  CHECK(cache.list_remote().size() == 1);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "a full server still serves, and gets the rest when it has room") {
  Cache cache(machine());
  put_range(cache, 0, 1);
  run({"CONFIG", "SET", "maxmemory", "1"});
  put_range(cache, 1, 3);
  CHECK(cache.claims().try_claim(key_of(5)));
  CHECK(fetches(cache, record_of(0)));
  expect_warning("it is full");
  CHECK_CONTAINS(cache.remote_status()->problem, "it is full");

  run({"CONFIG", "SET", "maxmemory", "0"});
  cache.publish();
  Cache other(machine());
  CHECK(fetches(other, record_of(2)));
}

TEST_CASE_FIXTURE(RemoteFixture, "a server that restarts is used again") {
  Cache cache(machine());
  put_range(cache, 0, 1);
  server.kill();
  SUBCASE("between two calls, unnoticed") {
    server.start();
    put_range(cache, 1, 2);
  }
  SUBCASE("after a while, and is given what it missed") {
    put_range(cache, 1, 2);  // On a dead socket, where write() would raise SIGPIPE.
    CHECK_FALSE(fetches(cache, record_of(0)));
    expect_warning("cannot connect");
    server.start();
    wait_until("the missed kernel is sent", [&] {
      cache.publish();
      return cache.counts().uploads == 2;
    });
  }
  Cache other(machine());
  CHECK(fetches(other, record_of(1)));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "a frozen server is waited for once") {
  server.freeze();
  Cache cache(machine("timeout=0.5"));
  for (int number = 0; number < 3; ++number) CHECK_FALSE(fetches(cache, record_of(number)));
  CHECK(cache.claims().try_claim(key_of(0)));
  CHECK(cache.counts().remote_errors == 1);
  expect_warning("did not answer in time");
}

TEST_CASE_FIXTURE(FleetFixture, "users and passwords are checked, and never shown") {
  const RedisServer server(
      {"--requirepass", "hunter2", "--user", "viewer", "on", ">hunter2@/", "~stoker:*", "+@read"});
  const auto as = [&](const std::string& who, const std::string& options = "") {
    return machine_at("unix://" + who + server.socket().string() + options);
  };
  Cache maker(as("hunter2@"));
  put_range(maker, 0, 1);
  CHECK(maker.remote_status()->writable);
  Cache viewer(as("viewer:hunter2%40%2F@", "?readonly=1"));
  CHECK(fetches(viewer, record_of(0)));
  CHECK(viewer.remote_status()->problem.empty());
  CHECK(warnings.empty());

  const auto check_refusal = [&](const cache::Config& config, std::string_view words) {
    Cache cache(config);
    put_range(cache, 1, 3);
    CHECK_CONTAINS(cache.remote_status()->problem, words);
    CHECK_FALSE(contains(join(warnings, "") + cache.remote_status()->address, "hunter2"));
    expect_warning(words);
  };
  check_refusal(as(""), "wants a password");
  check_refusal(as("hunter22@"), "does not accept this user and password");
  check_refusal(as("hunter2@", "?db=99"), "database 99");
  check_refusal(as("viewer:hunter2%40%2F@"), "NOPERM");
}

TEST_CASE_FIXTURE(RemoteFixture, "a socket that everyone can write to needs a password too") {
  Cache maker(machine());
  put_range(maker, 0, 1);
  fs::permissions(server.socket(), fs::perms::all);
  Cache wary(machine());
  CHECK_FALSE(fetches(wary, record_of(0)));
  CHECK(wary.list_remote().empty());
  expect_warning("lets anyone write");
  CHECK(run({"EXISTS", "stoker:1:blob:probe"}).integer == 0);

  // Anyone may read, but only a user with a password may write.
  run({"ACL", "SETUSER", "default", "-@write"});
  Cache reader(machine("readonly=1"));
  CHECK(fetches(reader, record_of(0)));
}

TEST_CASE_FIXTURE(RemoteFixture, "a forked child has a connection of its own, and no lease") {
  Cache cache(machine());
  put_range(cache, 0, 2);
  const auto connections = [&] {
    const std::string info = run({"INFO", "stats"}).text;
    return std::stoi(info.substr(info.find("total_connections_received:") + 27));
  };
  const int before = connections();
  CHECK(Forked([&] { CHECK(fetches(cache, record_of(0))); }).passed());
  CHECK(fetches(cache, record_of(1)));
  CHECK(connections() == before + 2);  // The child's, and the one that asks.

  if (!kCanForkBusyThreads) return;
  std::optional claims(cache.claims());
  REQUIRE(claims->try_claim(key_of(5)));
  CHECK(Forked([&] { claims.reset(); }).passed());
  CHECK_FALSE(Cache(machine()).claims().try_claim(key_of(5)));
}

TEST_CASE_FIXTURE(RemoteFixture, "a claim keeps other machines out until it is released") {
  Cache one(machine());
  Cache two(machine());
  cache::Claims waiter = two.claims();
  {
    cache::Claims owner = one.claims();
    for (const int number : {0, 1, 2}) {
      REQUIRE(owner.try_claim(key_of(number)));
      CHECK_FALSE(waiter.try_claim(key_of(number)));
    }
    CHECK_CONTAINS(waiter.owner(key_of(0)), "process " + std::to_string(::getpid()) + " on ");
    owner.release(key_of(0));
    CHECK(Cache(machine()).claims().try_claim(key_of(0)));

    // A failure is not taken on another machine's word, and nobody queues to repeat it.
    owner.fail(key_of(1), "no");
    wait_until("the failed key is free", [&] { return waiter.try_claim(key_of(1)); });
    CHECK_FALSE(waiter.failure(key_of(1)));
    CHECK(Cache(machine()).claims().try_claim(key_of(1)));
  }
  CHECK(Cache(machine()).claims().try_claim(key_of(2)));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(RemoteFixture, "a lease is renewed while its owner lives, and no longer") {
  const std::string lease = "stoker:1:lease:" + key_of(0).hex();
  const cache::Config doomed = machine("lease=0.4");
  const Signal claimed;
  Forked owner([&] {
    Cache cache(doomed);
    cache::Claims claims = cache.claims();
    claims.try_claim(key_of(0));
    claimed.send();
    wait_until("this process is stopped", [&] {
      claims.join_fleet(key_of(7), 5);
      return false;
    });
  });
  claimed.await();
  run({"PEXPIRE", lease, "600000"});
  wait_until("the lease is renewed", [&] { return run({"PTTL", lease}).integer <= 400; });
  server.kill();
  server.start();
  wait_until("the lease is taken again", [&] { return run({"EXISTS", lease}).integer == 1; });

  Cache cache(machine());
  cache::Claims heir = cache.claims();
  wait_until("the owner has joined", [&] { return heir.join_fleet(key_of(7), 2) == 5; });
  CHECK(heir.join_fleet(key_of(8), 2) == 0);
  owner.stop();
  wait_until("the lease runs out", [&] { return heir.try_claim(key_of(0)); });
  wait_until("the owner has left", [&] { return heir.join_fleet(key_of(7), 2) == 0; });
}

TEST_CASE_FIXTURE(RemoteFixture, "nobody waits for what is no lease, or for a dead server") {
  const std::string lease = "stoker:1:lease:" + key_of(0).hex();
  Cache cache(machine());
  cache::Claims claims = cache.claims();
  SUBCASE("a key that never expires") {
    run({"SET", lease, "0 process 1 on nowhere"});
    CHECK(claims.try_claim(key_of(0)));
  }
  SUBCASE("a key of another type") {
    run({"RPUSH", lease, "item"});
    CHECK(claims.try_claim(key_of(0)));
  }
  SUBCASE("a server that dies") {
    run({"SET", lease, "0 process 1 on nowhere", "EX", "600"});
    CHECK_FALSE(claims.try_claim(key_of(0)));
    server.kill();
    wait_until("the claim is granted", [&] { return claims.try_claim(key_of(0)); });
  }
  cache.publish();
  expect_warning("the remote tier");
}

}  // namespace
}  // namespace stoker::test

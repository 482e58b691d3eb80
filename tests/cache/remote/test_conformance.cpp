// What every RemoteStore must do. It runs on a Redis server of its own, and from
// tests/tools/test_shipping.py on each other kind of server, whose address is in
// CONFORMANCE_REMOTE.

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "base/text.hpp"
#include "cache/remote/remote_store.hpp"
#include "tests/cache/remote/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using cache::Cache;
using cache::RemoteStore;

struct ConformanceFixture : FleetFixture {
  cache::Config machine() {
    const char* given = std::getenv("CONFORMANCE_REMOTE");
    if (given == nullptr && !own) own.emplace();
    cache::Config result = machine_at(given != nullptr ? given : own->url());
    for (const char* name : {"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) {
      if (const char* value = std::getenv(name)) result.network.environment[name] = value;
    }
    return result;
  }

  std::shared_ptr<RemoteStore> open(std::chrono::milliseconds lease = std::chrono::hours(1)) {
    cache::Config settings = machine();
    settings.remote->lease = lease;
    return RemoteStore::open(*settings.remote, settings.network, heard);
  }

  ~ConformanceFixture() {
    heard->deliver();
    CHECK_MESSAGE(warnings.empty(), join(warnings, "\n"));
  }

  std::optional<RedisServer> own;
  std::shared_ptr<cache::Warnings> heard = std::make_shared<cache::Warnings>(config().warn);
};

// A server may be shared by all of these cases, so each has numbers of its own.
TEST_SUITE("conformance") {
  TEST_CASE_FIXTURE(ConformanceFixture, "a blob is a hit with its bytes, or a miss") {
    const auto store = open();
    const std::vector<cache::PackedBlob> blobs{{key_of(100), 0, noise(1, 3 << 20)},
                                               {key_of(101), 0, std::string("\0\r\n", 3)}};
    CHECK(store->put_blobs(blobs) == std::vector{true, true});
    const std::vector digests{key_of(101), key_of(102), key_of(100)};
    CHECK(store->has_blobs(digests) == std::vector{true, false, true});
    const auto found = open()->get_blobs(digests, 3 << 20).value();
    CHECK((found[0] == blobs[1].data && !found[1] && found[2] == blobs[0].data));
    CHECK(store->get_blobs({}, 0).value().empty());
  }

  TEST_CASE_FIXTURE(ConformanceFixture, "an entry replaces only the one in its slot") {
    const auto store = open();
    for (const auto& [slot, text] :
         {std::pair("a", "old"), std::pair("b", "other"), std::pair("a", "new")}) {
      const RemoteStore::NewEntry entry{key_of(200), slot, text, false};
      CHECK(store->put_entries({&entry, 1}) == std::vector{true});
    }
    auto found = store->get_entries(std::vector{key_of(201), key_of(200)}).value();
    CHECK(found[0].empty());
    REQUIRE(found[1].size() == 2);
    std::ranges::sort(found[1], {}, &RemoteStore::StoredEntry::text);
    CHECK((found[1][0].text == "new" && found[1][1].text == "other"));
  }

  TEST_CASE_FIXTURE(ConformanceFixture, "a listing has every key, also past its first page") {
    std::vector<RemoteStore::NewEntry> entries;
    for (int number = 1000; number < 2050; ++number)
      entries.push_back({key_of(number), "a", "", false});
    const auto store = open();
    store->put_entries(entries);
    std::vector<Digest> keys = store->list_keys().value();
    std::ranges::sort(keys);
    CHECK(std::ranges::all_of(
        entries, [&](auto& entry) { return std::ranges::binary_search(keys, entry.key); }));
  }

  TEST_CASE_FIXTURE(ConformanceFixture, "a lease has one owner, until it is dropped or runs out") {
    const auto store = open();
    const std::vector<std::string> names{"lease:300", "lease:301"};
    CHECK(store->take_lease(names[0], "first") == "first");
    CHECK(store->take_lease(names[0], "second") == "first");
    CHECK(store->renew_leases({{names[0], "first"}}));
    CHECK(store->lease_owners(names) == std::vector<std::string>{"first", ""});
    store->drop_leases(names);
    CHECK(store->take_lease(names[0], "second") == "second");

    const auto brief = open(std::chrono::milliseconds(100));
    brief->set_lease(names[1], "dead");
    wait_until("the lease runs out", [&] { return brief->take_lease(names[1], "heir") == "heir"; });
  }

  TEST_CASE_FIXTURE(ConformanceFixture, "machines share kernels, claims and status through it") {
    Cache maker(machine());
    put_range(maker, 400, 403);
    maker.share(maker.list());
    CHECK(maker.counts().uploads == 3);
    Cache taker(machine());
    CHECK(fetches(taker, record_of(400)));
    CHECK_FALSE(fetches(taker, record_of(403)));
    // Neither the child's requests nor its end disturb the parent's connections.
    CHECK(Forked([&] { CHECK(fetches(taker, record_of(401))); }).passed());
    CHECK(fetches(taker, record_of(402)));

    cache::Claims owner = maker.claims();
    CHECK(owner.try_claim(key_of(404)));
    CHECK_FALSE(taker.claims().try_claim(key_of(404)));
    const RemoteStatus status = taker.remote_status().value();
    CHECK(status.problem == "");
    CHECK(status.writable);
  }
}

}  // namespace
}  // namespace stoker::test

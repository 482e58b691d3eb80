#pragma once

#include <chrono>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

#include "cache/remote/redis/connection.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/redis_server.hpp"
#include "tests/support/wait.hpp"

namespace stoker::test {

// Whether the remote tier serves the record. Serving anything else fails the test.
inline bool fetches(cache::Cache& cache, const cache::Record& record) {
  bool taken = false;
  const auto wants = [&](std::size_t, const cache::Entry&, std::string_view headers) {
    return headers == record.headers;
  };
  const auto take = [&](std::size_t, const cache::Entry& entry, std::string_view binary,
                        std::string_view metadata) {
    REQUIRE(
        (entry.symbol == record.symbol && binary == record.binary && metadata == record.metadata));
    taken = true;
  };
  cache.fetch({&record.key, 1}, {wants, take});
  return taken;
}

inline cache::Reply command(const std::string& url, std::initializer_list<std::string_view> words) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  cache::Pipeline pipeline;
  pipeline.add(words);
  return cache::RedisConnection(cache::RemoteAddress::parse(url), deadline)
      .exchange(pipeline, deadline)
      .front();
}

struct FleetFixture : CacheFixture {
  // A machine with an empty store of its own. Its timeout outlasts any stall of a busy computer.
  cache::Config machine_at(const std::string& url) {
    cache::Config result = config({root / std::to_string(++machines)});
    result.remote = cache::RemoteAddress::parse(url);
    if (result.remote->timeout == cache::RemoteAddress().timeout) {
      result.remote->timeout = std::chrono::minutes(1);
    }
    return result;
  }

  int machines = 0;
};

struct RemoteFixture : FleetFixture {
  cache::Config machine(const std::string& options = "") { return machine_at(server.url(options)); }
  cache::Reply run(std::initializer_list<std::string_view> words) const {
    return command(server.url(), words);
  }

  RedisServer server;
};

inline std::string entries_name(int number) { return "stoker:2:entries:" + key_of(number).hex(); }
inline std::string blob_name(std::string_view bytes) {
  return "stoker:1:blob:" + digest_of(bytes).hex();
}

}  // namespace stoker::test

#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "cache/cache.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {

// Bytes that do not compress, the same for the same seed.
std::string noise(int seed, std::size_t size);
Digest key_of(int number);
// All records share their toolchain and header list. They differ in kind and JIT.
cache::Record record_of(int number, std::size_t size = 5000);

bool put(cache::Cache& cache, const cache::Record& record);
// Puts the records from `first` up to, but not including, `end`, one at a time.
void put_range(cache::Cache& cache, int first, int end, std::size_t size = 5000);
// Whether the record is served whole. Serving anything else fails the test.
bool serves(cache::Cache& cache, const cache::Record& record);
int count_served(cache::Cache& cache, int first, int end, std::size_t size = 5000);

// A stretch of the record's binary, which a file holds as it is.
std::string piece_of(const cache::Record& record);

std::vector<std::string> names_in(const fs::path& directory);

struct CacheFixture {
  // A config for `locations` whose warnings land in `warnings`.
  cache::Config config(std::vector<fs::path> locations);
  cache::Config config() { return config({directory}); }
  // Puts records through a Cache that is closed again.
  void fill(int first, int end, std::size_t size = 5000);
  // The same, into a new bundle.
  fs::path make_bundle(const fs::path& name, int first, int end);

  // Checks that there was exactly one warning since the last call, and that it holds `part`.
  void expect_warning(std::string_view part);

  TempDirectory root;
  fs::path directory = root / "cache";
  fs::path store_file = directory / "store-v2.1.db";
  std::mutex mutex;
  std::vector<std::string> warnings;
};

}  // namespace stoker::test

// Kernels of one family are compressed with each other as dictionaries.

#include "tests/cache/damage.hpp"
#include "tests/cache/fixture.hpp"

namespace stoker::test {
namespace {

struct FamilyFixture : CacheFixture {
  static constexpr int kSiblings = 12;
  static constexpr std::size_t kSharedBytes = 60'000;

  // All share most of their bytes, which do not compress on their own.
  static cache::Record sibling(int number) {
    cache::Record record = record_of(0, kSharedBytes);
    record.key = key_of(number);
    record.name = "gemm n=" + std::to_string(number);
    record.binary += noise(number + 1, 500);
    return record;
  }

  static int siblings_served(cache::Cache& cache) {
    int served = 0;
    for (int number = 0; number < kSiblings; ++number) served += serves(cache, sibling(number));
    return served;
  }

  FamilyFixture() {
    cache::Cache cache(config());
    for (int number = 0; number < kSiblings; ++number) put(cache, sibling(number));
  }

  fs::path bundle = root / "family.bundle";
};

TEST_CASE_FIXTURE(FamilyFixture, "a family's common bytes are stored, shipped and imported once") {
  CHECK(fs::file_size(store_file) < 3 * kSharedBytes);
  cache::Cache cache(config());
  CHECK(siblings_served(cache) == kSiblings);
  CHECK(cache.export_bundle(bundle, cache.list()).bytes < 3 * kSharedBytes);
  cache::Cache shipped(config({bundle}));
  CHECK(siblings_served(shipped) == kSiblings);
  {
    cache::Cache importer(config({root / "other"}));
    importer.import_bundle(bundle);
    CHECK(siblings_served(importer) == kSiblings);
  }
  CHECK(fs::file_size(root / "other" / store_file.filename()) < 3 * kSharedBytes);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(FamilyFixture, "a bundle holds nothing of a dictionary that was left out") {
  cache::Cache cache(config());
  std::vector<cache::Entry> entries = cache.list();
  std::erase_if(entries, [](const cache::Entry& entry) { return entry.key == key_of(0); });
  cache.export_bundle(bundle, entries);
  cache::Cache shipped(config({bundle}));
  CHECK(siblings_served(shipped) == kSiblings - 1);
  CHECK_FALSE(shipped.read(digest_of(sibling(0).binary)));
}

TEST_CASE_FIXTURE(FamilyFixture,
                  "a dictionary outlives its entry, but not the last that needs it") {
  cache::Cache cache(config());
  const auto replace = [&](int number) {
    cache::Record record = sibling(number);
    record.binary = "another binary";
    put(cache, record);
  };
  const Digest dictionary = digest_of(sibling(0).binary);
  replace(0);
  cache.collect_garbage(1 << 30);
  CHECK(serves(cache, sibling(1)));
  for (int number = 1; number < kSiblings; ++number) replace(number);
  CHECK_FALSE(cache.read(dictionary));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(FamilyFixture, "damage to a dictionary costs only recompiles") {
  flip_within(store_file, piece_of(sibling(0)));
  cache::Cache cache(config());
  CHECK(siblings_served(cache) == 0);
  for (int number = kSiblings; number-- > 0;) put(cache, sibling(number));
  CHECK(siblings_served(cache) == kSiblings);
  CHECK(cache.verify().problems.empty());
}

}  // namespace
}  // namespace stoker::test

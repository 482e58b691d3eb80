#include "tests/cache/fixture.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/text.hpp"

namespace stoker::test {

std::string noise(int seed, std::size_t size) {
  std::mt19937_64 random(seed);
  std::string bytes(size + 8, '\0');
  for (std::size_t at = 0; at < size; at += 8) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

Digest key_of(int number) { return digest_of("key " + std::to_string(number)); }

cache::Record record_of(int number, std::size_t size) {
  static const std::string headers = noise(-1, 3000);
  const std::string name = "kernel_" + std::to_string(number);
  return {.key = key_of(number),
          .toolchain = digest_of("toolchain"),
          .headers = headers,
          .binary = noise(number, size),
          .metadata = "details of " + name,
          .symbol = "_Z" + name,
          .name = name,
          .target = "sm_90a",
          .kind = static_cast<cache::EntryKind>(number % 3),
          .jit = number % 2 == 0 ? "FlashInfer" : "",
          .compile_seconds = number / 4.0};
}

bool put(cache::Cache& cache, const cache::Record& record) { return cache.put({&record, 1}); }

void put_range(cache::Cache& cache, int first, int end, std::size_t size) {
  for (int number = first; number < end; ++number) REQUIRE(put(cache, record_of(number, size)));
}

bool serves(cache::Cache& cache, const cache::Record& record) {
  for (const cache::Entry& entry : cache.find(record.key).entries) {
    const auto headers = cache.read(entry.headers);
    const auto binary = cache.read(entry.binary);
    const auto metadata = cache.read(entry.metadata);
    const bool right = entry.key == record.key && entry.toolchain == record.toolchain &&
                       entry.symbol == record.symbol && entry.name == record.name &&
                       entry.target == record.target && entry.kind == record.kind &&
                       entry.jit == record.jit && entry.compile_seconds == record.compile_seconds &&
                       entry.binary_bytes == record.binary.size() &&
                       headers.value_or(record.headers) == record.headers &&
                       binary.value_or(record.binary) == record.binary &&
                       metadata.value_or(record.metadata) == record.metadata;
    REQUIRE_MESSAGE(right, "wrong data was served for ", record.name);
    if (headers && binary && metadata) return true;
  }
  return false;
}

int count_served(cache::Cache& cache, int first, int end, std::size_t size) {
  int count = 0;
  for (int number = first; number < end; ++number) count += serves(cache, record_of(number, size));
  return count;
}

std::string piece_of(const cache::Record& record) {
  return record.binary.substr(record.binary.size() - 100, 16);
}

std::vector<std::string> names_in(const fs::path& directory) {
  std::vector<std::string> names;
  for (const auto& item : fs::directory_iterator(directory))
    names.push_back(item.path().filename());
  std::ranges::sort(names);
  return names;
}

cache::Config CacheFixture::config(std::vector<fs::path> locations) {
  fs::create_directories(root / "tmp");
  return {.locations = std::move(locations),
          .temp_directory = root / "tmp",
          .mode = cache::Mode::local,
          .warn = [this](const std::string& message) {
            const std::lock_guard lock(mutex);
            warnings.push_back(message);
          }};
}

void CacheFixture::expect_warning(std::string_view part) {
  const std::string all = join(warnings, "\n");
  CHECK_MESSAGE(warnings.size() == 1, all);
  CHECK_CONTAINS(all, part);
  warnings.clear();
}

void CacheFixture::fill(int first, int end, std::size_t size) {
  cache::Cache cache(config());
  put_range(cache, first, end, size);
}

fs::path CacheFixture::make_bundle(const fs::path& name, int first, int end) {
  const TempDirectory scratch(root.path());
  cache::Cache cache(config({scratch.path()}));
  put_range(cache, first, end);
  cache.export_bundle(root / name, cache.list());
  return root / name;
}

}  // namespace stoker::test

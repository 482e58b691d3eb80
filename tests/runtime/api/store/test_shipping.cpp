#include "tests/runtime/api/store/fixture.hpp"

namespace stoker::test {
namespace {

TEST_CASE_FIXTURE(StoreFixture, "CACHE_MAX_SIZE evicts the least recently used kernel") {
  // Each has a table that does not compress, so that three do not fit where two do.
  const auto was_compiled = [&](int number) {
    const Source source{.text = R"(
      template <unsigned N> struct Noise {
        unsigned words[25000];
        constexpr Noise() : words() {
          unsigned x = N;
          for (unsigned& word : words) word = x = x * 1664525 + 1013904223;
        }
      };
      template <unsigned N> __global__ void pick(unsigned* out) {
        static constexpr Noise<N> noise;
        *out = noise.words[*out];
      })",
                        .entry = "pick<" + std::to_string(number) + ">"};
    return runtime().compile(source).was_compiled;
  };
  CHECK(was_compiled(1));
  CHECK(was_compiled(2));
  const std::uint64_t limit = runtime().store().stats().bytes + 70'000;
  settings["CACHE_MAX_SIZE"] = std::to_string(limit);

  CHECK_FALSE(was_compiled(1));
  CHECK(was_compiled(3));
  CHECK(runtime().store().stats().entries == 2);
  CHECK(fs::file_size(store_file) <= limit);
  CHECK_FALSE(was_compiled(1));
  CHECK_FALSE(was_compiled(3));

  settings["CACHE_MAX_SIZE"] = std::to_string(limit - 100'000);
  CHECK(runtime().store().collect_garbage().entries == 1);
  CHECK_FALSE(was_compiled(3));
  CHECK(runtime().store().clear().entries == 1);
  CHECK(fs::file_size(store_file) < 45'000);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(StoreFixture, "a bundle serves a machine that has no compiler") {
  run({1, 2});
  const fs::path bundle = root / "kernels.bundle";
  CHECK_THROWS_AS(runtime().store().export_bundle(bundle, {.targets = {"sm_90a"}}), StoreError);
  CHECK(runtime().store().export_bundle(bundle, {.targets = {"host"}}).entries == 2);
  const std::string before = read_file(bundle);
  fs::remove_all(directory);
  environment["PATH"] = root / "nothing";

  settings["CACHE_DIR"] = bundle;
  CHECK(run({1, 2}) == 0);
  settings["CACHE_DIR"] = directory.string() + ":" + bundle.string();
  CHECK(run({1, 2}) == 0);
  CHECK_THROWS_AS(run({3}), ToolchainError);

  settings["CACHE_DIR"] = directory;
  CHECK(runtime().store().import_bundle(bundle).entries == 2);
  CHECK(run({1, 2}) == 0);
  CHECK((read_file(bundle) == before));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(StoreFixture, "an export can be limited to a plan") {
  run({1, 2});
  const auto plan_of = [&](int number) {
    write_file(root / "fill.cu", source_of(number).text);
    write_file(root / "plan.json", R"({"kernels": [{"source": "fill.cu", "entry": ")" +
                                       source_of(number).entry + "\"}]}");
    return read_plan(root / "plan.json");
  };
  const Plan plan = plan_of(3);
  const fs::path bundle = root / "plan.bundle";
  CHECK_CONTAINS(error_of([&] { runtime().store().export_bundle(bundle, {.plan = plan}); }),
                 "prewarm");
  CHECK_FALSE(fs::exists(bundle));

  CHECK(runtime().prewarm(plan).compiled == 1);
  CHECK(runtime().store().export_bundle(bundle, {.plan = plan}).entries == 1);
  settings["CACHE_DIR"] = bundle;
  CHECK(runtime().prewarm(plan).cached == 1);
}

TEST_CASE_FIXTURE(StoreFixture, "in shared mode, a running machine gets what another compiles") {
  settings["CACHE_MODE"] = "shared";
  Runtime first = runtime();
  fs::create_directory(root / "second");
  environment["TMPDIR"] = root / "second";
  Runtime second = runtime();

  CHECK(first.compile(source_of(1)).was_compiled);
  CHECK_FALSE(second.compile(source_of(1)).was_compiled);
  CHECK(second.compile(source_of(2)).was_compiled);
  CHECK_FALSE(first.compile(source_of(2)).was_compiled);
  for (const auto& item : fs::directory_iterator(directory)) {
    CHECK(item.path().extension() == ".bundle");
  }
  CHECK(warnings.empty());
}

}  // namespace
}  // namespace stoker::test

// What is kept, and who uses it. Each subcase would compile anew, so a case tells one long story.

#include <stoker/stoker.h>

#include "tests/runtime/tune/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE_FIXTURE(FakeFixture, "calls and plans use the winner that was measured nearest") {
  Runtime runtime = start();
  CHECK(threads_of(runtime, 4) == 64);

  const TuneReport few = runtime.tune(spread, {{"rows", 4}});
  CHECK(few.stored);
  CHECK(few.batches == 1);
  CHECK(few.compiled == 3);
  CHECK(few.tuning.device_model == "Fake");
  CHECK(few.tuning.shape == TextValues{{"cols", "8"}, {"rows", "4"}, {"pages", "1"}});
  CHECK(few.tuning.values == TextValues{{"warps", "1"}});
  CHECK(few.tuning.seconds * 1e6 == doctest::Approx(5));
  CHECK(few.tuning.default_seconds * 1e6 == doctest::Approx(10));
  CHECK(threads_of(runtime, 4) == 32);
  CHECK(threads_of(runtime, 4096) == 32);

  CHECK(runtime.tune(spread, {{"rows", 4096}}).compiled == 0);
  Runtime later = start({{"ON_MISS", "error"}});
  CHECK(threads_of(later, 127) == 32);
  CHECK(threads_of(later, 128) == 256);  // Halfway goes to the larger.
  CHECK(threads_of(later, 129) == 64);   // There the template refuses the winner.
  CHECK(threads_of(later, 99998) == 256);
  CHECK(threads_of(later, 100000) == 128);  // The defaults make another band.
  CHECK(threads_of(later, 4, {{"cols", "9"}}) == 64);
  CHECK(threads_of(later, 4, {{"pages", "5000"}}) == 32);
  CHECK(threads_of(later, 4, {{"warps", "2"}}) == 64);
  CHECK(threads_of(later, 4, {{"threads", "128"}}) == 128);
  CHECK(later.render(spread, {{"rows", 4}}, "host").entry == "spread<32>");
  CHECK(later.why(spread, {{"rows", 4}}).key == later.kernel(spread, {{"rows", 4}}).key());
  CHECK(start({{"DEVICE_MODEL", "none"}}).render(spread, {{"rows", 4}}).entry == "spread<64>");

  const std::string own = R"({"model": "fake"})";
  const auto distinct = [&](const std::string& rows, const std::string& device) {
    return later.prewarm(plan(R"({"rows": )" + rows + "}", device)).distinct;
  };
  CHECK(distinct(R"({"from": 1, "to": 127})", own) == 1);
  CHECK(distinct(R"({"from": 1, "to": 128})", own) == 2);
  CHECK(distinct(R"({"from": 1, "to": 129})", own) == 3);
  CHECK(distinct(R"({"from": 1, "to": 127})", "{}") == 2);  // Any model may run it.
  CHECK(log().find("not for") == std::string::npos);
  CHECK(distinct(R"({"from": 1, "to": 129})", R"({"model": "H100"})") == 1);
  CHECK_CONTAINS(log(), "is tuned for Fake, but not for 'h100'");

  // The candidates that lost are no part of the history.
  CHECK(later.prewarm({.items = {Plan::History()}}).distinct == 3);

  // Now `pages` decides too, and a plan that leaves it out has to cover every winner.
  runtime.tune(spread, {{"rows", 4096}, {"pages", 64}});
  later.refresh();
  CHECK(distinct("4", own) == 2);

  // Another model of the same target.
  Runtime renamed = start({{"DEVICE_MODEL", "Other"}});
  CHECK(threads_of(renamed, 4) == 64);
  seconds_of = [](unsigned, unsigned block) { return block == 128 ? 9.9e-6 : 10e-6; };
  CHECK(renamed.tune(spread, {{"rows", 4}}).tuning.values.empty());  // One percent is noise.
  CHECK(renamed.store().tunings().size() == 4);
  later.refresh();
  CHECK(threads_of(later, 4) == 32);
  CHECK(later.render(spread, {{"rows", 4}}, "host").entry == "spread<64>");
  CHECK_CONTAINS(log(), "several models");
}

TEST_CASE_FIXTURE(StandInFixture, "a winner travels with the kernels, and ends with its source") {
  Runtime runtime(options());
  const TuneReport report = runtime.tune(spread, {{"rows", 4}});
  CHECK(report.tuning.device_model == "Stand-in H100");
  // The clearing of the L2 cache moves the clock too, and is not in these.
  CHECK(report.tuning.seconds * 1e6 == doctest::Approx(5));
  CHECK(report.tuning.default_seconds * 1e6 == doctest::Approx(10));
  CHECK(driver.calls("cuMemsetD8Async") == driver.calls("cuEventRecord") / 2);
  CHECK(driver.live_events() == 0);
  CHECK(driver.live_allocations() == 0);
  CHECK(runtime.store().list().size() == 4);
  CHECK(runtime.store().stats().entries == 4);
  CHECK(runtime.store().verify().sound == 4);

  const std::string bundle = *this / "tuned.bundle";
  const Plan wanted = plan(R"({"rows": 4})", R"({"model": "Stand-in H100"})");
  CHECK(runtime.store().export_bundle(bundle, {.plan = wanted}).entries == 1);
  const auto elsewhere = [&](const std::string& locations, const std::string& mode = "auto") {
    return Runtime(
        options({{"CACHE_DIR", *this / locations}, {"CACHE_MODE", mode}, {"ON_MISS", "error"}}));
  };
  Runtime layered = elsewhere("layered:" + bundle);
  CHECK(threads_of(layered, 4) == 32);
  CHECK(layered.store().forget_tunings("spread") == 1);
  CHECK(layered.store().tunings().empty());
  CHECK(layered.render(spread, {{"rows", 4}}).entry == "spread<64>");

  Runtime importer = elsewhere("shared", "shared");
  importer.store().import_bundle(bundle);
  environment["TMPDIR"] = fs::path(write("machine/tmp/.keep", "")).parent_path();
  Runtime neighbour = elsewhere("shared", "shared");
  CHECK(threads_of(neighbour, 4) == 32);

  // A newer winner beats one that was imported before.
  driver.time_launches(
      [](const doubles::Launch& launch) { return launch.block[0] == 128 ? 1e-6 : 10e-6; });
  CHECK(runtime.tune(spread, {{"rows", 4}}).tuning.values == TextValues{{"warps", "1"}});
  CHECK(runtime.tune(spread, {{"rows", 4}}, {.again = true}).tuning.values ==
        TextValues{{"warps", "4"}});
  runtime.store().export_bundle(bundle);
  neighbour.store().import_bundle(bundle);
  neighbour.refresh();
  CHECK(threads_of(neighbour, 4) == 128);
  CHECK(neighbour.store().tunings().size() == 1);

  const auto entry_after = [&](const std::string& file, const std::string& from,
                               const std::string& to) {
    const std::string before = read_file(*this / file);
    REQUIRE(contains(before, from));
    write(file, replace_all(before, from, to));
    const std::string entry = Runtime(options()).render(spread, {{"rows", 4}}).entry;
    write(file, before);
    return entry;
  };
  const std::string manifest = "spread/template.json";
  CHECK(entry_after(manifest, R"("name": "spread")", R"("name": "spread", "description": "x")") ==
        "spread<128>");
  CHECK(log().find("has changed") == std::string::npos);
  CHECK(entry_after(manifest, "[1, 2, 4, 8]", "[2, 8]") == "spread<64>");
  CHECK_CONTAINS(log(), "has changed since it was tuned");
  CHECK(entry_after(manifest, "[1, 2, 4, 8]", "[1, 2, 8]") == "spread<32>");  // The one before.
  CHECK(entry_after(manifest, "warps < 8 ||", "warps == 2 &&") == "spread<64>");
  CHECK(entry_after(manifest, R"("grid": ["rows"])", R"("grid": [1])") == "spread<64>");
  CHECK(entry_after("spread/spread.cuh", "+ kValue", "- kValue") == "spread<64>");
  CHECK(entry_after("spread/value.h", "= 1", "= 2") == "spread<64>");
  CHECK(Runtime(options({{"WITH_LINEINFO", "1"}})).render(spread, {{"rows", 4}}).entry ==
        "spread<128>");
}

TEST_CASE_FIXTURE(FakeFixture, "a model's bundle serves calls whatever params are not rendered") {
  write("spread/template.json", R"({
    "params": {
      "threads": {"type": "int", "default": 64, "tune": [32, 64, 256]},
      "splits": {"type": "int", "default": "rows < 100 ? 2 : 1", "tune": [1, 2]},
      "biased": {"type": "bool", "default": false}
    },
    "dims": {"rows": {}},
    "args": [{"name": "y", "tensor": "i32", "shape": ["rows"], "out": true}],
    "layers": [{"kind": "norm", "with": {"splits": 1}}],
    "cuda": {"source": "spread.cuh", "entry": "spread<{{threads}}>", "grid": ["rows", "splits"],
             "block": ["threads"]}})");
  const std::string config = write("config.json", R"({
    "model_type": "llama", "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1,
    "num_attention_heads": 1, "vocab_size": 64, "torch_dtype": "bfloat16"})");
  const Plan model{.items = {Plan::Model{.config = config, .templates = {spread}}},
                   .device_model = "Fake"};
  Runtime runtime = start();
  runtime.tune(spread, {{"rows", 4}});
  runtime.tune(spread, {{"rows", 4096}, {"biased", true}});
  runtime.tune(spread, {{"rows", 4}, {"splits", 1}});
  const std::string bundle = *this / "model.bundle";
  CHECK(runtime.store().export_bundle(bundle, {.plan = model}).entries == 3);

  Runtime sealed = start({{"CACHE_DIR", *this / ("new:" + bundle)}});
  CHECK(sealed.preload(model).compiled == 0);
  sealed.seal();
  CHECK(threads_of(sealed, 4) == 32);
  CHECK(threads_of(sealed, 4096, {{"biased", "true"}}) == 256);
  CHECK(threads_of(sealed, 4, {{"biased", "true"}}) == 64);
  CHECK(threads_of(sealed, 4, {{"splits", "1"}}) == 32);
}

TEST_CASE_FIXTURE(StandInFixture, "tuning resumes after a cancel and after a lost device") {
  const auto at = [](const char* warps, auto action) {
    return TuneOptions{.progress = [=](const TuneProgress& progress) {
      if (progress.candidate == TextValues{{"warps", warps}}) action();
    }};
  };
  {
    Runtime runtime(options());
    CHECK_THROWS_AS(runtime.tune(spread, {}, at("1", [&] { runtime.cancel(); })), Cancelled);
    CHECK(runtime.store().tunings().empty());
  }
  {
    Runtime runtime(options());
    const auto fault = at("4", [&] { driver.fault_next_launch(700); });
    CHECK_CONTAINS(error_of<DeviceLost>([&] { runtime.tune(spread, {}, fault); }), "warps=4");
  }
  power_on("h100");
  Runtime runtime(options());
  const TuneReport report = runtime.tune(spread, {});
  CHECK(report.compiled == 0);
  CHECK(report.tuning.values == TextValues{{"warps", "1"}});
  CHECK(candidate(report, {{"warps", "1"}}).is_resumed);
  CHECK_FALSE(candidate(report, {{"warps", "8"}}).is_resumed);
  CHECK_CONTAINS(report.candidates.back().problem, "CUDA_ERROR_ILLEGAL_ADDRESS");
  for (const doubles::Launch& launch : driver.take_launches()) REQUIRE(launch.block[0] != 128);

  runtime.tune(spread, {});
  CHECK(driver.take_launches().empty());
  runtime.store().forget_tunings("spread");
  CHECK_FALSE(runtime.tune(spread, {}).candidates.front().is_resumed);

  // The same through C.
  const std::string store = *this / "cache";
  const stoker_pair settings[] = {{"CACHE_DIR", store.c_str()}, {"BACKEND", "cuda"}};
  const stoker_runtime_options given{sizeof given, nullptr, settings, 2};
  stoker_runtime* handle = nullptr;
  REQUIRE(stoker_runtime_create(&given, &handle) == STOKER_OK);
  double fraction = 0;
  const stoker_tune_options tune_options{
      sizeof tune_options, nullptr,
      [](void* user, double now) { *static_cast<double*>(user) = now; }, &fraction};
  const stoker_named_value rows = {"rows", stoker_int(512)};
  stoker_tune_report* done = nullptr;
  REQUIRE(stoker_tune(handle, spread.c_str(), &rows, 1, &tune_options, &done) == STOKER_OK);
  CHECK(fraction == 1);
  std::size_t count = 0;
  stoker_tune_candidate winner{sizeof winner};
  CHECK(stoker_tune_report_count(done, &count) == STOKER_OK);
  CHECK(stoker_tune_report_candidate(done, count, &winner) == STOKER_INPUT_ERROR);
  REQUIRE(stoker_tune_report_candidate(done, 0, &winner) == STOKER_OK);
  CHECK(winner.values[0].value == std::string("8"));
  stoker_tune_report_destroy(done);
  CHECK(stoker_forget_tunings(handle, "spread") == STOKER_OK);
  CHECK(runtime.store().tunings().empty());

  stoker_device* device = nullptr;
  REQUIRE(stoker_device_current(handle, &device) == STOKER_OK);
  const auto copy = [](void* user) {
    return stoker_copy_within(static_cast<stoker_device*>(user), nullptr, nullptr, 1);
  };
  double seconds = -1;
  CHECK(stoker_device_time(device, copy, device, &seconds) == STOKER_INPUT_ERROR);
  CHECK_CONTAINS(stoker_last_error(), "null");
  CHECK(stoker_device_time(
            device, [](void*) -> stoker_status { return STOKER_OK; }, nullptr, &seconds) ==
        STOKER_OK);
  CHECK(seconds == 0);

  const auto fault_after_default = [](void* user, double) {
    auto& control = *static_cast<doubles::Control*>(user);
    if (!control.take_launches().empty()) control.fault_next_launch(700);
  };
  const stoker_tune_options faulty{sizeof faulty, nullptr, fault_after_default, &driver};
  driver.take_launches();
  CHECK(stoker_tune(handle, spread.c_str(), &rows, 1, &faulty, nullptr) == STOKER_DEVICE_LOST);
  CHECK(stoker_last_driver_code() == 700);
  stoker_runtime_destroy(handle);
}

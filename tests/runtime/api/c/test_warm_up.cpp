#include <cmath>
#include <new>
#include <stdexcept>

#include "tests/runtime/api/c/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("a future times out, is cancelled, or gives its kernel") {
  const FillProject project;
  const CRuntime runtime(project);
  OwnedFuture future;
  const stoker_kernel* kernel = nullptr;
  int32_t ready = 1;
  project.hold();
  REQUIRE_OK(runtime.request_fill(2, future));
  project.await_held();
  REQUIRE_OK(stoker_future_ready(future, &ready));
  CHECK_FALSE(ready);
  CHECK_FAILS(stoker_future_get(future, 0.001, &kernel), STOKER_TIMEOUT, "deadline");
  CHECK_REFUSED(stoker_future_get(future, NAN, &kernel), "not a number");

  SUBCASE("to its end") {
    project.let_go();
    REQUIRE_OK(stoker_future_get(future, INFINITY, &kernel));
    CHECK(ask(stoker_kernel_describe, kernel).was_compiled);
  }
  SUBCASE("withdrawn") {
    REQUIRE_OK(stoker_future_cancel(future));
    CHECK_FAILS(stoker_future_get(future, -1, &kernel), STOKER_CANCELLED, "cancelled");
  }
  SUBCASE("with the whole runtime cancelled") {
    stoker_cancel(runtime);
    CHECK_FAILS(stoker_future_get(future, -1, &kernel), STOKER_CANCELLED, "cancelled");
    CHECK_FAILS(runtime.find_fill(3, &kernel), STOKER_CANCELLED, "cancelled");
  }
  REQUIRE_OK(stoker_future_ready(future, &ready));
  CHECK(ready);
}

TEST_CASE("a plan is prewarmed, and then preloaded from the store") {
  const FillProject project;
  OwnedPlan plan;
  OwnedReport report;
  const stoker_named_value values[] = {{"n", stoker_int(13)}, {"n", stoker_text("1")}};
  const stoker_range range{"n", 1, 2, 0};
  const stoker_source source{.size = sizeof source, .text = "__global__ void k() {}", .entry = "k"};
  REQUIRE_OK(stoker_plan_create(nullptr, plan.out()));
  REQUIRE_OK(stoker_plan_add_target(plan, "host"));
  REQUIRE_OK(stoker_plan_add_template(plan, "fill", values, 2, &range, 1));
  REQUIRE_OK(stoker_plan_add_source(plan, &source));

  stoker_progress last{};
  const stoker_warm_options options{
      .size = sizeof options,
      .progress = [](void* user,
                     const stoker_progress* now) { *static_cast<stoker_progress*>(user) = *now; },
      .progress_user = &last};
  REQUIRE_OK(stoker_prewarm(CRuntime(project), plan, &options, report.out()));
  auto info = ask(stoker_report_describe, report);
  CHECK((info.distinct == 4 && info.compiled == 3 && info.failed == 1 && info.loaded == 0));
  CHECK((last.distinct == 4 && last.compiled == 3 && last.failed == 1));
  stoker_failure failure{.size = sizeof failure};
  REQUIRE_OK(stoker_report_failure(report, 0, &failure));
  CHECK_CONTAINS(failure.kernel, "13");
  CHECK_CONTAINS(failure.target, "host");
  CHECK_CONTAINS(failure.message, "unlucky");
  CHECK_REFUSED(stoker_report_failure(report, 1, &failure), "beyond the 1 failures");

  const CRuntime runtime(project);
  CHECK_FAILS(stoker_prewarm(runtime, plan, nullptr, nullptr), STOKER_COMPILE_ERROR, "1 of 4");
  const int32_t ordinal = 0;
  const stoker_warm_options on_first{
      .size = sizeof on_first, .devices = &ordinal, .device_count = 1};
  CHECK_REFUSED(stoker_prewarm(runtime, plan, &on_first, nullptr), "not devices");
  const std::string file =
      project.write("plan.json", R"({"kernels": [{"template": "fill", "with": {"n": [1, 2]}}]})");
  REQUIRE_OK(stoker_plan_create(file.c_str(), plan.out()));
  REQUIRE_OK(stoker_preload(runtime, plan, &on_first, report.out()));
  info = ask(stoker_report_describe, report);
  CHECK((info.cached == 2 && info.compiled == 0 && info.loaded == 2));
  CHECK_REFUSED(stoker_plan_create((project / "absent.json").c_str(), plan.out()), "absent.json");
}

TEST_CASE("a model is derived, checked and prewarmed, and is then a history") {
  const FillProject project;
  project.write("templates/norm/k.cuh", "template <int N> __global__ void k() {}");
  project.write("templates/norm/template.json", R"({
    "params": {"n": {"type": "int"}}, "cuda": {"source": "k.cuh", "entry": "k<{{n}}>"},
    "layers": [{"kind": "attention", "with": {"n": "layer.heads + layer.tokens"}}]})");
  const std::string config = project.write("config.json", R"({"model_type": "llama",
    "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 8, "vocab_size": 64})");
  const char* const name = "norm";
  const stoker_model model{.size = sizeof model,
                           .config = config.c_str(),
                           .tp = 2,
                           .max_tokens = 100,
                           .templates = &name,
                           .template_count = 1};
  const CRuntime runtime(project);
  OwnedPlan plan;
  OwnedPlan derived;
  OwnedReport report;
  Text json;
  REQUIRE_OK(stoker_plan_create(nullptr, plan.out()));
  CHECK_REFUSED(stoker_plan_add_item_target(plan, "host"), "no item");
  REQUIRE_OK(stoker_plan_add_model(plan, &model));
  REQUIRE_OK(stoker_plan_add_item_target(plan, "host"));
  REQUIRE_OK(stoker_plan_derive(runtime, plan, derived.out()));
  REQUIRE_OK(stoker_plan_json(derived, json.out()));
  CHECK_CONTAINS(json.str(), R"("with":{"n":104})");

  const stoker_warm_options check{.size = sizeof check, .check = 1};
  stoker_failure item{.size = sizeof item};
  stoker_spill spill{.size = sizeof spill};
  CHECK_FAILS(stoker_prewarm(runtime, plan, &check, nullptr), STOKER_MISS_ERROR, "norm n=104");
  REQUIRE_OK(stoker_prewarm(runtime, plan, &check, report.out()));
  CHECK(ask(stoker_report_describe, report).missing == 1);
  REQUIRE_OK(stoker_report_missing(report, 0, &item));
  CHECK_CONTAINS(item.message, "new");
  CHECK_REFUSED(stoker_report_spill(report, 0, &spill), "beyond the 0");
  CHECK(project.compiles() == 0);
  REQUIRE_OK(stoker_prewarm(runtime, derived, nullptr, nullptr));
  REQUIRE_OK(stoker_prewarm(runtime, plan, &check, nullptr));

  REQUIRE_OK(stoker_plan_create(nullptr, plan.out()));
  REQUIRE_OK(stoker_plan_add_history(plan, nullptr));
  REQUIRE_OK(stoker_preload(runtime, plan, nullptr, report.out()));
  CHECK(ask(stoker_report_describe, report).loaded == 1);
  REQUIRE_OK(stoker_plan_add_target(plan, "dav-3510"));
  REQUIRE_OK(stoker_prewarm(runtime, plan, &check, report.out()));
  REQUIRE_OK(stoker_report_skipped(report, 0, &item));
  CHECK_CONTAINS(item.message, "no source for this target");
}

TEST_CASE("a plan's fact stands in for a device") {
  const FillProject project;
  project.write("templates/wide/template.json", R"({
    "name": "wide", "params": {"n": {"type": "int", "default": "device.sm_count"}}, "args": [],
    "cuda": {"source": "wide.cuh", "entry": "wide<{{n}}>", "grid": [1], "block": [1]}})");
  project.write("templates/wide/wide.cuh",
                "template <int N> __global__ void wide() { static_assert(N == 777); }");
  OwnedPlan plan;
  OwnedReport report;
  REQUIRE_OK(stoker_plan_create(nullptr, plan.out()));
  REQUIRE_OK(stoker_plan_set_fact(plan, "device.sm_count", 777));
  REQUIRE_OK(stoker_plan_add_template(plan, "wide", nullptr, 0, nullptr, 0));
  const char* const target = "host";
  const stoker_warm_options options{.size = sizeof options, .targets = &target, .target_count = 1};
  const CRuntime runtime(project);
  REQUIRE_OK(stoker_prewarm(runtime, plan, &options, report.out()));
  CHECK(ask(stoker_report_describe, report).compiled == 1);
  CHECK_REFUSED(stoker_preload(runtime, plan, &options, nullptr), "not targets");
}

TEST_CASE("after a seal the hook hears of misses, and the log of warnings") {
  const FillProject project;
  std::string warnings;
  const auto log = [](void* user, int32_t level, const char* message) {
    if (level == STOKER_LOG_WARNING) static_cast<std::string*>(user)->append(message);
  };
  const CRuntime runtime(project, {}, {.log = log, .log_user = &warnings});
  std::string heard;
  const auto hook = [](void* user, const stoker_miss* miss) {
    std::string& text = *static_cast<std::string*>(user);
    text = std::string(miss->template_name) + " " + miss->target + " " + miss->reason;
    for (const auto& [name, value] : std::span(miss->values, miss->value_count))
      text += std::string(" ") + name + "=" + value;
  };
  const stoker_kernel* kernel = nullptr;
  REQUIRE_OK(stoker_seal(runtime, STOKER_ON_MISS_DEFAULT, hook, &heard));
  CHECK_FAILS(runtime.find_fill(5, &kernel), STOKER_MISS_ERROR, "n=5");
  CHECK(heard == "fill host new n=5");

  REQUIRE_OK(stoker_seal(runtime, STOKER_ON_MISS_WARN, nullptr, nullptr));
  REQUIRE_OK(runtime.find_fill(6, &kernel));
  CHECK_CONTAINS(warnings, "n=6");
  CHECK(heard == "fill host new n=5");

  REQUIRE_OK(stoker_seal(runtime, STOKER_ON_MISS_FALLBACK, nullptr, nullptr));
  REQUIRE_OK(runtime.find_fill(7, &kernel));
  CHECK(ask(stoker_kernel_describe, kernel).is_fallback);
}

TEST_CASE("an exception from a callback becomes the status of its type") {
  const FillProject project;
  const CRuntime runtime(project);
  const auto miss_with = [&](void (*hook)(void*, const stoker_miss*)) {
    const stoker_kernel* kernel = nullptr;
    REQUIRE_OK(stoker_seal(runtime, STOKER_ON_MISS_ERROR, hook, nullptr));
    return runtime.find_fill(1, &kernel);
  };
  CHECK_FAILS(miss_with([](void*, const stoker_miss*) { throw std::bad_alloc(); }),
              STOKER_OUT_OF_MEMORY, "out of memory");
  CHECK_FAILS(miss_with([](void*, const stoker_miss*) { throw std::logic_error("mine"); }),
              STOKER_OTHER_ERROR, "mine");
  CHECK_FAILS(miss_with([](void*, const stoker_miss*) { throw StoreError("full"); }),
              STOKER_STORE_ERROR, "full");
}

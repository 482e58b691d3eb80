// Plans, what is done with them, and the end of the warm-up.

#include <algorithm>

#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

namespace {

// As a plan file would write it.
std::string spelling_of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::integer:
      return std::to_string(value.integer());
    case Value::Kind::boolean:
      return value.integer() != 0 ? "true" : "false";
    case Value::Kind::real:
      return fmt::format("{}", value.real());
    case Value::Kind::dtype:
      return std::string(name_of(value.dtype()));
    case Value::Kind::text:
      break;
  }
  return std::string(value.text());
}

Plan::Axis& axis_of(Plan::Sweep& sweep, std::string_view name) {
  const auto found = std::ranges::find(sweep.with, name, &Plan::Axis::name);
  if (found != sweep.with.end()) return *found;
  return sweep.with.emplace_back(Plan::Axis{.name = std::string(name)});
}

std::function<void(const PrewarmProgress&)> progress_of(const stoker_warm_options& given) {
  if (given.progress == nullptr) return {};
  return [&given](const PrewarmProgress& now) {
    const auto progress = to_c<stoker_progress>(now);
    given.progress(given.progress_user, &progress);
  };
}

// A failure is never dropped: it is in the report, or else in the status.
void deliver(PrewarmReport done, stoker_report** report) {
  if (report != nullptr) {
    *report = new stoker_report{std::move(done)};
  } else if (!done.failures.empty()) {
    const auto& [kernel, target, message] = done.failures.front();
    throw CompileError(fmt::format("{} of {} kernels failed, first {} for {}: {}",
                                   done.failures.size(), done.distinct, kernel, target, message));
  } else if (!done.missing.empty()) {
    throw MissError(fmt::format("the store lacks {} of {} kernels, first {} for {}",
                                done.missing.size(), done.distinct, done.missing.front().kernel,
                                done.missing.front().target));
  }
}

}  // namespace

stoker_status stoker_plan_create(const char* file, stoker_plan** plan) {
  return guarded([&] {
    stoker_plan*& result = need(plan, "plan");
    result = new stoker_plan{file != nullptr ? read_plan(file) : Plan{}};
  });
}

void stoker_plan_destroy(stoker_plan* plan) { delete plan; }

stoker_status stoker_plan_add_target(stoker_plan* plan, const char* target) {
  return guarded([&] { need(plan, "plan").targets.emplace_back(&need(target, "target")); });
}

stoker_status stoker_plan_set_fact(stoker_plan* plan, const char* name, int64_t value) {
  return guarded([&] { need(plan, "plan").facts[&need(name, "name")] = value; });
}

stoker_status stoker_plan_set_device_model(stoker_plan* plan, const char* model) {
  return guarded([&] { need(plan, "plan").device_model = text_of(model); });
}

stoker_status stoker_plan_add_source(stoker_plan* plan, const stoker_source* source) {
  return guarded([&] { need(plan, "plan").items.emplace_back(source_of(source)); });
}

stoker_status stoker_plan_add_template(stoker_plan* plan, const char* template_name,
                                       const stoker_named_value* values, size_t value_count,
                                       const stoker_range* ranges, size_t range_count) {
  return guarded([&] {
    std::vector<Plan::Item>& items = need(plan, "plan").items;
    Plan::Sweep sweep{.template_name = std::string(template_name_of(template_name).text()),
                      .origin = fmt::format("item {} of the plan", items.size() + 1)};
    for (const stoker_named_value& given : array_of(values, value_count, "values")) {
      const auto [name, value] = named_value_of(given);
      axis_of(sweep, name.text()).values.emplace_back(spelling_of(value));
    }
    for (const auto& [name, from, to, step] : array_of(ranges, range_count, "ranges")) {
      axis_of(sweep, &need(name, "a range's name"))
          .values.emplace_back(Plan::Range{from, to, step != 0 ? step : 1});
    }
    items.emplace_back(std::move(sweep));
  });
}

stoker_status stoker_plan_add_model(stoker_plan* plan, const stoker_model* model) {
  return guarded([&] {
    const stoker_model given = read_sized(&need(model, "model"), "stoker_model");
    Plan::Model item{.config = &need(given.config, "a model's config"),
                     .max_context = given.max_context,
                     .dtype = std::string(text_of(given.dtype)),
                     .templates = texts_of(given.templates, given.template_count, "templates")};
    if (given.tp != 0) item.tp = given.tp;
    if (given.ep != 0) item.ep = given.ep;
    if (given.dp != 0) item.dp = given.dp;
    if (given.max_tokens != 0) item.max_tokens = given.max_tokens;
    need(plan, "plan").items.emplace_back(std::move(item));
  });
}

stoker_status stoker_plan_add_history(stoker_plan* plan, const char* store) {
  return guarded(
      [&] { need(plan, "plan").items.emplace_back(Plan::History{std::string(text_of(store))}); });
}

stoker_status stoker_plan_add_item_target(stoker_plan* plan, const char* target) {
  return guarded([&] {
    if (need(plan, "plan").items.empty())
      throw InputError("the plan has no item yet; add an item before its target");
    plan->items.back().targets.emplace_back(&need(target, "target"));
  });
}

stoker_status stoker_plan_derive(stoker_runtime* runtime, const stoker_plan* plan,
                                 stoker_plan** derived) {
  return guarded([&] {
    stoker_plan*& result = need(derived, "derived");
    result = new stoker_plan{need(runtime, "runtime").derive_plan(need(plan, "plan"))};
  });
}

stoker_status stoker_plan_json(const stoker_plan* plan, char** text) {
  return guarded([&] {
    char*& result = need(text, "text");
    result = new_text(plan_to_json(need(plan, "plan")));
  });
}

stoker_status stoker_prewarm(stoker_runtime* runtime, const stoker_plan* plan,
                             const stoker_warm_options* options, stoker_report** report) {
  return guarded([&] {
    const stoker_warm_options given = read_sized(options, "stoker_warm_options");
    if (given.device_count != 0) throw InputError("stoker_prewarm() takes targets, not devices");
    const PrewarmOptions converted{texts_of(given.targets, given.target_count, "targets"),
                                   progress_of(given), given.check != 0};
    deliver(need(runtime, "runtime").prewarm(need(plan, "plan"), converted), report);
  });
}

stoker_status stoker_preload(stoker_runtime* runtime, const stoker_plan* plan,
                             const stoker_warm_options* options, stoker_report** report) {
  return guarded([&] {
    const stoker_warm_options given = read_sized(options, "stoker_warm_options");
    if (given.target_count != 0) throw InputError("stoker_preload() takes devices, not targets");
    if (given.check != 0)
      throw InputError("stoker_preload() does not take the `check` option; use stoker_prewarm()");
    const auto devices = array_of(given.devices, given.device_count, "devices");
    const PreloadOptions converted{{devices.begin(), devices.end()}, progress_of(given)};
    deliver(need(runtime, "runtime").preload(need(plan, "plan"), converted), report);
  });
}

stoker_status stoker_report_describe(const stoker_report* report, stoker_report_info* info) {
  return guarded([&] {
    const PrewarmReport& self = need(report, "report");
    write_record(info, "stoker_report_info", self,
                 {.failed = self.failures.size(), .spilling = self.spills.size()});
  });
}

stoker_status stoker_report_failure(const stoker_report* report, size_t index,
                                    stoker_failure* failure) {
  return guarded([&] {
    const auto& item = item_at(need(report, "report").failures, index, "failures");
    write_record(failure, "stoker_failure", item);
  });
}

stoker_status stoker_report_missing(const stoker_report* report, size_t index,
                                    stoker_failure* missing) {
  return guarded([&] {
    const Miss& item = item_at(need(report, "report").missing, index, "missing kernels");
    write_record(missing, "stoker_failure", item, {.message = item.reason.c_str()});
  });
}

stoker_status stoker_report_skipped(const stoker_report* report, size_t index,
                                    stoker_failure* skipped) {
  return guarded([&] {
    const auto& item = item_at(need(report, "report").skipped, index, "skipped kernels");
    write_record(skipped, "stoker_failure", item);
  });
}

stoker_status stoker_report_spill(const stoker_report* report, size_t index, stoker_spill* spill) {
  return guarded([&] {
    const auto& item = item_at(need(report, "report").spills, index, "kernels that spill");
    write_record(spill, "stoker_spill", item);
  });
}

void stoker_report_destroy(stoker_report* report) { delete report; }

stoker_status stoker_seal(stoker_runtime* runtime, stoker_on_miss policy,
                          void (*hook)(void* user, const stoker_miss* miss), void* user) {
  const auto tell = [hook, user](const Miss& miss) {
    const std::vector<stoker_pair> values = pairs_into(miss.values);
    const auto told =
        to_c<stoker_miss>(miss, {.values = values.data(), .value_count = values.size()});
    hook(user, &told);
  };
  return guarded([&] {
    need(runtime, "runtime")
        .seal(policy_of(policy).value_or(OnMiss::error),
              hook != nullptr ? tell : std::function<void(const Miss&)>());
  });
}

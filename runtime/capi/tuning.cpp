// Tuning, and the timing that it rests on.

#include <memory>

#include "runtime/capi/conversion.hpp"
#include "runtime/capi/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

struct stoker_tune_report {
  std::vector<TuneCandidate> candidates;
  std::vector<std::vector<stoker_pair>> values;  // They point into the candidates.
};

stoker_status stoker_copy_within(stoker_device* device, void* to, const void* from, size_t bytes) {
  return guarded([&] {
    if (bytes != 0 && (to == nullptr || from == nullptr)) refuse_null(to ? "from" : "to");
    device_of(device).copy(to, from, bytes);
  });
}

stoker_status stoker_device_time(stoker_device* device, stoker_status (*work)(void* user),
                                 void* user, double* seconds) {
  stoker_status failure = STOKER_OK;
  const stoker_status status = guarded([&] {
    if (work == nullptr) refuse_null("work");
    double& result = need(seconds, "seconds");
    try {
      result = device_of(device)
                   .time([&] {
                     failure = work(user);
                     if (failure != STOKER_OK) throw Cancelled();
                   })
                   .seconds;
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the work's own message stays.
    }
  });
  return failure != STOKER_OK ? failure : status;
}

stoker_status stoker_plan_set_device_model(stoker_plan* plan, const char* model) {
  return guarded([&] { need(plan, "plan").device_model = text_of(model); });
}

stoker_status stoker_tune(stoker_runtime* runtime, const char* template_name,
                          const stoker_named_value* values, size_t value_count,
                          const stoker_tune_options* options, stoker_tune_report** report) {
  return guarded([&] {
    const stoker_tune_options given = read_sized(options, "stoker_tune_options");
    TuneOptions converted{.again = given.again != 0};
    if (given.device != nullptr) converted.device = device_of(given.device).info().ordinal;
    if (given.progress != nullptr) {
      converted.progress = [&](const TuneProgress& now) {
        given.progress(given.progress_user, now.fraction);
      };
    }
    const ValueList list(values, value_count, "values");
    TuneReport done =
        need(runtime, "runtime").tune(template_name_of(template_name), list.list(), converted);
    if (!done.stored) throw StoreError("the winner is not kept: the store takes no writes");
    if (report == nullptr) return;

    auto result = std::make_unique<stoker_tune_report>();
    result->candidates = std::move(done.candidates);
    for (const TuneCandidate& candidate : result->candidates) {
      std::vector<stoker_pair>& pairs = result->values.emplace_back();
      for (const auto& [name, value] : candidate.values)
        pairs.push_back({name.c_str(), value.c_str()});
    }
    *report = result.release();
  });
}

stoker_status stoker_tune_report_count(const stoker_tune_report* report, size_t* count) {
  return guarded([&] { need(count, "count") = need(report, "report").candidates.size(); });
}

stoker_status stoker_tune_report_candidate(const stoker_tune_report* report, size_t index,
                                           stoker_tune_candidate* candidate) {
  return guarded([&] {
    const stoker_tune_report& self = need(report, "report");
    if (index >= self.candidates.size()) {
      throw InputError(
          fmt::format("index {} is beyond the {} candidates", index, self.candidates.size()));
    }
    const TuneCandidate& one = self.candidates[index];
    write_sized(candidate, "stoker_tune_candidate",
                {.values = self.values[index].data(),
                 .value_count = self.values[index].size(),
                 .problem = one.problem.c_str(),
                 .seconds = one.seconds,
                 .spread = one.spread,
                 .is_default = one.is_default,
                 .is_resumed = one.is_resumed});
  });
}

void stoker_tune_report_destroy(stoker_tune_report* report) { delete report; }

stoker_status stoker_forget_tunings(stoker_runtime* runtime, const char* template_name) {
  return guarded([&] {
    need(runtime, "runtime").store().forget_tunings(template_name_of(template_name).text());
  });
}

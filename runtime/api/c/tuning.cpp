// Tuning and its reports.

#include <memory>

#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

struct stoker_tune_report {
  std::vector<TuneCandidate> candidates;
  std::vector<std::vector<stoker_pair>> values;  // They point into the candidates.
};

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
    if (!done.stored)
      throw StoreError(
          "the tuning result was not saved, because the store cannot be written; check CACHE_DIR");
    if (report == nullptr) return;

    auto result = std::make_unique<stoker_tune_report>();
    result->candidates = std::move(done.candidates);
    for (const TuneCandidate& candidate : result->candidates)
      result->values.push_back(pairs_into(candidate.values));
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
    const TuneCandidate& one = item_at(self.candidates, index, "candidates");
    write_record(candidate, "stoker_tune_candidate", one,
                 {.values = self.values[index].data(), .value_count = self.values[index].size()});
  });
}

void stoker_tune_report_destroy(stoker_tune_report* report) { delete report; }

stoker_status stoker_forget_tunings(stoker_runtime* runtime, const char* template_name) {
  return guarded([&] {
    need(runtime, "runtime").store().forget_tunings(template_name_of(template_name).text());
  });
}

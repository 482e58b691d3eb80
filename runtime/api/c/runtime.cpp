// The runtime's life, settings and counters.

#include "base/text.hpp"
#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

namespace {

static_assert(static_cast<int>(LogLevel::debug) == STOKER_LOG_DEBUG &&
              static_cast<int>(LogLevel::info) == STOKER_LOG_INFO &&
              static_cast<int>(LogLevel::warning) == STOKER_LOG_WARNING);

// The last pair of a name counts.
TextMap map_of(const stoker_pair* pairs, std::size_t count, std::string_view what) {
  const TextValues values = pairs_of(pairs, count, what);
  return {values.rbegin(), values.rend()};
}

RuntimeOptions options_of(const stoker_runtime_options& given) {
  RuntimeOptions options{
      .prefix = std::string(text_of(given.prefix)),
      .settings = map_of(given.settings, given.setting_count, "settings"),
      .defaults = map_of(given.defaults, given.default_count, "defaults"),
      .include_dirs = texts_of(given.include_dirs, given.include_dir_count, "include_dirs"),
      .signature = std::string(text_of(given.signature)),
      .post_hook = std::string(text_of(given.post_hook)),
  };
  if (given.environment != nullptr || given.environment_count != 0) {
    options.environment = map_of(given.environment, given.environment_count, "environment");
  }
  if (given.log != nullptr) {
    options.log = [log = given.log, user = given.log_user](LogLevel level, std::string_view text) {
      log(user, static_cast<int32_t>(level), std::string(text).c_str());
    };
  }
  return options;
}

template <typename Read>
stoker_status give_text(stoker_runtime* runtime, char** text, const Read& read) {
  return guarded([&] {
    char*& result = need(text, "the address for the text");
    result = new_text(read(need(runtime, "runtime")));
  });
}

}  // namespace

stoker_status stoker_runtime_create(const stoker_runtime_options* options,
                                    stoker_runtime** runtime) {
  return guarded([&] {
    stoker_runtime*& result = need(runtime, "runtime");
    result = new stoker_runtime(options_of(read_sized(options, "stoker_runtime_options")));
  });
}

void stoker_runtime_destroy(stoker_runtime* runtime) { delete runtime; }

stoker_status stoker_refresh(stoker_runtime* runtime) {
  return guarded([&] { need(runtime, "runtime").refresh(); });
}

void stoker_cancel(stoker_runtime* runtime) {
  if (runtime != nullptr) runtime->cancel();
}

stoker_status stoker_setting(stoker_runtime* runtime, const char* name, char** value) {
  return give_text(runtime, value, [&](const Runtime& self) {
    std::vector<std::string> known;
    for (const SettingInfo& setting : self.settings()) {
      if (setting.name == text_of(name)) return setting.value;
      known.push_back(setting.name);
    }
    throw InputError(unknown_name("setting", text_of(name), known));
  });
}

stoker_status stoker_target(stoker_runtime* runtime, char** target) {
  return give_text(runtime, target, [](Runtime& self) { return self.target(); });
}

stoker_status stoker_probe(stoker_runtime* runtime, stoker_fit* fit, char** problems) {
  return guarded([&] {
    const Fit found = need(runtime, "runtime").probe();
    write_record(fit, "stoker_fit", found);
    if (problems != nullptr) *problems = new_text(join(found.problems, "\n"));
  });
}

stoker_status stoker_counters_get(stoker_runtime* runtime, stoker_counters* counters) {
  static_assert(sizeof(stoker_counters) == sizeof(std::size_t) + sizeof(Counters),
                "add the new counter at the end of stoker_counters");
  return guarded(
      [&] { write_record(counters, "stoker_counters", need(runtime, "runtime").counters()); });
}

stoker_status stoker_counters_json(stoker_runtime* runtime, char** text) {
  return give_text(runtime, text, [](const Runtime& self) { return self.counters().to_json(); });
}

stoker_status stoker_counters_prometheus(stoker_runtime* runtime, const char* label, char** text) {
  return give_text(runtime, text, [&](const Runtime& self) {
    return self.counters().to_prometheus(text_of(label));
  });
}

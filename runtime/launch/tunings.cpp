#include "runtime/launch/tunings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "base/fork.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "cache/local/format.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "templates/manifest/winners.hpp"

namespace stoker::core {
namespace {

using templates::Template;
using templates::TuningSpace;

Digest key_of(const std::string& template_name, const std::string& target) {
  return KeyBuilder("tuning/1").add("template", template_name).add("target", target).finish();
}

std::string folded(std::string_view model) { return to_lower(trim(model)); }

template <typename Archive, typename Record>
void transfer_texts(Archive& fields, Record& record) {
  fields("template", record.tuning.template_name);
  fields("model", record.tuning.device_model);
  fields("target", record.tuning.target);
  fields("shape", record.tuning.shape);
  fields("value", record.tuning.values);
  fields("given", record.given);
  fields("fingerprint", record.fingerprint);
}

std::string serialize(const TuningRecord& record) {
  action::FieldWriter fields;
  transfer_texts(fields, record);
  fields("seconds", fmt::format("{}", record.tuning.seconds));
  fields("default-seconds", fmt::format("{}", record.tuning.default_seconds));
  fields("serial", std::to_string(record.serial));
  return fields.text();
}

TuningRecord parse(std::string_view text) {
  action::FieldReader fields(text);
  const auto field = [&](std::string_view label) {
    std::string value;
    fields(label, value);
    return value;
  };
  TuningRecord record;
  transfer_texts(fields, record);
  record.tuning.seconds = read_real(field("seconds")).value_or(0);
  record.tuning.default_seconds = read_real(field("default-seconds")).value_or(0);
  // The upper limit leaves room for later records.
  record.serial =
      std::clamp<std::int64_t>(parse_integer(field("serial")).value_or(0), 0, 1LL << 62);
  record.tuning.created = record.serial / cache::kMicrosecondsPerSecond;
  return record;
}

std::pair<std::string, TextValues> place_of(const Tuning& tuning) {
  return {folded(tuning.device_model), tuning.shape};
}

void fetch_all(cache::Cache& store, const Digest& key) {
  if (!store.has_remote()) return;
  std::set<Digest> known;
  for (const cache::Entry& entry : store.find(key).entries) known.insert(entry.binary);
  const cache::Cache::Taker taker{
      [&](std::size_t, const cache::Entry& entry, std::string_view) {
        return known.insert(entry.binary).second;
      },
      [](std::size_t, const cache::Entry&, std::string_view, std::string_view) {}};
  store.fetch({&key, 1}, taker);
}

// Unlike a kernel's key it leaves out the settings, so that a profiler's WITH_LINEINFO sees the
// kernel that production runs.
std::string fingerprint_of(const TuningSpace& space, const templates::Scope& call,
                           const std::string& target) {
  const templates::Dialect dialect = backends::backend_for(target).dialect(target);
  action::FieldWriter fields;
  for (const templates::Scope& step : space.untuned().steps(call)) {
    const Source source = space.untuned().render(step, dialect);
    fields("text", source.text);
    fields("entry", source.entry);
    fields("flag", source.flags);
    fields("link-flag", source.link_flags);
    fields("define", source.defines);
  }
  fields("launch", space.launch_text(call, dialect.section));
  return digest_of(fields.text()).hex();
}

}  // namespace

std::string Tunings::model_for(std::string_view own) const {
  const std::string& setting = compiler_.settings.device_model;
  return std::string(trim(setting.empty() ? own : setting));
}

Template Tunings::tuned(std::string_view name, const std::string& target, std::string_view model) {
  const ByModel found = by_model(name, target, model);
  if (found.size() == 1) return found.begin()->second;
  if (found.size() > 1) {
    std::vector<std::string> models;
    for (const auto& each : found) models.push_back(each.first);
    compiler_.log.warn_once(
        fmt::format("{} is tuned for several models of {} ({}), so its defaults are used; name one "
                    "with DEVICE_MODEL",
                    name, target, join(models, "; ")));
  }
  return compiler_.find_template(name, target);
}

std::vector<Template> Tunings::variants(std::string_view name, const std::string& target,
                                        std::string_view model) {
  std::vector<Template> all;
  for (const auto& each : by_model(name, target, model)) all.push_back(each.second);
  if (all.empty() || model_for(model).empty())
    all.insert(all.begin(), compiler_.find_template(name, target));
  return all;
}

std::vector<cache::Entry> Tunings::notes(const std::string& template_name,
                                         const std::string& target, std::string_view model) {
  const std::string wanted = folded(model_for(model));
  std::vector<cache::Entry> entries;
  for (TuningRecord& record : records(template_name, target)) {
    if (wanted.empty() || record.forgets() || folded(record.tuning.device_model) == wanted)
      entries.push_back(std::move(record.entry));
  }
  return entries;
}

Tunings::ByModel Tunings::by_model(std::string_view name, const std::string& target,
                                   std::string_view model) {
  const std::uint64_t generation = compiler_.generation();
  const Template untuned = compiler_.find_template(name, target);
  const std::string wanted = folded(model_for(model));
  if (wanted == kNoModel || templates::steered_slots(untuned.definition()) == 0) return {};

  const std::tuple key(std::string(name), target, wanted);
  if (const Lock lock(mutex_); generation_ == generation && loaded_.contains(key))
    return loaded_[key];
  ByModel found = load(untuned, target, wanted);
  const Lock lock(mutex_);
  if (generation < generation_) return found;
  if (std::exchange(generation_, generation) != generation) loaded_.clear();
  return loaded_.try_emplace(key, std::move(found)).first->second;
}

Tunings::ByModel Tunings::load(const Template& untuned, const std::string& target,
                               const std::string& model) {
  std::map<std::string, templates::Winners> winners;
  std::set<std::pair<std::string, TextValues>> served;
  std::set<std::pair<std::string, TextValues>> stale;
  std::set<std::string> other_models;
  std::map<Digest, bool> same_headers;

  const auto try_to_add = [&](const TuningRecord& record) {
    const TuningSpace space(untuned, {}, borrow(record.given));
    const templates::Scope call = space.with(record.tuning.values);
    if (fingerprint_of(space, call, target) != record.fingerprint) return false;
    const auto [known, is_new] = same_headers.try_emplace(record.entry.headers);
    if (is_new) {
      known->second = compiler_.lookup.checker()->same_headers(
          compiler_.request(untuned, call, target).recipe, record.entry.headers);
    }
    if (known->second) winners[folded(record.tuning.device_model)].add(space, record.tuning.values);
    return known->second;
  };
  for (const TuningRecord& record : records(untuned.name(), target)) {
    const auto place = place_of(record.tuning);
    if (record.forgets()) {
      compiler_.store.touch(record.entry);
    } else if (!model.empty() && place.first != model) {
      other_models.insert(record.tuning.device_model);
    } else if (!served.contains(place)) {
      stale.insert(place);
      try {
        if (!try_to_add(record)) continue;
      } catch (const InputError&) {  // The template no longer takes these values.
        continue;
      }
      stale.erase(place);
      served.insert(place);
      compiler_.store.touch(record.entry);
    }
  }

  if (!stale.empty()) {
    compiler_.log.warn_once(
        fmt::format("{} or a header of it has changed since it was tuned for {}, so {} of "
                    "its {} winners are not used; tune it again, or use `stoker tune "
                    "--forget`",
                    untuned.name(), target, stale.size(), stale.size() + served.size()));
  } else if (served.empty() && !other_models.empty()) {
    compiler_.log.warn_once(
        fmt::format("{} is tuned for {}, but not for '{}', so its defaults are used",
                    untuned.name(), join({other_models.begin(), other_models.end()}, "; "), model));
  }
  ByModel found;
  for (auto& [name, own] : winners) {
    if (own.empty()) continue;
    found.emplace(name, untuned.with_winners(std::make_shared<templates::Winners>(std::move(own))));
  }
  return found;
}

std::vector<TuningRecord> Tunings::records(const std::string& template_name,
                                           const std::string& target) {
  cache::Cache& store = compiler_.store;
  const Digest key = key_of(template_name, target);
  fetch_all(store, key);
  std::vector<TuningRecord> found;
  for (cache::Entry& entry : store.find(key).entries) {
    if (const auto text = store.read(entry.binary))
      found.emplace_back(parse(*text)).entry = std::move(entry);
  }
  std::ranges::sort(found, std::greater<>(), [](const TuningRecord& record) {
    return std::pair(record.serial, record.entry.binary);
  });
  const auto last = std::ranges::find_if(found, &TuningRecord::forgets);
  if (last != found.end()) found.erase(last + 1, found.end());
  return found;
}

bool Tunings::put(TuningRecord& record, std::string headers) {
  Tuning& tuning = record.tuning;
  record.serial = cache::now_in_microseconds();
  // Another machine's clock may be ahead.
  if (const auto earlier = records(tuning.template_name, tuning.target); !earlier.empty())
    record.serial = std::max(record.serial, earlier.front().serial + 1);
  tuning.created = record.serial / cache::kMicrosecondsPerSecond;

  const std::string text = serialize(record);
  const cache::Record entry{.key = key_of(tuning.template_name, tuning.target),
                            .toolchain = digest_of(text),
                            .headers = std::move(headers),
                            .binary = text,
                            .name = tuning.template_name,
                            .target = tuning.target,
                            .kind = cache::EntryKind::tuning};
  const bool stored = compiler_.store.put({&entry, 1});
  compiler_.store.publish();
  compiler_.refresh();
  return stored;
}

bool Tunings::keep(Tuning& tuning, const TuningSpace& space) {
  const templates::Scope call = space.with(tuning.values);
  const auto kernel =
      compiler_.lookup.new_checker()->find(compiler_.request(space.untuned(), call, tuning.target));
  auto headers = kernel ? compiler_.store.read(kernel->entry.headers) : std::nullopt;
  if (!headers) return false;

  TuningRecord record{tuning, space.given(), fingerprint_of(space, call, tuning.target)};
  for (const TuningRecord& earlier : records(tuning.template_name, tuning.target)) {
    if (place_of(earlier.tuning) != place_of(tuning)) continue;
    record.serial = earlier.serial;
    if (serialize(record) != serialize(earlier) || earlier.entry.headers != kernel->entry.headers)
      break;
    tuning.created = earlier.tuning.created;
    compiler_.refresh();  // Another process may have stored it.
    return true;
  }
  const bool stored = put(record, std::move(*headers));
  tuning.created = record.tuning.created;
  return stored;
}

std::int64_t Tunings::era(const std::string& template_name, const std::string& target) {
  const std::vector<TuningRecord> found = records(template_name, target);
  return !found.empty() && found.back().forgets() ? found.back().serial : 0;
}

std::vector<Tuning> Tunings::list() {
  std::set<std::pair<std::string, std::string>> subjects;
  for (const cache::Entry& entry : compiler_.store.list(cache::EntryKind::tuning)) {
    if (entry.key == key_of(entry.name, entry.target)) subjects.emplace(entry.name, entry.target);
  }
  std::vector<Tuning> tunings;
  for (const auto& [template_name, target] : subjects) {
    const std::size_t first = tunings.size();
    std::set<std::pair<std::string, TextValues>> seen;
    for (const TuningRecord& record : records(template_name, target)) {
      if (!record.forgets() && seen.insert(place_of(record.tuning)).second)
        tunings.push_back(record.tuning);
    }
    std::reverse(tunings.begin() + first, tunings.end());
  }
  return tunings;
}

std::uint64_t Tunings::forget(std::string_view template_name) {
  std::uint64_t forgotten = 0;
  std::set<std::string> targets;
  // The remote tier may hold winners that this machine has not yet asked for.
  for (const backends::Backend* backend : backends::all_backends()) {
    for (const std::string& target : backend->targets()) {
      fetch_all(compiler_.store, key_of(std::string(template_name), target));
    }
  }
  for (const Tuning& tuning : list()) {
    if (tuning.template_name != template_name) continue;
    ++forgotten;
    targets.insert(tuning.target);
  }
  for (const std::string& target : targets) {
    TuningRecord record{{.template_name = std::string(template_name), .target = target}};
    if (!put(record, {})) {
      throw StoreError(
          fmt::format("cannot forget the winners of {}: the store takes no writes", template_name));
    }
  }
  return forgotten;
}

}  // namespace stoker::core

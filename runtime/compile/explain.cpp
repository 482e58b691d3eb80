#include "runtime/compile/explain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.hpp"

namespace stoker::compile {
namespace {

using Reasons = std::vector<std::string>;

constexpr std::size_t kMostHeaderReasons = 8;
constexpr std::size_t kMostCandidates = 32;

bool lacks(const auto& items, const auto& item) {
  return std::ranges::find(items, item) == items.end();
}

void compare_flags(std::string_view what, const Reasons& old_flags, const Reasons& new_flags,
                   Reasons& reasons) {
  const std::size_t before = reasons.size();
  for (const std::string& flag : new_flags) {
    if (lacks(old_flags, flag)) reasons.push_back(fmt::format("{} {} is new", what, flag));
  }
  for (const std::string& flag : old_flags) {
    if (lacks(new_flags, flag)) reasons.push_back(fmt::format("{} {} is gone", what, flag));
  }
  if (reasons.size() == before && old_flags != new_flags) {
    reasons.push_back(fmt::format("the {}s were '{}', and are now '{}'", what, join(old_flags, " "),
                                  join(new_flags, " ")));
  }
}

void compare_values(std::string_view what, const TextValues& old_values,
                    const TextValues& new_values, Reasons& reasons) {
  std::map<std::string, std::pair<std::optional<std::string>, std::optional<std::string>>> both;
  for (const auto& [name, value] : old_values) both[name].first = value;
  for (const auto& [name, value] : new_values) both[name].second = value;
  for (const auto& [name, values] : both) {
    if (values.first == values.second) continue;
    reasons.push_back(fmt::format("{} {} was {}, and is now {}", what, name,
                                  values.first.value_or("unset"), values.second.value_or("unset")));
  }
}

Reasons compare(const Request& stored, const Request& wanted) {
  const Recipe& was = stored.recipe;
  const Recipe& is = wanted.recipe;
  Reasons reasons;
  if (!stored.template_name.empty() && !wanted.template_name.empty())
    compare_values("param", stored.values, wanted.values, reasons);
  // Other params account for another entry and other macros.
  const bool same_params = reasons.empty();
  if (same_params && was.entry != is.entry)
    reasons.push_back(fmt::format("the entry was {}, and is now {}", was.entry, is.entry));
  if (same_params) compare_values("macro", was.defines, is.defines, reasons);
  if (same_params && was.text != is.text) {
    const auto first_change = std::ranges::mismatch(is.text, was.text).in1;
    reasons.push_back(fmt::format("the source {}has changed, first in line {}",
                                  is.name.empty() ? "" : is.name + " ",
                                  std::count(is.text.begin(), first_change, '\n') + 1));
  }
  if (was.target != is.target) {
    reasons.push_back(fmt::format("the target was {}, and is now {}", was.target, is.target));
    return reasons;  // Another target has other default flags.
  }
  compare_flags("flag", was.flags, is.flags, reasons);
  compare_flags("linker flag", was.link_flags, is.link_flags, reasons);
  compare_values("variable", was.environment, is.environment, reasons);
  if (was.signature != is.signature) {
    reasons.push_back(
        fmt::format("the signature was '{}', and is now '{}'", was.signature, is.signature));
  }
  if (was.post_hook_digest != is.post_hook_digest)
    reasons.emplace_back("the post hook has changed");
  if (reasons.empty()) reasons.emplace_back("the macros are defined in another order");
  return reasons;
}

// A template's name, or a kernel's without its template arguments.
std::string_view family_of(std::string_view name) {
  return name.substr(0, name.find_first_of(" <"));
}

// The family's entries whose names are most like the request's.
std::vector<cache::Entry> candidates_for(const Request& request, cache::Cache& store) {
  const std::string name = request.name();
  const auto words = split(name, ' ');
  const auto distance = [&](const cache::Entry& entry) {
    const auto others = split(entry.name, ' ');
    return std::pair(std::ranges::count_if(words, [&](auto word) { return lacks(others, word); }) +
                         (entry.target == request.recipe.target ? 0 : 1),
                     -entry.created);
  };
  std::vector<cache::Entry> entries;
  try {
    entries = store.list(cache::EntryKind::kernel);
  } catch (const StoreError&) {
    return {};
  }
  std::erase_if(
      entries, [&](const cache::Entry& entry) { return family_of(entry.name) != family_of(name); });
  const std::size_t count = std::min(entries.size(), kMostCandidates);
  std::ranges::partial_sort(entries, entries.begin() + static_cast<std::ptrdiff_t>(count), {},
                            distance);
  entries.resize(count);
  return entries;
}

}  // namespace

Reasons explain_miss(const Request& request, FreshnessChecker& checker, cache::Cache& store) {
  std::optional<Reasons> nearest;
  const auto consider = [&](Reasons reasons) {
    if (!nearest || reasons.size() < nearest->size()) nearest = std::move(reasons);
  };
  const cache::Lookup stored = store.find(request.key);
  for (const cache::Entry& entry : stored.entries) {
    if (!entry.has_binary()) continue;
    Reasons reasons = checker.differences(request, entry, kMostHeaderReasons);
    consider(reasons.empty() ? Reasons{"its stored binary is damaged"} : std::move(reasons));
  }
  if (nearest) return *nearest;
  if (!stored.failure.empty()) return {fmt::format("the store cannot be read: {}", stored.failure)};
  if (!stored.entries.empty())
    return {"its source was imported, and waits for `stoker prewarm --history`"};

  for (const cache::Entry& entry : candidates_for(request, store)) {
    if (const auto details = store.read(entry.metadata))
      consider(compare(Details::parse(*details).request, request));
  }
  return nearest.value_or(
      Reasons{fmt::format("the store has no kernel named {}", family_of(request.name()))});
}

}  // namespace stoker::compile

#include "runtime/compile/headers/header_list.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::compile {
namespace {

using Lookup = HeaderList::Lookup;
using enum HeaderList::Outcome;

constexpr std::string_view kHeading = "stoker-headers 1 ";

std::string_view take_field(std::string_view& line) {
  const std::string_view field = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(field.size() + 1, line.size()));
  return field;
}

std::optional<Lookup> parse_lookup(std::string_view line, std::size_t count_before) {
  const auto index = [&](std::string_view text) -> std::optional<std::size_t> {
    const auto number = parse_integer(text);
    if (number && static_cast<std::size_t>(*number) < count_before) return *number;
    return std::nullopt;
  };
  const std::string_view search = take_field(line);
  const std::string_view includer = take_field(line);
  const std::string_view outcome = take_field(line);
  const std::string_view origin = take_field(line);
  if (search.size() != 1 || !contains("aqn", search) || line.empty()) return std::nullopt;

  Lookup lookup{.search = static_cast<Search>(search[0]),
                .name = std::string(line),
                .includer = index(includer),
                .in_toolchain = origin == "t"};
  if (!lookup.includer && includer != "-") return std::nullopt;
  if (const auto digest = Digest::from_hex(outcome)) {
    lookup.outcome = read;
    lookup.digest = *digest;
  } else if (const auto earlier =
                 outcome.starts_with('=') ? index(outcome.substr(1)) : std::nullopt) {
    lookup.outcome = same_as;
    lookup.earlier = *earlier;
  } else if (outcome == "present" || outcome == "absent") {
    lookup.outcome = outcome == "present" ? present : absent;
  } else {
    return std::nullopt;
  }
  return lookup;
}

std::string outcome_text(const Lookup& lookup) {
  if (lookup.outcome == read) return lookup.digest.hex();
  if (lookup.outcome == same_as) return fmt::format("={}", lookup.earlier);
  return lookup.outcome == present ? "present" : "absent";
}

}  // namespace

std::string HeaderList::serialize() const {
  std::string text = fmt::format("{}{}\n", kHeading, names ? names->hex() : "-");
  for (const Lookup& lookup : lookups) {
    text += fmt::format("{} {} {} {} {}\n", static_cast<char>(lookup.search),
                        lookup.includer ? std::to_string(*lookup.includer) : "-",
                        outcome_text(lookup), lookup.in_toolchain ? 't' : 'u', lookup.name);
  }
  return text;
}

std::optional<HeaderList> HeaderList::parse(std::string_view text) {
  if (!text.starts_with(kHeading) || !text.ends_with('\n')) return std::nullopt;
  const auto lines = split(text.substr(kHeading.size(), text.size() - kHeading.size() - 1), '\n');
  HeaderList list{.names = Digest::from_hex(lines[0])};
  if (!list.names && lines[0] != "-") return std::nullopt;
  list.lookups.reserve(lines.size());
  for (std::size_t i = 1; i < lines.size(); ++i) {
    auto lookup = parse_lookup(lines[i], i - 1);
    if (!lookup) return std::nullopt;
    list.lookups.push_back(std::move(*lookup));
  }
  return list;
}

HeaderCheck check(const HeaderList& list, const SearchPath& path, action::FileView& view,
                  std::size_t limit) {
  HeaderCheck result;
  std::vector<std::optional<Located>> places(list.lookups.size());
  for (std::size_t i = 0; i < places.size() && result.differences.size() < limit; ++i) {
    const Lookup& lookup = list.lookups[i];
    // An includer is missing if it belongs to an absent toolchain, or if it is a difference
    // already.
    const bool is_orphan = lookup.includer && !places[*lookup.includer];
    if (is_orphan && (lookup.in_toolchain || path.has_toolchain())) continue;
    const Located* includer = lookup.includer && !is_orphan ? &*places[*lookup.includer] : nullptr;

    const auto& place = places[i] = path.find(lookup.search, lookup.name, includer, view);
    std::string difference;
    if (!place) {
      const bool is_trusted = lookup.in_toolchain && !path.has_toolchain();
      if (lookup.outcome != absent && !is_trusted) difference = "is not found any more";
    } else if (lookup.outcome == absent) {
      difference = fmt::format("was absent, and is now at {}", place->path);
    } else if (lookup.outcome == read) {
      result.stamps.push_back(*view.stamp(place->path));
      if (view.digest(place->path) != lookup.digest)
        difference = fmt::format("has changed ({})", place->path);
    } else if (lookup.outcome == same_as) {
      const auto& earlier = places[lookup.earlier];
      if (!earlier || !same_header(*place, *earlier, view))
        difference = fmt::format("is now another file ({})", place->path);
    }
    if (difference.empty()) continue;
    difference = fmt::format("header {} {}", lookup.name, difference);
    if (std::ranges::find(result.differences, difference) == result.differences.end())
      result.differences.push_back(difference);
  }
  if (list.names && result.differences.size() < limit && path.names_digest() != list.names) {
    result.differences.emplace_back(
        "headers were added to or removed from the include directories, and the source probes for "
        "a "
        "name that macros build");
  }
  return result;
}

}  // namespace stoker::compile

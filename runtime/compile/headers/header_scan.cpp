#include "runtime/compile/headers/header_scan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include "base/text.hpp"

namespace stoker::compile {
namespace {

using enum HeaderList::Outcome;

std::int64_t read_clock(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * action::kSecond + time.tv_nsec;
}

// Files are stamped from a clock that lags by up to a tick. Once that clock has passed the result,
// earlier writes have stamps up to it and later writes have stamps after it.
std::int64_t mark_time() {
  const std::int64_t now = read_clock(CLOCK_REALTIME);
  for (int tries = 0; tries < 50 && read_clock(CLOCK_REALTIME_COARSE) <= now; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return now;
}

bool changed_since(const action::Stamp& stamp, std::int64_t time) {
  const bool whole_seconds = stamp.changed % action::kSecond == 0;
  return stamp.changed + (whole_seconds ? 2 * action::kSecond : 0) > time;
}

}  // namespace

HeaderScan::HeaderScan(const Recipe& recipe, const CompilerInfo& probe, action::StampCache& stamps)
    : stamps_(stamps),
      view_(stamps),
      path_(recipe, &probe, view_),
      source_(scan_directives(define_lines(recipe) + recipe.text)) {
  for (const std::string& name : probe.implicit_headers)
    source_.headers.push_back({Search::angled, name, false});
  follow(source_, nullptr);
  start_ = mark_time();
}

HeaderScan::File& HeaderScan::scan(const Located& place) {
  const action::Stamp* directory = view_.stamp(place.directory() + "/");
  const auto [item, is_new] =
      files_.try_emplace({view_.stamp(place.path)->identity(),
                          directory ? directory->identity() : action::Stamp::Identity()});
  File& file = item->second;
  if (is_new) {
    file = {place, scan_directives(view_.read(place.path).value_or("")), compiled_};
    if (!compiled_ && !place.in_toolchain) follow(file.directives, &file.place);
  }
  return file;
}

// Only the user's files are read ahead. A toolchain has far more headers than a compile reads, and
// those are not being edited, so their stamps alone can vouch for them.
void HeaderScan::follow(const Directives& directives, const Located* includer) {
  const auto visit = [&](Search search, const std::string& name) {
    const auto place = path_.find(search, name, includer, view_);
    if (place && !place->in_toolchain) scan(*place);
  };
  if (directives.probes_unknown_name && !names_) names_ = path_.names_digest();
  for (const auto& header : directives.headers) visit(header.search, header.name);
  for (const std::string& name : directives.loose_names) visit(Search::quoted, name);
}

// Under `#pragma once` a compiler skips a copy of a header that it has read, and does not report
// it.
bool HeaderScan::counts_as_read(const std::string& path) {
  const action::Stamp& stamp = *view_.stamp(path);
  if (!reported_ || reported_->contains(stamp.identity())) return true;
  const auto [first, last] = reported_by_size_.equal_range(stamp.size);
  return stamp.size > 0 && std::any_of(first, last, [&](const auto& other) {
           return view_.digest(other.second) == view_.digest(path);
         });
}

void HeaderScan::list_lookup(const Directives::Header& header,
                             std::optional<std::size_t> includer) {
  if (header.search == Search::angled) includer.reset();
  if (listed_.contains({header.search, header.name, includer})) return;

  const auto place =
      path_.find(header.search, header.name, includer ? &*places_[*includer] : nullptr, view_);
  const bool was_read = place && counts_as_read(place->path);
  // Then it stands in a branch that was not taken. Without a full report there is no telling.
  if (!was_read && !header.only_probed && reported_) return;
  listed_.emplace(header.search, header.name, includer);

  HeaderList::Lookup lookup{.search = header.search,
                            .name = header.name,
                            .includer = includer,
                            .outcome = place ? present : absent,
                            .in_toolchain = place && place->in_toolchain};
  if (was_read) {
    File& file = scan(*place);
    lookup.outcome = file.read_by ? same_as : read;
    lookup.earlier = file.read_by.value_or(0);
    lookup.digest = view_.digest(file.place.path).value_or(Digest());
    if (!file.read_by) file.read_by = list_.lookups.size();
    listed_files_.insert(view_.stamp(place->path)->identity());
  }
  list_.lookups.push_back(std::move(lookup));
  places_.push_back(place);
}

void HeaderScan::list_directives(const Directives& directives,
                                 std::optional<std::size_t> includer) {
  for (const auto& header : directives.headers) list_lookup(header, includer);
  if (includer && places_[*includer]->in_toolchain) {
    for (const std::string& name : directives.loose_names)
      list_lookup({Search::angled, name, true}, {});
    return;
  }
  user_files_.push_back(includer);
  loose_names_.insert(directives.loose_names.begin(), directives.loose_names.end());
  needs_names_ = needs_names_ || directives.probes_unknown_name;
  has_incbin_ = has_incbin_ || directives.has_incbin;
}

void HeaderScan::list_reachable() {
  do {
    for (; expanded_ < places_.size(); ++expanded_) {
      const auto outcome = list_.lookups[expanded_].outcome;
      if (outcome != read && outcome != same_as) continue;
      const Directives& directives = scan(*places_[expanded_]).directives;
      if (outcome == read) list_directives(directives, expanded_);
      // Where #include_next goes on depends on how the file was reached, not only on the file.
      for (const auto& header : directives.headers) {
        if (header.search == Search::next && !header.name.starts_with('/'))
          list_lookup(header, expanded_);
      }
    }
    // A loose name may be used from any of the user's files. One file stands for its directory.
    std::set<std::string> directories;
    for (const auto& includer : user_files_) {
      if (!directories.insert(includer ? places_[*includer]->directory() : "").second) continue;
      for (const std::string& name : loose_names_)
        list_lookup({Search::quoted, name, true}, includer);
    }
  } while (expanded_ < places_.size());
}

// No directive names this file: a macro built its name, or a flag brought it in.
void HeaderScan::list_unreached(const std::string& path) {
  const auto is_listed = [&] { return listed_files_.contains(view_.stamp(path)->identity()); };
  if (is_listed()) return;
  const auto name_below = [&](const std::string& directory) {
    return path.starts_with(directory + "/") ? path.substr(directory.size() + 1) : std::string();
  };
  for (const auto& directory : path_.directories()) {
    const std::string name = name_below(directory.path);
    if (name.empty()) continue;
    list_lookup({Search::angled, name, true}, {});
    if (!directory.in_toolchain) loose_names_.insert(name);
  }
  for (const auto& includer : user_files_) {
    const std::string name = includer ? name_below(places_[*includer]->directory()) : "";
    if (!name.empty()) loose_names_.insert(name);
  }
  list_reachable();
  if (is_listed()) return;
  list_lookup({Search::angled, path, true}, {});
  list_reachable();
}

std::string HeaderScan::find_problem() {
  if (has_incbin_) return "its source uses .incbin, and no compiler reports the file behind that";
  if (needs_names_ && !list_.names) {
    return "its source probes for a header whose name macros build, and its include directories "
           "are "
           "too large to list";
  }
  action::FileView now(stamps_);
  for (const auto& [identity, file] : files_) {
    if (!file.read_by) continue;
    const action::Stamp& before = *view_.stamp(file.place.path);
    const action::Stamp* after = now.stamp(file.place.path);
    if (after == nullptr || *after != before || (file.is_late && changed_since(before, start_))) {
      return fmt::format("{} changed during the compile", file.place.path);
    }
  }
  for (const auto& lookup : list_.lookups) {
    if (contains(lookup.name, "\n")) return "a header has a line break in its name";
  }
  const HeaderCheck result = check(list_, path_, now);
  return result.differences.empty()
             ? ""
             : fmt::format("during the compile, {}", result.differences.front());
}

HeaderScan::Result HeaderScan::finish(const Translation& translation) {
  compiled_ = true;
  if (translation.files_complete) reported_.emplace();
  for (const std::string& path : translation.files_read) {
    const action::Stamp* stamp = view_.stamp(path);
    if (stamp == nullptr) return {.problem = fmt::format("{} vanished during the compile", path)};
    if (reported_ && !stamp->is_directory) reported_->insert(stamp->identity());
    reported_by_size_.emplace(stamp->size, path);
  }

  list_directives(source_, {});
  list_reachable();
  for (const std::string& path : translation.files_read) list_unreached(path);
  if (needs_names_) list_.names = names_ ? names_ : path_.names_digest();

  std::string problem = find_problem();
  return {std::move(list_), std::move(problem)};
}

}  // namespace stoker::compile

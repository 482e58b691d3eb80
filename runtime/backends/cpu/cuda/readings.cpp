#include "runtime/backends/cpu/cuda/readings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/embedded.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/backends/cpu/cuda/rewrite.hpp"

namespace stoker::backends::cpu {
namespace {

// The model is closest to sm_90, so that is tried first. The older GPUs' readings are only compared
// with the others and never run, since their own branches often just return.
constexpr std::array kRunnableArchs = {900, 1000, 1200};
constexpr std::array kOlderArchs = {800, 890};
constexpr std::string_view kFatal = "fatal error: ";

// A line of the source that the preprocessor kept.
struct KeptLine {
  using Place = std::pair<std::string_view, int>;  // File and number.

  Place place;
  std::string_view text;
};

struct Listing {
  std::vector<KeptLine> lines;
  std::set<KeptLine::Place> places;
  std::set<std::string_view> files;
};

// Stoker's own headers are left out.
Listing listing_of(std::string_view preprocessed) {
  Listing listing;
  KeptLine::Place place;
  for (const std::string_view line : split(preprocessed, '\n')) {
    const std::size_t open = line.find('"');
    if (line.starts_with("# ") && open != std::string_view::npos) {
      const std::size_t close = line.rfind('"');
      std::from_chars(line.data() + 2, line.data() + open, place.second);
      place.first = line.substr(open + 1, close - open - 1);
      const bool enters_file = line.substr(close).starts_with("\" 1");
      if (enters_file && !place.first.starts_with(kEmbeddedRoot) && !place.first.starts_with('<'))
        listing.files.insert(place.first);
      continue;
    }
    const bool has_code =
        line.find_first_not_of(" \t\r;") != std::string_view::npos && !trim(line).starts_with('#');
    if (has_code && !place.first.starts_with(kEmbeddedRoot)) {
      listing.lines.push_back({place, line});
      listing.places.insert(place);
    }
    ++place.second;
  }
  return listing;
}

bool may_test_the_arch(std::string_view preprocessed, const Preprocessor& preprocessor) {
  const auto names_it = [](std::string_view text) { return contains(text, "__CUDA_ARCH"); };
  if (std::ranges::any_of(preprocessor.flags, names_it)) return true;
  return std::ranges::any_of(listing_of(preprocessed).files, [&](std::string_view file) {
    std::error_code ignored;
    const fs::path path = preprocessor.directory / file;
    return !fs::is_regular_file(path, ignored) || names_it(read_file(path));
  });
}

// The lines that only one of two readings has, between two lines that both have.
struct Gap {
  std::span<const KeptLine> lines;
  const KeptLine* next;
};
using Gaps = std::map<std::pair<KeptLine::Place, KeptLine::Place>, Gap>;

Gaps gaps_of(const Listing& own, const Listing& other) {
  Gaps gaps;
  const KeptLine* previous = nullptr;
  for (const KeptLine& line : own.lines) {
    if (!other.places.contains(line.place)) continue;
    if (previous != nullptr) gaps[{previous->place, line.place}] = {{previous + 1, &line}, &line};
    previous = &line;
  }
  return gaps;
}

// Whether `own` has fewer branches than `theirs`, or only returns where `theirs` does work.
bool drops_code(const Gap& own, const Gap& theirs) {
  if (own.lines.size() == 1 && trim(own.lines.front().text) == "return;") return true;
  std::map<KeptLine::Place, int> merged;
  for (const KeptLine& line : own.lines) merged[line.place] = -1;
  for (const KeptLine& line : theirs.lines) merged[line.place] = 1;
  int excess = 0;
  int side = 0;
  for (const auto& [place, whose] : merged) {
    if (std::exchange(side, whose) != whose) excess += whose;
  }
  return excess > 0;
}

// Starts each function that drops code with a call that is a compile error, if it is emitted.
std::string with_refusals(const std::string& text, const std::vector<Listing>& devices) {
  const Listing own = listing_of(text);
  const std::vector<std::string_view> bodies = function_bodies(text);
  std::set<std::size_t, std::greater<>> starts;
  for (const Listing& device : devices) {
    const Gaps theirs = gaps_of(device, own);
    for (const auto& [between, gap] : gaps_of(own, device)) {
      const auto other = theirs.find(between);
      if (other == theirs.end() || !drops_code(gap, other->second)) continue;
      const char* const at = gap.next->text.data();
      for (const std::string_view body : bodies) {
        if (body.data() < at && at < body.data() + body.size())
          starts.insert(body.data() + 1 - text.data());
      }
    }
  }
  std::string marked = text;
  for (const std::size_t start : starts)
    marked.insert(start,
                  " if (!__builtin_is_constant_evaluated()) ::stoker_host::code_left_out(); ");
  return marked;
}

// Such a header is missing on purpose, so adding the toolkit's include directory would not help.
std::string advice_on_missing_header(std::string_view log) {
  std::string_view name = log.substr(log.find(kFatal) + kFatal.size());
  if (name.starts_with('\'')) name.remove_prefix(1);  // clang quotes it.
  for (const char* library : {"cub/", "thrust/", "cuda/", "mma.h"}) {
    if (name.starts_with(library)) {
      return "\nThe target host has no CUB, Thrust, libcu++ or wmma. This source can be compiled "
             "for a GPU target, such as sm_90a, but cannot run on the CPU.";
    }
  }
  return "";
}

}  // namespace

std::vector<Reading> cuda_readings(const Preprocessor& preprocessor) {
  Reading host = preprocessor.run({});
  // model/language.h declares that name if the user has chosen an arch.
  if (host.succeeded &&
      (contains(host.text, "kChosenArch") || !may_test_the_arch(host.text, preprocessor))) {
    return {std::move(host)};
  }

  std::vector<Reading> readings;
  std::vector<Reading> older;
  const auto read_as = [&](int arch, std::vector<Reading>& into) {
    Reading reading = preprocessor.run({fmt::format("-DSTOKER_HOST_ARCH={}", arch)});
    // An #error only rules that GPU out. A missing header hides its code, so nothing can be
    // compared.
    if (!reading.succeeded && contains(reading.log, kFatal))
      throw CompileError(reading.log + advice_on_missing_header(reading.log));
    reading.choice = fmt::format(
        "tests __CUDA_ARCH__, which is {} for it on the CPU; define STOKER_HOST_ARCH to choose",
        arch);
    if (reading.succeeded) into.push_back(std::move(reading));
  };
  for (const int arch : kRunnableArchs) read_as(arch, readings);
  for (const int arch : kOlderArchs) read_as(arch, older);

  std::vector<Listing> devices;
  for (const auto* group : {&readings, &older}) {
    for (const Reading& reading : *group) devices.push_back(listing_of(reading.text));
  }
  std::vector<Reading> marked;
  marked.reserve(readings.size() + 1);
  for (const Reading& reading : readings)
    marked.push_back({true, with_refusals(reading.text, devices), reading.log, reading.choice});
  if (host.succeeded) host.text = with_refusals(host.text, devices);
  marked.push_back(std::move(host));
  return marked;
}

}  // namespace stoker::backends::cpu

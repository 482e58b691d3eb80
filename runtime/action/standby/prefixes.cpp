#include "runtime/action/standby/prefixes.hpp"

#include <optional>

#include "base/text.hpp"

namespace stoker::action::standby {
namespace {

// Less than this is parsed faster than a standby forks.
constexpr std::size_t kShortestPrefix = 256 << 10;
constexpr std::size_t kShortestStep = 16 << 10;
constexpr int kDeepestEnd = 2;

// `# 12 "file" 2`. A flag of 1 enters the file, and one of 2 returns to it.
struct LineMarker {
  std::size_t start;
  std::size_t name_start;
  std::size_t end;  // After its line feed.
  std::string_view name;
  char flag;
};

// The first at or after `from`, which is the start of a line.
std::optional<LineMarker> next_marker(std::string_view text, std::size_t from) {
  constexpr std::size_t kNone = std::string_view::npos;
  for (std::size_t at = from; (at = text.find('#', at)) != kNone; ++at) {
    if (at != 0 && text[at - 1] != '\n') continue;
    const std::size_t end = text.find('\n', at);
    if (end == kNone) break;
    const std::string_view line = text.substr(at, end - at);
    const std::size_t open = line.find('"');
    const std::size_t close = line.rfind('"');
    if (open == close || !line.starts_with("# ") || !is_digit(line[2])) continue;
    return LineMarker{at, at + open + 1, end + 1, line.substr(open + 1, close - open - 1),
                      close + 2 < line.size() ? line[close + 2] : ' '};
  }
  return std::nullopt;
}

}  // namespace

std::vector<Prefix> prefixes_of(std::string_view preprocessed, std::string_view source) {
  std::vector<Prefix> prefixes;
  Digest digest;
  std::size_t hashed = 0;
  const auto hash_up_to = [&](std::size_t end, std::string_view reason) {
    const Digest part = digest_of(preprocessed.substr(hashed, end - hashed));
    digest = KeyBuilder("prefix/1").add("before", digest).add(reason, part).finish();
    hashed = end;
  };
  int depth = 0;
  bool is_in_source = true;
  std::size_t from = 0;
  while (const auto marker = next_marker(preprocessed, from)) {
    if (is_in_source && !trim(preprocessed.substr(from, marker->start - from)).empty()) break;
    depth += marker->flag == '1' ? 1 : marker->flag == '2' ? -1 : 0;
    const std::size_t least =
        prefixes.empty() ? kShortestPrefix : prefixes.back().size + kShortestStep;
    if (marker->flag == '2' && depth <= kDeepestEnd && marker->start >= least) {
      hash_up_to(marker->start, "to an end");
      prefixes.push_back({marker->start, digest});
    }
    is_in_source = marker->name == source;
    if (is_in_source) {
      hash_up_to(marker->name_start, "to the name");
      hashed += source.size();
    }
    from = marker->end;
  }
  return prefixes;
}

std::string with_source_renamed(std::string_view preprocessed, std::string_view source,
                                std::string_view name) {
  std::string text;
  std::size_t copied = 0;
  std::size_t from = 0;
  while (const auto marker = next_marker(preprocessed, from)) {
    from = marker->end;
    if (marker->name != source) continue;
    text.append(preprocessed.substr(copied, marker->name_start - copied)).append(name);
    copied = marker->name_start + source.size();
  }
  return text.append(preprocessed.substr(copied));
}

}  // namespace stoker::action::standby

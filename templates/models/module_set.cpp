#include "templates/models/module_set.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::templates {
namespace {

constexpr std::size_t kLongestExpression = 4096;  // The library's parser recurses.

}  // namespace

void ModuleSet::add(const std::string& pattern, const Json& place) {
  // compressed-tensors marks a regular expression. transformers takes any entry for one.
  const bool is_marked = pattern.starts_with("re:");
  if (is_marked || pattern.starts_with(".*") ||
      pattern.find_first_of("\\([|^$+") != std::string::npos) {
    if (pattern.size() > kLongestExpression)
      place.fail(fmt::format("a regular expression has at most {} bytes", kLongestExpression));
    try {
      expressions_.emplace_back(
          is_marked ? pattern.substr(3) : fmt::format(R"((?:{})(?:\b|$))", pattern),
          std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial);
    } catch (const std::regex_error& error) {
      place.fail(
          fmt::format("cannot read '{}' as a regular expression: {}", pattern, error.what()));
    }
  } else if (contains(pattern, "*")) {
    globs_.push_back(pattern);
    if (!pattern.ends_with('*')) globs_.push_back(pattern + ".*");
  } else {
    parts_.insert(pattern.ends_with('.') ? pattern.substr(0, pattern.size() - 1) : pattern);
  }
}

bool ModuleSet::has(const std::string& module) const {
  const std::vector<std::string_view> words = split(module, '.');
  for (auto first = words.begin(); first != words.end(); ++first) {
    for (auto last = first; last != words.end(); ++last) {
      if (parts_.contains(std::string_view(first->begin(), last->end()))) return true;
    }
  }
  const auto fits_glob = [&](const std::string& glob) {
    return ::fnmatch(glob.c_str(), module.c_str(), 0) == 0;
  };
  const auto fits_expression = [&](const std::regex& expression) {
    return std::regex_search(module, expression, std::regex_constants::match_continuous);
  };
  return std::ranges::any_of(globs_, fits_glob) ||
         std::ranges::any_of(expressions_, fits_expression);
}

}  // namespace stoker::templates

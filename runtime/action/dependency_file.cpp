#include "runtime/action/dependency_file.hpp"

#include "base/text.hpp"

namespace stoker::action {

std::vector<std::string> prerequisites(std::string_view rule) {
  std::vector<std::string> words(1);
  const std::size_t colon = rule.find(':');
  for (std::size_t i = colon + 1;
       colon != std::string_view::npos && i < rule.size() && rule[i] != '\n'; ++i) {
    const char next = i + 1 < rule.size() ? rule[i + 1] : '\0';
    if ((rule[i] == '\\' && (next == ' ' || next == '#')) || (rule[i] == '$' && next == '$')) {
      words.back() += rule[++i];
    } else if (rule[i] == '\\' && next == '\n') {
      ++i;
      words.emplace_back();
    } else if (is_space(rule[i])) {
      words.emplace_back();
    } else {
      words.back() += rule[i];
    }
  }
  std::erase(words, "");
  return words;
}

}  // namespace stoker::action

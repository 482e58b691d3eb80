#include "runtime/backends/cpu/ascend/c_api/ub_rewrite.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "runtime/backends/cpu/cuda/rewrite.hpp"

namespace stoker::ascend {
namespace {

constexpr std::string_view kCApiMark = "struct UbAddress {";

class UbRewriter {
 public:
  explicit UbRewriter(std::string_view text)
      : text_(text),
        tokens_(backends::cpu::tokenize(text)),
        bodies_(backends::cpu::function_bodies(text)) {}

  std::string run() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (tokens_[i] == "template") i = drop_repeated_specialization(i);
      if (tokens_[i] == "{") scopes_.push_back(i);
      if (tokens_[i] == "}" && scopes_.size() > 1) scopes_.pop_back();
      if (tokens_[i] == "__simd_vf__") mark_vector_function(i);
      if (tokens_[i] != "__ubuf__") continue;
      std::size_t before = i - 1;
      while (is_identifier(at(before)) || at(before) == ":") --before;
      if (at(before) == "(") {
        rewrite_cast(before);
      } else if (at(before) == "<") {
        rewrite_named_cast(before);
      } else if (is_in_function(i)) {
        rewrite_array(before + 1, i);
      }
    }
    std::string result;
    std::size_t copied = 0;
    for (const auto& [i, replacement] : edits_) {
      const std::size_t start = tokens_[i].begin() - text_.begin();
      result.append(text_, copied, start - copied).append(replacement);
      copied = start + tokens_[i].size();
    }
    return result.append(text_, copied);
  }

 private:
  // Empty outside the text.
  std::string_view at(std::size_t i) const { return i < tokens_.size() ? tokens_[i] : ""; }

  // The first token from `i` on that is one of `marks`, and is not within brackets that open there.
  std::size_t find(std::size_t i, std::string_view marks, std::string_view opening = "([",
                   std::string_view closing = ")]") const {
    for (int depth = 0; i < tokens_.size(); ++i) {
      if (tokens_[i].size() != 1) continue;
      if (depth == 0 && contains(marks, tokens_[i])) break;
      depth += static_cast<int>(contains(opening, tokens_[i])) -
               static_cast<int>(contains(closing, tokens_[i]));
    }
    return i;
  }

  bool ends_pointer_type(std::size_t close) const {
    return at(close - (at(close - 1) == "const" ? 2 : 1)) == "*";
  }

  bool is_in_function(std::size_t i) const {
    return std::ranges::any_of(bodies_, [&](std::string_view body) {
      return body.data() < tokens_[i].data() && tokens_[i].data() < body.data() + body.size();
    });
  }

  // Returns the last token that was dropped, or `keyword`.
  std::size_t drop_repeated_specialization(std::size_t keyword) {
    if (at(keyword + 1) != "<") return keyword;
    const std::size_t kind = find(keyword + 2, ">", "(<", ")>") + 1;
    if ((at(kind) != "struct" && at(kind) != "class") || at(kind + 2) != "<") return keyword;
    const std::size_t end = find(kind, ";", "{", "}");
    if (end == tokens_.size()) return keyword;
    std::string text;
    for (std::size_t i = keyword; i < end; ++i) {
      if (tokens_[i] != "__ubuf__") text.append(tokens_[i]).push_back(' ');
    }
    if (specializations_.emplace(scopes_.back(), std::move(text)).second) return keyword;
    for (std::size_t i = keyword; i <= end; ++i) edits_[i] = "";
    return end;
  }

  void mark_vector_function(std::size_t keyword) {
    edits_[keyword] = "";
    if (const std::size_t body = find(keyword, "{;"); at(body) == "{") {
      edits_[body] =
          "{ const ::stoker::ascend::VectorFunction stoker_function; "
          "if (!stoker_function.runs) return;";
    }
  }

  // The parentheses may also be those of sizeof, or hold a parameter without a name.
  void rewrite_cast(std::size_t open) {
    const std::size_t close = find(open + 1, ")");
    const std::string_view next = at(close + 1);
    if (!ends_pointer_type(close) || next.empty()) return;
    if (is_identifier(at(open - 1)) && at(open - 1) != "return") return;
    if (next == "const" || next == "noexcept") return;
    if (is_identifier_char(next[0]) || contains("(&*+:", next)) {
      edits_[close] = ")(::stoker::ascend::UbAddress)";
    }
  }

  void rewrite_named_cast(std::size_t open) {
    if (at(open - 1) == "reinterpret_cast" && ends_pointer_type(find(open + 1, ">", "(<", ")>"))) {
      edits_[open - 1] = "::stoker::ascend::ub_cast";
    }
  }

  void rewrite_array(std::size_t first, std::size_t keyword) {
    const std::size_t name = find(keyword, "[*&=;", "(<", ")>") - 1;
    const std::size_t end = find(name, "=,;");
    if (at(name + 1) != "[" || at(end) != ";") return;
    for (std::size_t i = first; i < name; ++i) {
      if (at(i) == "extern" || at(i) == "static") edits_[i] = "";
    }
    edits_[name] = fmt::format("(&{})", at(name));
    edits_[end] = fmt::format(" = ::stoker::ascend::ub_array<decltype({})>({});", at(name), name);
  }

  std::string_view text_;
  std::vector<std::string_view> tokens_;
  std::vector<std::string_view> bodies_;
  std::vector<std::size_t> scopes_ = {0};                          // The braces that are open.
  std::set<std::pair<std::size_t, std::string>> specializations_;  // Each with its scope.
  std::map<std::size_t, std::string> edits_;  // What stands in place of a token.
};

}  // namespace

bool uses_c_api(std::string_view preprocessed) { return contains(preprocessed, kCApiMark); }

std::string rewrite_ub_pointers(std::string_view preprocessed) {
  return UbRewriter(preprocessed).run();
}

}  // namespace stoker::ascend

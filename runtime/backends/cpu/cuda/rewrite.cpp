#include "runtime/backends/cpu/cuda/rewrite.hpp"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace stoker::backends::cpu {
namespace {

using Token = std::string_view;

// A language's prelude asks for these calls by defining the functions.
constexpr Token kLoopHook = "stoker_loop_again";  // In loops that may be spinning.
constexpr Token kTurnHook = "stoker_loop_turn";   // In all other loops.

bool is_one_of(Token token, std::initializer_list<Token> words) {
  return std::find(words.begin(), words.end(), token) != words.end();
}

// The position after the first `closer` at or after `from`, or the end of the text.
std::size_t past(std::string_view text, std::string_view closer, std::size_t from) {
  const std::size_t found = text.find(closer, from);
  return found == std::string_view::npos ? text.size() : found + closer.size();
}

std::size_t token_end(std::string_view text, std::size_t start) {
  const char first = text[start];
  std::size_t at = start + 1;
  if (first == '"' || first == '\'') {
    while (at < text.size() && text[at] != first && text[at] != '\n')
      at += text[at] == '\\' ? 2 : 1;
    return std::min(at + 1, text.size());
  }
  if (!is_identifier_char(first)) return at;
  while (at < text.size() &&
         (is_identifier_char(text[at]) || (is_digit(first) && text[at] == '\''))) {
    ++at;
  }
  if (text.substr(at, 1) == "\"" &&
      is_one_of(text.substr(start, at - start), {"R", "LR", "uR", "UR", "u8R"})) {
    const std::size_t open = past(text, "(", at);
    return past(text, ")" + std::string(text.substr(at + 1, open - at - 2)) + "\"", open);
  }
  return at;
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  for (std::size_t at = 0; at < text.size();) {
    if (is_space(text[at])) {
      ++at;
    } else if (text[at] == '#') {
      at = past(text, "\n", at);
    } else {
      tokens.push_back(text.substr(at, token_end(text, at) - at));
      at += tokens.back().size();
    }
  }
  return tokens;
}

namespace {

class Rewriter {
 public:
  explicit Rewriter(std::string_view text) : text_(text), tokens_(tokenize(text)) {}

  std::string run() {
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      const Token token = tokens_[i];
      if (token == "__global__") {
        rewrite_kernel(i);
      } else if (token == "__stoker_traits__") {
        erase(i, closer_of(i + 1));
      } else if (token == "__shared__") {
        rewrite_shared(i);
      } else if (token == "__ubuf__") {
        at(i - 1) == "extern" ? rewrite_shared(i) : erase(i, i);
      } else if (token == "__noinline__" && !is_one_of(at(i - 1), {"(", ",", "[", ":"})) {
        edits_[i] = "__attribute__((noinline))";
      } else if (is_one_of(token, {"asm", "__asm", "__asm__"})) {
        rewrite_assembly(i);
      } else if (spells(i, "<<<") && at(i - 1) != "operator") {
        rewrite_launch(i);
      } else if (token == kLoopHook) {
        has_loop_hook_ = true;
      } else if (token == kTurnHook) {
        has_turn_hook_ = true;
      } else if (token == "while" && has_loop_hook_) {
        rewrite_while(i);
      } else if (token == "for" && has_turn_hook_) {
        rewrite_for(i);
      }
    }
    return edited_text();
  }

  std::vector<std::string_view> function_bodies() const {
    std::vector<std::string_view> bodies;
    bool has_parameters = false;
    bool initializes = false;  // A constructor's list of members, or a variable, may have braces.
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      if (tokens_[i] == "(") {
        has_parameters = has_parameters || !opens_attribute(i);
        i = closer_of(i);
        initializes = initializes || (at(i + 1) == ":" && at(i + 2) != ":");
      } else if (tokens_[i] == "{" && has_parameters) {
        const std::size_t open = std::exchange(i, closer_of(i));
        if (initializes && !is_one_of(at(open - 1), {")", "}"})) continue;
        bodies.push_back(text_.substr(offset_of(open), offset_of(i) + 1 - offset_of(open)));
        has_parameters = initializes = false;
      } else if (is_one_of(tokens_[i], {";", "{", "}", "struct", "namespace"})) {
        has_parameters = initializes = false;
      }
    }
    return bodies;
  }

 private:
  // Empty outside the text.
  Token at(std::size_t i) const { return i < tokens_.size() ? tokens_[i] : Token(); }
  std::size_t offset_of(std::size_t i) const { return tokens_[i].data() - text_.data(); }
  bool spells(std::size_t i, std::string_view marks) const {
    return text_.substr(offset_of(i)).starts_with(marks);
  }

  // The bracket that closes the one at `open`, which is `open` itself if that is no bracket.
  std::size_t closer_of(std::size_t open) const {
    int depth = 0;
    for (std::size_t i = open; i < tokens_.size(); ++i) {
      if (is_one_of(tokens_[i], {"(", "[", "{"})) ++depth;
      if (is_one_of(tokens_[i], {")", "]", "}"})) --depth;
      if (depth <= 0) return i;
    }
    return tokens_.size() - 1;
  }

  // The first token of the declaration that holds token `i`.
  std::size_t declaration_start(std::size_t i) const {
    for (int depth = 0; i > 0; --i) {
      if (depth == 0 && is_one_of(tokens_[i - 1], {";", "{", "}"})) break;
      if (tokens_[i - 1] == ")") ++depth;
      if (tokens_[i - 1] == "(") --depth;
    }
    return i;
  }

  // Tokens `first` to `last` on one line.
  std::string copy(std::size_t first, std::size_t last) const {
    std::string text;
    for (std::size_t i = first; i <= last; ++i) {
      if (i > first && tokens_[i - 1].end() != tokens_[i].begin()) text += ' ';
      text += tokens_[i];
    }
    return text;
  }

  void erase(std::size_t first, std::size_t last) {
    for (std::size_t i = first; i <= last; ++i) edits_[i] = std::string(tokens_[i].size(), ' ');
  }

  bool opens_attribute(std::size_t i) const {
    return is_one_of(at(i - 1), {"__attribute__", "__stoker_traits__", "alignas", "decltype"});
  }

  void rewrite_kernel(std::size_t keyword) {
    std::string parameters;
    std::string traits = "::stoker_host::kDefaultTraits";
    bool past_parameters = false;
    std::size_t i = declaration_start(keyword);
    for (; i < tokens_.size() && !(i > keyword && is_one_of(tokens_[i], {"{", ";"}));
         i = closer_of(i) + 1) {
      if (!parameters.empty() && (spells(i, "->") || is_one_of(at(i), {"requires", "noexcept"}))) {
        past_parameters = true;
      }
      if (tokens_[i] != "(") continue;
      if (at(i - 1) == "__stoker_traits__") traits += " | " + copy(i, closer_of(i));
      if (i > keyword && !past_parameters && !opens_attribute(i))
        parameters = copy(i, closer_of(i));
    }
    erase(keyword, keyword);
    if (at(i) != "{") return;
    // The driver calls a kernel by its address, so it must be there although nothing refers to it.
    edits_[keyword] = "__attribute__((used))";
    edits_[i] = "{ struct StokerSignature { static void of" + parameters +
                "; }; __attribute__((used)) static constexpr auto stoker_kernel = "
                "::stoker_host::Kernel<decltype(StokerSignature::of)>::describe(" +
                traits + ");";
  }

  void rewrite_shared(std::size_t keyword) {
    // On a device the first array is aligned for any access, and kernels count on it.
    edits_[keyword] = "thread_local __attribute__((aligned(128)))";
    const std::size_t start = declaration_start(keyword);
    std::size_t external = 0;
    std::vector<std::size_t> names;
    std::size_t i = start;
    for (; i < tokens_.size() && tokens_[i] != ";"; i = closer_of(i) + 1) {
      if (tokens_[i] == "extern") external = i;
      if (tokens_[i] == "alignas" &&
          i > start) {  // It may follow __shared__, but not thread_local.
        prefixes_[start] += copy(i, closer_of(i + 1));
        erase(i, closer_of(i + 1));
      }
      if (is_identifier(tokens_[i]) && at(i + 1) == "[" && at(i + 2) == "]") names.push_back(i);
    }
    if (at(external) != "extern" || external < start || names.empty()) return;
    edits_[external] = "static";
    for (const std::size_t name : names) {
      const std::string word(tokens_[name]);
      edits_[name] = "(&" + word + ")";
      std::size_t end = name;
      while (end < i && tokens_[end] != ",") end = closer_of(end) + 1;
      edits_[end] =
          " = ::stoker_host::dynamic_shared<decltype(" + word + ")>()" + std::string(at(end));
    }
  }

  // An instruction of PTX ends in a semicolon. A symbol's name or a compiler barrier has none.
  void rewrite_assembly(std::size_t keyword) {
    std::size_t open = keyword + 1;
    while (is_identifier(at(open))) ++open;
    if (at(open) != "(") return;
    const std::size_t close = closer_of(open);
    for (std::size_t i = open; i < close; ++i) {
      if (!tokens_[i].ends_with('"') || !contains(tokens_[i], ";")) continue;
      erase(keyword, close);
      edits_[keyword] = "::stoker_host::inline_assembly()";
      return;
    }
  }

  void rewrite_launch(std::size_t open) {
    std::size_t close = open;
    while (close < tokens_.size() && !(spells(close, ">>>") && at(close + 3) == "(")) {
      if (tokens_[close] == ";") return;
      close = closer_of(close) + 1;
    }
    if (close >= tokens_.size()) return;
    erase(open, close + 2);
    edits_[closer_of(close + 3)] =
        "), ::stoker_host::fail(\"a launch from within a kernel is not modelled\", "
        "__builtin_FILE(), __builtin_LINE())";
  }

  // A `do` loop may be spinning, and so may a `while` loop with an empty body.
  void rewrite_while(std::size_t keyword) {
    const std::size_t close = closer_of(keyword + 1);
    for (std::size_t i = keyword + 2; i < close; i = closer_of(i) + 1) {
      const bool may_declare = at(i) == "=" && is_identifier(at(i - 1)) && at(i + 1) != "=";
      if (may_declare) return;
    }
    if (at(close + 1) == ";" || (at(close + 1) == "{" && at(close + 2) == "}")) {
      prefixes_[keyword + 1] += "(";
      prefixes_[close + 1] += " && " + std::string(kLoopHook) + "())";
    } else if (has_turn_hook_) {
      prefixes_[keyword + 2] += std::string(kTurnHook) + "(), ";
    }
  }

  // The hook goes before the loop's step. A loop over a range has none, and always ends.
  void rewrite_for(std::size_t keyword) {
    const std::size_t close = closer_of(keyword + 1);
    int semicolons = 0;
    for (std::size_t i = keyword + 2; i < close; i = closer_of(i) + 1) {
      if (at(i) != ";" || ++semicolons < 2) continue;
      prefixes_[i + 1] += std::string(kTurnHook) + (i + 1 < close ? "(), " : "()");
    }
  }

  std::string edited_text() {
    for (const auto& [i, prefix] : prefixes_) {
      edits_.try_emplace(i, at(i)).first->second.insert(0, prefix);
    }
    std::string result;
    std::size_t copied = 0;
    for (const auto& [i, replacement] : edits_) {
      if (i >= tokens_.size()) break;
      result.append(text_, copied, offset_of(i) - copied);
      result += replacement;
      result.append(std::ranges::count(tokens_[i], '\n'), '\n');
      copied = offset_of(i) + tokens_[i].size();
    }
    return result.append(text_, copied);
  }

  std::string_view text_;
  std::vector<Token> tokens_;
  std::map<std::size_t, std::string> edits_;     // Text that replaces a token.
  std::map<std::size_t, std::string> prefixes_;  // Text that goes before a token.
  bool has_loop_hook_ = false;
  bool has_turn_hook_ = false;
};

}  // namespace

std::string rewrite(std::string_view preprocessed) { return Rewriter(preprocessed).run(); }

std::vector<std::string_view> function_bodies(std::string_view preprocessed) {
  return Rewriter(preprocessed).function_bodies();
}

}  // namespace stoker::backends::cpu

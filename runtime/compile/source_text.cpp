#include "runtime/compile/source_text.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace stoker::compile {
namespace {

std::string join_continued_lines(std::string_view source) {
  std::string text;
  text.reserve(source.size());
  for (std::size_t at = 0; (at = source.find('\\')) != npos;) {
    const std::size_t next = source.find_first_not_of(" \t\r", at + 1);
    const bool continues = next != npos && source[next] == '\n';
    text.append(source.substr(0, continues ? at : at + 1));
    source.remove_prefix(continues ? next + 1 : at + 1);
  }
  return text.append(source);
}

std::string_view word_before(std::string_view text, std::size_t at) {
  std::size_t start = at;
  while (start > 0 && is_identifier_char(text[start - 1])) --start;
  return text.substr(start, at - start);
}

// One past the literal that opens at `at`. A quote that opens none, as in 1'000, stands alone. As
// for the preprocessor, a literal that is never closed takes the rest of its line, or of the text
// if it is raw.
std::size_t end_of_literal(std::string_view text, std::size_t at) {
  const std::string_view prefix = word_before(text, at);
  if (text[at] == '\'' && !prefix.empty() && prefix != "L" && prefix != "u" && prefix != "U" &&
      prefix != "u8") {
    return at + 1;
  }
  if (text[at] == '"' &&
      (prefix == "R" || prefix == "LR" || prefix == "uR" || prefix == "UR" || prefix == "u8R")) {
    const std::string closing =
        ")" + std::string(text.substr(at + 1, text.find('(', at) - at - 1)) + '"';
    const std::size_t end = text.find(closing, at);
    return end == npos ? text.size() : end + closing.size();
  }
  std::size_t i = at + 1;
  for (; i < text.size() && text[i] != '\n'; ++i) {
    if (text[i] == text[at]) return i + 1;
    if (text[i] == '\\') ++i;
  }
  return std::min(i, text.size());
}

// Whether the text from the start of its line up to `at` is a directive that names a header.
bool is_include(std::string_view text, std::size_t at) {
  const std::size_t line = text.rfind('\n', at) + 1;
  const std::string_view before = trim(text.substr(line, at - line));
  return before.starts_with('#') && contains(before, "include");
}

// Consumes the front of a text, token by token.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(trim(text)) {}

  bool done() const { return trim(rest_).empty(); }

  // Takes all of the space-separated tokens, or none.
  bool take(std::string_view tokens) {
    std::string_view rest = rest_;
    for (const std::string_view token : split(tokens, ' ')) {
      rest = trim(rest);
      if (!rest.starts_with(token)) return false;
      rest.remove_prefix(token.size());
      if (is_identifier_char(token.back()) && !rest.empty() && is_identifier_char(rest[0]))
        return false;
    }
    rest_ = rest;
    return true;
  }

  // Takes the text before `end`, or all that is left, and `end` itself.
  std::string_view take_until(char end) {
    const std::string_view taken = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(std::min(taken.size() + 1, rest_.size()));
    return trim(taken);
  }

 private:
  std::string_view rest_;
};

bool is_header_name(std::string_view text) {
  return text.size() > 2 && (text[0] == '<' || text[0] == '"') &&
         text.find(text[0] == '<' ? '>' : '"', 1) == text.size() - 1;
}

// What follows `static void` in `static void f() { auto p = reinterpret_cast<void*>(&KERNEL); };`.
std::optional<std::string> take_instantiation(Cursor& cursor) {
  if (!is_identifier(cursor.take_until('(')) || !cursor.take(") {")) return std::nullopt;
  if (!cursor.take("auto") && !cursor.take("void *")) return std::nullopt;
  if (!is_identifier(cursor.take_until('='))) return std::nullopt;
  const bool parenthesized = cursor.take("reinterpret_cast < void * > ( &");
  if (!parenthesized && !cursor.take("( void * ) &") && !cursor.take("&")) return std::nullopt;

  std::string_view entry = cursor.take_until(';');
  if (parenthesized && !entry.ends_with(')')) return std::nullopt;
  if (parenthesized) entry.remove_suffix(1);
  if (entry.empty() || contains(entry, "#")) return std::nullopt;
  if (cursor.take("( void )") && !is_identifier(cursor.take_until(';'))) return std::nullopt;
  if (!cursor.take("}")) return std::nullopt;
  cursor.take(";");
  return canonical_entry(entry);
}

}  // namespace

std::string without_comments(std::string_view source) {
  const std::string joined = join_continued_lines(source);
  const std::string_view text = joined;
  std::string result;
  result.reserve(text.size());
  std::size_t copied = 0;
  bool is_first_bracket = true;  // Of its line. Looking back from every one would be quadratic.
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = end_of_literal(text, at);
    } else if (c == '<' && std::exchange(is_first_bracket, false) && is_include(text, at)) {
      at = std::min(text.find_first_of(">\n", at), text.size());  // <a//b.h> holds no comment.
    } else if (c == '/' && at + 1 < text.size() && (text[at + 1] == '/' || text[at + 1] == '*')) {
      result.append(text.substr(copied, at - copied));
      const bool block = text[at + 1] == '*';
      const std::size_t end = text.find(block ? "*/" : "\n", at + 2);
      if (end == npos && block) return result.append("/*");  // Unterminated, and so it stays wrong.
      result.push_back(' ');
      copied = at = end == npos ? text.size() : end + (block ? 2 : 0);
    } else {
      is_first_bracket |= c == '\n';
      ++at;
    }
  }
  return result.append(text.substr(copied));
}

std::string canonical_entry(std::string_view entry) {
  const std::string source = without_comments(entry);
  const std::string_view text = trim(source);
  // Without the space, two such characters would be another token: `a b`, `- -`, `> =`.
  const auto would_join = [](char a, char b) {
    const auto is_operator = [](char c) { return contains("+-*/%&|^!=<>:.", {&c, 1}); };
    if (is_identifier_char(a)) return is_identifier_char(b) || b == '\'' || b == '"';
    if (a == '>' && b == '>') return false;
    return is_operator(a) && is_operator(b) &&
           (a == b || b == '=' || (a == '-' && b == '>') || (a == '/' && b == '*'));
  };
  std::string result;
  result.reserve(text.size());
  bool spaced = false;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    const std::size_t end = c == '"' || c == '\'' ? end_of_literal(text, at) : at + 1;
    if (!is_space(c)) {
      if (result.ends_with(',') || (spaced && would_join(result.back(), c))) result += ' ';
      for (; at < end; ++at) result += text[at];
    }
    spaced = is_space(c);
    at = end;
  }
  return result;
}

LeadingIncludes leading_includes(std::string_view source) {
  LeadingIncludes leading;
  for (std::size_t start = 0, end = 0; (end = source.find('\n', end)) != npos;) {
    const std::string_view lines = source.substr(start, ++end - start);
    if (lines.find_first_of("\\\r") != npos || contains(lines,
                                                        "?"
                                                        "?/"))
      break;
    const std::string text = without_comments(lines);
    if (text.ends_with("/*")) {  // The comment goes on in later lines.
      end = source.find("*/", end);
      if (end == npos) break;
      continue;
    }
    Cursor cursor(text);
    if (cursor.take("# include")) {
      const std::string_view header = cursor.take_until('\n');
      if (!is_header_name(header) || !cursor.done()) break;
      leading.directives.append("#include ").append(header).append("\n");
    } else if (cursor.take("# pragma once"); !cursor.done()) {
      break;
    }
    leading.size = start = end;
  }
  return leading;
}

std::optional<Preamble> reduce_to_preamble(std::string_view source) {
  const std::string text = without_comments(source);
  Preamble preamble;
  for (Cursor cursor(text); !cursor.done();) {
    if (!preamble.entry.empty()) return std::nullopt;
    if (cursor.take("# pragma once")) continue;
    if (cursor.take("# include")) {
      const std::string_view header = cursor.take_until('\n');
      if (!is_header_name(header)) return std::nullopt;
      preamble.text.append("#include ").append(header).append("\n");
    } else if (cursor.take("using namespace")) {
      const std::string name = canonical_entry(cursor.take_until(';'));
      if (!is_identifier(replace_all(name, "::", "_")) ||
          (cursor.done() && !trim(text).ends_with(';'))) {
        return std::nullopt;
      }
      preamble.text.append("using namespace ").append(name).append(";\n");
    } else if (cursor.take("static void") || cursor.take("void")) {
      auto entry = take_instantiation(cursor);
      if (!entry) return std::nullopt;
      preamble.entry = std::move(*entry);
    } else {
      return std::nullopt;
    }
  }
  return preamble;
}

}  // namespace stoker::compile

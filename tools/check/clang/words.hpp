#pragma once

// A file's tokens as written, for code that Clang could not make an AST of.

#include <clang/Basic/TokenKinds.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace stoker::check {

struct Word {
  // Keywords too.
  bool is_name() const { return kind == clang::tok::raw_identifier; }

  std::string_view text;
  std::size_t offset;
  clang::tok::TokenKind kind;
  bool starts_line;
};

using Words = std::span<const Word>;

// The words point into `text`, which a null character must follow.
std::vector<Word> words_of(std::string_view text);

// Each ends with a semicolon, a brace of a block, or the line of a directive.
std::vector<Words> statements_of(Words words);

std::vector<std::string_view> names_declared_by(Words statement);
// The `a` of `a.b[i] += c`, or empty.
std::string_view name_assigned_by(Words statement);
// Whether the code around it stays whole without it: it declares nothing, and steers nothing.
bool is_dispensable(Words statement, Words previous);
// Whether the first word has arguments, with or without template arguments before them.
bool starts_with_call(Words words);
// The same, for a word in capitals.
bool starts_with_macro(Words words);

}  // namespace stoker::check

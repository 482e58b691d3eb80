#include "tools/check/clang/words.hpp"

#include <clang/Lex/Lexer.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace stoker::check {
namespace {

using namespace clang;

int parentheses_opened_by(const Word& word) {
  return (word.kind == tok::l_paren || word.kind == tok::l_square) -
         (word.kind == tok::r_paren || word.kind == tok::r_square);
}

int angles_opened_by(const Word& word) {
  const bool closes = word.text.find_first_not_of('>') == std::string_view::npos;
  return closes ? -static_cast<int>(word.text.size()) : word.kind == tok::less;
}

bool is_among(const Word& word, std::initializer_list<std::string_view> texts) {
  return std::ranges::count(texts, word.text) > 0;
}

// It may be any argument but the last, as with GET_TILING_DATA(name, address).
std::vector<std::string_view> names_declared_by_macro(Words call) {
  std::vector<std::string_view> names;
  int parentheses = 1;
  for (std::size_t i = 2; i + 1 < call.size() && parentheses > 0; ++i) {
    parentheses += parentheses_opened_by(call[i]);
    if (parentheses == 1 && call[i].is_name() && call[i + 1].kind == tok::comma)
      names.push_back(call[i].text);
  }
  return names;
}

}  // namespace

std::vector<Word> words_of(std::string_view text) {
  LangOptions language;
  language.CPlusPlus = language.CPlusPlus11 = language.CPlusPlus14 = true;
  language.LineComment = language.RawStringLiterals = true;
  language.CUDA = true;  // It makes one token of <<<.
  Lexer lexer(SourceLocation(), language, text.begin(), text.begin(), text.end());
  std::vector<Word> words;
  Token token;
  for (lexer.LexFromRawLexer(token); token.isNot(tok::eof); lexer.LexFromRawLexer(token)) {
    const std::size_t offset = lexer.getCurrentBufferOffset() - token.getLength();
    words.push_back(
        {text.substr(offset, token.getLength()), offset, token.getKind(), token.isAtStartOfLine()});
  }
  return words;
}

std::vector<Words> statements_of(Words words) {
  std::vector<Words> statements;
  std::vector<bool> is_block;  // For each open brace. The others hold initializers.
  std::size_t first = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Word& word = words[i];
    bool ends = word.kind == tok::semi;
    if (words[first].kind == tok::hash) {
      ends = i + 1 < words.size() && words[i + 1].starts_line;
    } else if (word.kind == tok::l_brace) {
      ends = i == first || is_among(words[i - 1], {")", ":", "const", "do", "else"}) ||
             is_among(words[first], {"class", "if", "namespace", "struct", "template"});
      is_block.push_back(ends);
    } else if (word.kind == tok::r_brace && !is_block.empty()) {
      ends = is_block.back();
      is_block.pop_back();
    }
    if (ends || i + 1 == words.size()) {
      statements.push_back(words.subspan(first, i + 1 - first));
      first = i + 1;
    }
  }
  return statements;
}

std::vector<std::string_view> names_declared_by(Words statement) {
  if (starts_with_macro(statement)) return names_declared_by_macro(statement);
  if (statement.size() > 2 && statement[0].text == "using" &&
      statement[statement.size() - 3].kind == tok::coloncolon &&
      name_assigned_by(statement).empty()) {
    return {statement[statement.size() - 2].text};
  }
  std::vector<std::string_view> names;
  int parentheses = 0;
  int angles = 0;
  for (std::size_t i = 1; i + 1 < statement.size(); ++i) {
    const Word& word = statement[i];
    const Word& before = statement[i - 1];
    parentheses += parentheses_opened_by(word);
    if (parentheses == 0) angles += angles_opened_by(word);
    if (parentheses != 0 || angles != 0) continue;
    if (word.kind == tok::equal) break;
    const bool follows_type = (before.is_name() && !is_among(before, {"else", "if", "return"})) ||
                              is_among(before, {">", ">>", ">>>", "*", "&", "&&", ","});
    if (word.is_name() && follows_type &&
        is_among(statement[i + 1], {"=", ";", ",", ":", "(", "[", "{"})) {
      names.push_back(word.text);
    }
  }
  return names;
}

std::string_view name_assigned_by(Words statement) {
  std::string_view name;
  int parentheses = 0;
  bool is_member = false;
  for (const Word& word : statement) {
    parentheses += parentheses_opened_by(word);
    if (parentheses != 0) continue;
    if (is_among(word, {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}))
      return name;
    if (word.is_name() && (!is_member || name == "this")) name = word.text;
    is_member = word.kind == tok::period || word.kind == tok::arrow;
  }
  return {};
}

bool is_dispensable(Words statement, Words previous) {
  const bool is_loop_condition = !previous.empty() && previous.back().kind == tok::semi &&
                                 std::ranges::count(previous, "for", &Word::text) > 0;
  int depth = 0;
  for (const Word& word : statement) {
    depth +=
        parentheses_opened_by(word) + (word.kind == tok::l_brace) - (word.kind == tok::r_brace);
    if (depth < 0 || is_among(word, {"#", "case", "default", "do", "else", "for", "if", "return",
                                     "switch", "while"}))
      return false;
  }
  return depth == 0 && !is_loop_condition && statement.back().kind == tok::semi &&
         names_declared_by(statement).empty();
}

bool starts_with_call(Words words) {
  int angles = 0;
  for (std::size_t i = 1; i < words.size() && words[i].kind != tok::semi; ++i) {
    if (angles <= 0 && (i > 1 || words[i].kind != tok::less)) return words[i].kind == tok::l_paren;
    angles += angles_opened_by(words[i]);
  }
  return false;
}

bool starts_with_macro(Words words) {
  return words.size() > 1 && words[0].is_name() && words[1].kind == tok::l_paren &&
         std::ranges::none_of(words[0].text, llvm::isLower);
}

}  // namespace stoker::check

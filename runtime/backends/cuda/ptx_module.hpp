#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stoker::backends::cuda {

// The top level of a PTX file: its statements, its symbols, and which symbol names which.
// It borrows the text.
class PtxModule {
 public:
  enum class Kind { entry, function, extern_function, global, constant, shared, extern_shared };

  struct Symbol {
    std::string_view name;
    Kind kind;
    std::vector<std::size_t> uses;  // Symbols, in order of first mention.
  };

  struct Statement {
    static constexpr std::size_t kNoSymbol = ~std::size_t{0};

    std::string_view text;
    std::size_t symbol = kNoSymbol;
    bool is_prototype = false;  // Of an entry or function.
  };

  // Throws CompileError for text that is cut short or unbalanced.
  explicit PtxModule(std::string_view text);

  const std::vector<Statement>& statements() const { return statements_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  // Null if there is none.
  const Symbol* find(std::string_view name) const;

  // All that `symbol` needs, directly or not, in order of first mention.
  std::vector<std::size_t> reach(std::size_t symbol) const;

 private:
  void add(std::string_view statement);

  std::vector<Statement> statements_;
  std::vector<Symbol> symbols_;
  std::unordered_map<std::string_view, std::size_t> by_name_;
};

// Takes the next token off the front of `text`: a word, a string, a comment, a run of white space
// or one other character. A word keeps its `.` or `%`.
std::string_view take_ptx_token(std::string_view& text);

inline bool is_ptx_comment(std::string_view token) {
  return token.starts_with("//") || token.starts_with("/*");
}

}  // namespace stoker::backends::cuda

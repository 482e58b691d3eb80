#pragma once

#include <map>
#include <set>
#include <string_view>
#include <vector>

#include "tools/check/clang/sources.hpp"
#include "tools/check/clang/words.hpp"

namespace stoker::check {

// The code that Clang may have misread for want of a declaration: the statements that use one which
// is missing, the names that those declare, and the statements that use these names.
class Doubts {
 public:
  explicit Doubts(const clang::SourceManager& manager) : manager_(manager) {}

  void add(std::string_view name) { names_.insert(name); }
  void add(clang::SourceLocation location);
  // Adds what follows, given the places of Clang's errors.
  void spread(const std::vector<clang::SourceLocation>& errors);

  bool has(std::string_view name) const { return names_.contains(name); }
  bool has(clang::SourceLocation location) { return has(statement_at(location)); }

  // For a place in a macro, the statement that uses the macro.
  Words statement_at(clang::SourceLocation location);
  // The same without its semicolon, if the code compiles without it.
  Words dispensable_at(clang::SourceLocation location);
  // The rest of the file from where that token is written.
  Words words_from(clang::SourceLocation location);

 private:
  struct File {
    std::vector<Word> words;
    std::vector<Words> statements;
  };

  const File& file(clang::FileID id);
  void add(Words statement);
  void add_missing_macros(clang::FileID id);
  bool has(Words statement) const;

  const clang::SourceManager& manager_;
  std::map<clang::FileID, File> files_;
  std::set<const Word*> statements_;  // By their first words.
  std::set<std::string_view> names_;
};

}  // namespace stoker::check

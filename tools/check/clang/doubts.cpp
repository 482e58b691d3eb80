#include "tools/check/clang/doubts.hpp"

#include <algorithm>

#include "tools/check/clang/unmodelled.hpp"

namespace stoker::check {
namespace {

using namespace clang;

// Such a declaration hands a wrong type or constant on without an error of its own.
bool hands_on(Words statement) {
  return std::ranges::any_of(statement, [](const Word& word) {
    return llvm::is_contained({"auto", "constexpr", "decltype", "typedef", "using"}, word.text);
  });
}

}  // namespace

const Doubts::File& Doubts::file(FileID id) {
  const auto [known, is_new] = files_.try_emplace(id);
  if (is_new) {
    known->second.words = words_of(manager_.getBufferData(id));
    known->second.statements = statements_of(known->second.words);
  }
  return known->second;
}

Words Doubts::statement_at(SourceLocation location) {
  if (location.isInvalid()) return {};
  const auto [id, offset] = manager_.getDecomposedExpansionLoc(location);
  const std::vector<Words>& statements = file(id).statements;
  const auto next = std::ranges::upper_bound(statements, offset, {},
                                             [](Words words) { return words.front().offset; });
  return next == statements.begin() ? Words() : next[-1];
}

Words Doubts::dispensable_at(SourceLocation location) {
  const Words statement = location.isFileID() ? statement_at(location) : Words();
  if (statement.empty()) return {};
  const std::vector<Words>& statements = file(manager_.getFileID(location)).statements;
  const auto self = std::ranges::find(statements, statement.data(), &Words::data);
  const Words previous = self == statements.begin() ? Words() : self[-1];
  return is_dispensable(statement, previous) ? statement.first(statement.size() - 1) : Words();
}

Words Doubts::words_from(SourceLocation location) {
  if (location.isInvalid()) return {};
  const auto [id, offset] = manager_.getDecomposedSpellingLoc(location);
  const std::vector<Word>& words = file(id).words;
  return {std::ranges::lower_bound(words, offset, {}, &Word::offset), words.end()};
}

void Doubts::add(SourceLocation location) {
  const Words statement = statement_at(location);
  add(statement);
  if (statement.empty() || statement.back().kind != tok::l_brace) return;
  // An unknown word in a function's head may lose the parameters after it.
  const unsigned offset = manager_.getDecomposedExpansionLoc(location).second;
  for (std::size_t i = 1; i + 1 < statement.size(); ++i) {
    const Word& before = statement[i - 1];
    if (before.offset >= offset && statement[i].is_name() &&
        (before.is_name() || llvm::is_contained({"*", "&", ">"}, before.text)) &&
        llvm::is_contained({",", ")"}, statement[i + 1].text)) {
      add(statement[i].text);
    }
  }
}

void Doubts::add(Words statement) {
  if (statement.empty() || !statements_.insert(statement.data()).second) return;
  for (const std::string_view name : names_declared_by(statement)) names_.insert(name);
}

bool Doubts::has(Words statement) const {
  return statements_.contains(statement.data()) ||
         std::ranges::any_of(statement,
                             [&](const Word& word) { return word.is_name() && has(word.text); });
}

// Clang says nothing of a missing macro if it cannot read its arguments either.
void Doubts::add_missing_macros(FileID id) {
  for (const Words statement : file(id).statements) {
    for (std::size_t i = 0; i < statement.size(); ++i) {
      if (!starts_with_macro(statement.subspan(i)) || !is_unmodelled(statement[i].text)) continue;
      statements_.insert(statement.data());
      for (const std::string_view name : names_declared_by(statement.subspan(i))) add(name);
    }
  }
}

void Doubts::spread(const std::vector<SourceLocation>& errors) {
  std::vector<Words> suspects;
  std::set<FileID> seen;
  for (const SourceLocation error : errors) {
    if (error.isInvalid()) continue;
    suspects.push_back(statement_at(error));
    for (const SourceLocation at :
         {manager_.getExpansionLoc(error), manager_.getSpellingLoc(error)}) {
      const FileID id = manager_.getFileID(at);
      if (!seen.insert(id).second) continue;
      add_missing_macros(id);
      std::ranges::copy_if(file(id).statements, std::back_inserter(suspects), hands_on);
    }
  }
  std::size_t known = 0;
  do {
    known = names_.size();
    for (const Words statement : suspects) {
      if (has(statement)) add(statement);
    }
  } while (names_.size() > known);
}

}  // namespace stoker::check

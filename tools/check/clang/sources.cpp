#include "tools/check/clang/sources.hpp"

#include <clang/Lex/Lexer.h>

#include <filesystem>

#include "base/embedded.hpp"

namespace stoker::check {
namespace {

using namespace clang;

bool is_below(const std::string& path, const std::string& directory) {
  return path.starts_with(directory) && path.size() > directory.size() &&
         path[directory.size()] == '/';
}

}  // namespace

std::string Sources::file_of(SourceLocation location) const {
  const std::string name = manager_.getFilename(manager_.getFileLoc(location)).str();
  return std::filesystem::path(name).lexically_normal();
}

Origin Sources::classify(SourceLocation location) const {
  const std::string file = file_of(location);
  const std::string root(kEmbeddedRoot);
  if (is_below(file, root + "/include/host") || is_below(file, root + "/include/check"))
    return Origin::model;
  if (manager_.isInSystemHeader(location)) return Origin::toolkit;
  if (is_below(file, root)) return Origin::own;

  const KernelOutline& kernel = job_.kernels.front();
  std::string nearest;
  for (const std::string& given : kernel.source.include_dirs) {
    const std::string directory = std::filesystem::path(given).lexically_normal();
    if (is_below(file, directory) && directory.size() > nearest.size()) nearest = directory;
  }
  const auto holds = [&](const std::string& path) {
    return std::filesystem::path(path).lexically_normal().parent_path() == nearest;
  };
  return nearest.empty() || holds(job_.file) || holds(kernel.manifest) ? Origin::own
                                                                       : Origin::library;
}

Origin Sources::origin_of(SourceLocation location) {
  if (location.isInvalid()) return Origin::toolkit;
  location = manager_.getExpansionLoc(location);
  const auto [known, is_new] = origins_.try_emplace(manager_.getFileID(location));
  if (is_new) known->second = classify(location);
  return known->second;
}

Place Sources::place_of(SourceLocation location) const {
  if (location.isInvalid()) return {};
  location = manager_.getFileLoc(location);
  Place place{file_of(location), manager_.getSpellingLineNumber(location),
              manager_.getSpellingColumnNumber(location),
              Lexer::MeasureTokenLength(location, manager_, language_)};
  const auto [file, offset] = manager_.getDecomposedLoc(location);
  const std::string* original = files_.original_of(place.file);
  const llvm::StringRef rest =
      (original ? llvm::StringRef(*original) : manager_.getBufferData(file))
          .substr(offset - (place.column - 1));
  place.text = rest.substr(0, rest.find_first_of("\r\n"));
  return place;
}

std::string Sources::text_of(SourceRange range) const {
  return Lexer::getSourceText(CharSourceRange::getTokenRange(range), manager_, language_).str();
}

bool Sources::follows(SourceLocation location, std::string_view word) const {
  if (location.isInvalid()) return false;
  const auto before =
      Lexer::findPreviousToken(manager_.getSpellingLoc(location), manager_, language_, false);
  return before && text_of(before->getLocation()) == word;
}

std::optional<ascend::Memory> Sources::memory_in(SourceLocation first, SourceLocation last) const {
  using enum ascend::Memory;
  constexpr std::pair<std::string_view, ascend::Memory> kKeywords[] = {
      {"__gm__", gm},  {"__ubuf__", ub}, {"__cbuf__", l1}, {"__ca__", l0a},
      {"__cb__", l0b}, {"__cc__", l0c},  {"__fbuf__", fb}};
  const std::string text = text_of({manager_.getSpellingLoc(first), manager_.getSpellingLoc(last)});
  std::optional<ascend::Memory> named;
  for (const auto& [keyword, memory] : kKeywords) {
    if (text.find(keyword) == std::string::npos) continue;
    if (named) return std::nullopt;  // Such as a std::conditional_t of two.
    named = memory;
  }
  return named;
}

std::optional<ascend::Memory> Sources::memory_of(const ExplicitCastExpr& cast) const {
  const QualType type = cast.getTypeAsWritten();
  const Decl* alias = nullptr;
  if (const auto* plain = dyn_cast<TypedefType>(type)) alias = plain->getDecl();
  if (const auto* generic = dyn_cast<TemplateSpecializationType>(type))
    alias = generic->getTemplateName().getAsTemplateDecl();
  if (alias != nullptr) return memory_in(alias->getBeginLoc(), alias->getEndLoc());
  return memory_in(cast.getBeginLoc(), cast.getTypeInfoAsWritten()->getTypeLoc().getEndLoc());
}

}  // namespace stoker::check

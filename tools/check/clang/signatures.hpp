#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tools/check/clang/sources.hpp"

namespace stoker::check {

// Reads kernels' declarations.
class Signatures {
 public:
  Signatures(clang::ASTContext& ast, Sources& sources);

  // The kernels that are defined. A template gives its instantiations, or itself if it has none or
  // with `patterns`.
  std::vector<const clang::FunctionDecl*> find_kernels(bool patterns) const;
  Signature read(const clang::FunctionDecl& function);

  // `text` with `half` in place of the template that Stoker's headers make it from, and so on.
  std::string with_usual_names(std::string text) const;

  // Whether a kernel calls a library's function whose body was not parsed.
  bool met_skipped_body() const { return met_skipped_body_; }

 private:
  struct NamedType {
    const clang::Type* type;
    std::string name;
    std::string element;
    std::uint32_t lanes;
  };

  void find_kernels(const clang::DeclContext& context, bool patterns,
                    std::vector<const clang::FunctionDecl*>& found) const;
  TypeShape shape_of(clang::QualType type) const;
  // Sets `element` and `lanes`.
  void classify(clang::QualType type, TypeShape& shape) const;
  void classify_record(const clang::CXXRecordDecl& record, TypeShape& shape) const;
  TemplateParameter read_template_parameter(const clang::NamedDecl& declaration) const;
  void read_attributes(const clang::FunctionDecl& function, Signature& signature) const;
  bool is_shared(const clang::VarDecl& variable) const;
  void find_shared(const clang::Decl* declaration, Signature& signature);
  void find_shared(const clang::Stmt* statement, Signature& signature);

  clang::ASTContext& ast_;
  Sources& sources_;
  std::vector<NamedType> aliases_;
  std::set<const clang::Decl*> visited_;
  bool met_skipped_body_ = false;
};

}  // namespace stoker::check

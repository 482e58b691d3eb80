#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/StmtCXX.h>
#include <clang/Basic/SourceManager.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "tools/check/clang/files.hpp"
#include "tools/check/common/job.hpp"

namespace stoker::check {

// Where a file comes from.
enum class Origin : std::uint8_t {
  own,      // Beside the source or the template, or one of Stoker's headers for kernels.
  library,  // Found through any other include directory.
  toolkit,  // The compiler's or the system's.
  model,    // Stoker's CUDA or Ascend C.
};

// An assignment that Clang could not read, and the variable that it starts with.
struct LostAssignment {
  clang::SourceLocation location;
  std::string name;
};

// Places in a parse, as findings show them.
class Sources {
 public:
  Sources(const Job& job, const Files& files, const clang::SourceManager& manager,
          const clang::LangOptions& language)
      : job_(job), files_(files), manager_(manager), language_(language) {}

  Origin origin_of(clang::SourceLocation location);
  // Of the token there, or of the use of the macro that it comes from.
  Place place_of(clang::SourceLocation location) const;
  std::string file_of(clang::SourceLocation location) const;
  // Empty for what a macro puts together.
  std::string text_of(clang::SourceRange range) const;
  // Whether `word` is the token before, as written. The AST lacks keywords that expand to nothing.
  bool follows(clang::SourceLocation location, std::string_view word) const;
  // The memory that a cast's pointer type names, as `(__ubuf__ half*)` does, or an alias of it.
  std::optional<ascend::Memory> memory_of(const clang::ExplicitCastExpr& cast) const;

 private:
  std::optional<ascend::Memory> memory_in(clang::SourceLocation first,
                                          clang::SourceLocation last) const;
  Origin classify(clang::SourceLocation location) const;

  const Job& job_;
  const Files& files_;
  const clang::SourceManager& manager_;
  const clang::LangOptions& language_;
  std::map<clang::FileID, Origin> origins_;
};

// Stoker's headers turn keywords into these: "stoker.kernel", "stoker.shared" and so on.
bool is_annotated(const clang::Decl& declaration, std::string_view annotation);
bool is_kernel(const clang::FunctionDecl& function);

}  // namespace stoker::check

#pragma once

// From Clang's instantiated AST to a Program.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/check/clang/sources.hpp"
#include "tools/check/flow/program.hpp"

namespace stoker::check {

// What all of a program's functions share: types, constants and each other.
class Lowering {
 public:
  Lowering(clang::ASTContext& ast, Sources& sources, Program& program)
      : ast(ast), sources(sources), program(program) {}

  // Has no function if the kernel has no body.
  Entry entry_of(const clang::FunctionDecl& kernel);

  // Its body is lowered before entry_of() returns.
  const Routine* function_of(const clang::FunctionDecl& definition);

  // An array that is too long to follow has no cells.
  const Shape& shape_of(clang::QualType type);
  // Unset for a member whose value is not followed: a bit field, or one of a union of several
  // types.
  std::optional<std::uint32_t> offset_of(const clang::FieldDecl& field);
  std::uint32_t offset_of(const clang::CXXRecordDecl& derived, clang::QualType base);

  // The address of a variable that no frame holds. It is unknown unless the variable is a constant.
  Scalar address_of(const clang::ValueDecl& declaration);
  Scalar text(llvm::StringRef characters);

  clang::ASTContext& ast;
  Sources& sources;
  Program& program;
  std::vector<LostAssignment> lost_assignments;

 private:
  const Shape& shape_of(const clang::CXXRecordDecl& record);
  void write_constant(const clang::APValue& value, clang::QualType type, std::size_t cell);

  std::map<const clang::FunctionDecl*, Routine*> functions_;
  std::vector<const clang::FunctionDecl*> pending_;
  std::map<const void*, const Shape*> shapes_;
  std::map<const clang::FieldDecl*, std::uint32_t> field_offsets_;
  std::map<const clang::Decl*, Scalar> addresses_;
  const Shape* scalar_ = &program.shapes.emplace_back();
};

// The inner expression, if `node` is a mere wrapper such as parentheses. Else null.
const clang::Expr* wrapped_by(const clang::Expr& node);

// One function. An expression of a class or array type, and any lvalue, gives its address.
class BodyLowering {
 public:
  BodyLowering(Lowering& lowering, const clang::FunctionDecl& function, Routine& result);

 private:
  using Kind = Node::Kind;
  using Nodes = std::vector<const Node*>;

  // lowering.cpp
  Node* make(Kind kind, Nodes operands = {}, std::uint32_t size = 0);
  const Node* constant(const Scalar& value);
  const Node* constant(std::int64_t number) { return constant(Scalar::constant(number)); }
  const Node* unknown() { return constant(Scalar{}); }
  const Node* sequence(Nodes steps) { return make(Kind::sequence, std::move(steps)); }
  const Node* load(const Node* address) { return make(Kind::load, {address}); }
  const Node* store(const Node* to, const Node* value) { return make(Kind::store, {to, value}); }
  const Node* fill(const Node* to, clang::QualType type, const Scalar& value);
  const Node* offset(const Node* address, std::int64_t cells);
  const Node* member(const Node* object, const clang::FieldDecl& field);
  const Node* compute(Operator op, const Node* a, const Node* b, IntegerType type = {});
  // What the code may write is unknown afterwards.
  const Node* lost(const clang::Stmt& where, std::string what);
  const Node* slot(std::uint32_t cells = 1);
  const CallSite* site(clang::SourceLocation location, std::string callee);
  std::uint32_t cells_of(clang::QualType type) { return lowering_.shape_of(type).cells; }
  static bool is_aggregate(clang::QualType type) {
    return type->isRecordType() || type->isArrayType();
  }

  // Statements, also in lowering.cpp.
  const Node* prologue();
  const Node* statement(const clang::Stmt* statement);
  const Node* declare(const clang::VarDecl& variable);
  const Node* branch(const clang::IfStmt& branch);
  const Node* loop(Kind kind, const clang::Stmt* declaration, const clang::Expr* condition,
                   const std::vector<const clang::Stmt*>& body, const clang::Expr* step);
  const Node* select(const clang::SwitchStmt& selection);
  const Node* give(const clang::ReturnStmt& statement);
  // Runs the destructors of what was declared since there were `depth`, and then `last`.
  const Node* unwind(std::size_t depth, const Node* last);
  template <typename Build>
  const Node* scoped(const Build& build);
  const Node* destroy(const Node* object, clang::QualType type);

  // expressions.cpp
  const Node* expression(const clang::Expr* expression);
  const Node* fold(const clang::Expr& expression);
  const Node* name(const clang::ValueDecl& declaration);
  const Node* access(const clang::MemberExpr& access);
  const Node* conversion(const clang::CastExpr& cast);
  // An integer as the pointer that `cast` makes of it.
  const Node* locate(const Node* address, const clang::CastExpr& cast);
  const Node* advance(const Node* pointer, const Node* index, clang::QualType element);
  const Node* convert(const Node* value, clang::QualType type);
  const Node* unary(const clang::UnaryOperator& operation);
  const Node* binary(const clang::BinaryOperator& operation);
  const Node* arithmetic(clang::BinaryOperatorKind op, const Node* a, const Node* b,
                         clang::QualType type);
  template <typename Change>
  const Node* modify(const clang::Expr& target, bool gives_old, const Change& change);
  const Node* forget(const Node* pointer, clang::QualType pointee);
  std::optional<IntegerType> integer_type(clang::QualType type) const;

  // forgetting.cpp. Each adds to `steps`.
  void forget_numbers(const Node* object, clang::QualType type, Nodes& steps);
  void forget_writes(const clang::Stmt* code, Nodes& steps);
  void forget_writes_within(const clang::Stmt* code, Nodes& steps);
  void forget_assigned(clang::SourceLocation after, clang::SourceLocation before, Nodes& steps);

  // Objects and calls, in objects.cpp.
  const Node* initialize(const Node* to, clang::QualType type, const clang::Expr* value);
  const Node* initialize(const Node* object, const clang::FieldDecl& field,
                         const clang::Expr* value);
  const Node* aggregate(const Node* to, const clang::Expr* value);
  const Node* list(const Node* to, clang::QualType type, llvm::ArrayRef<clang::Expr*> items,
                   const clang::Expr* filler, const clang::FieldDecl* union_member);
  const Node* construct(const Node* to, const clang::CXXConstructExpr& construction);
  const Node* temporary(const clang::Expr* value, bool outlives_statement = false);
  const Node* with_cleanups(const clang::ExprWithCleanups& whole, const Node* to);
  const Node* call(const clang::CallExpr& call, const Node* result);
  const Node* invoke(const clang::FunctionDecl& callee, const Node* object, const Node* result,
                     Nodes arguments, const CallSite* site);
  // Findings name `shown` as the callee, if it is given.
  const Node* call_machine(std::string method, const clang::CallExpr& call, const Node* result,
                           const clang::FunctionDecl* shown = nullptr);
  const Node* call_without_body(const clang::FunctionDecl& callee, const clang::CallExpr& call,
                                const Node* result);
  const CallSite* site_of(const clang::CallExpr& call, const clang::FunctionDecl& callee);

  Lowering& lowering_;
  clang::ASTContext& ast_;
  const clang::FunctionDecl& function_;
  Routine& result_;
  const bool has_sites_;
  const Node* this_ = nullptr;
  std::map<const clang::ValueDecl*, const Node*> addresses_;
  std::uint32_t next_cell_ = 0;
  Nodes destructors_;  // Of the variables in scope.
  Nodes temporaries_;  // The destructors for the end of the full expression.
  std::size_t break_depth_ = 0;
  std::size_t continue_depth_ = 0;
  std::string subject_;  // What is being initialized or assigned.
};

}  // namespace stoker::check

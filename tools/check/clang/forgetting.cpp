// Code that cannot be followed may write variables. Their old values would lead to false errors.

#include "tools/check/clang/lowering.hpp"

namespace stoker::check {

using namespace clang;

namespace {

// Whether it compiles, and does nothing that must not happen twice.
bool can_lower_again(const Expr* value, const ASTContext& ast) {
  return value && !value->isInstantiationDependent() && !value->containsErrors() &&
         !value->getType().isNull() && !value->hasPlaceholderType() && !isa<InitListExpr>(value) &&
         !value->HasSideEffects(ast, /*IncludePossibleEffects=*/true) &&
         !isa<CallExpr>(value->IgnoreImplicit());
}

}  // namespace

// Tensors, queues and pointers stay: few calls change them, and most checks need them.
void BodyLowering::forget_numbers(const Node* object, QualType type, Nodes& steps) {
  if (type.isConstQualified() || type->isPointerType() || type->isReferenceType() ||
      type->isFunctionType() || type->isIncompleteType()) {
    return;
  }
  const CXXRecordDecl* record = ast_.getBaseElementType(type)->getAsCXXRecordDecl();
  if (record && lowering_.sources.origin_of(record->getLocation()) == Origin::model) return;
  if (record == nullptr || type->isArrayType() || record->isInvalidDecl())
    return steps.push_back(fill(object, type, {}));
  for (const CXXBaseSpecifier& base : record->bases()) {
    forget_numbers(offset(object, lowering_.offset_of(*record, base.getType())), base.getType(),
                   steps);
  }
  for (const FieldDecl* field : record->fields())
    forget_numbers(member(object, *field), field->getType(), steps);
}

void BodyLowering::forget_writes(const Stmt* code, Nodes& steps) {
  const auto* value = dyn_cast_or_null<Expr>(code);
  if (!can_lower_again(value, ast_)) return forget_writes_within(code, steps);
  const QualType type = value->getType();
  if (type->isPointerType()) {
    const Node* pointer = expression(value);
    forget_numbers(value->isGLValue() ? load(pointer) : pointer, type->getPointeeType(), steps);
  } else if (value->isLValue()) {
    forget_numbers(expression(value), type, steps);
  }
}

// It never lowers `code` itself, so lost() can call it.
void BodyLowering::forget_writes_within(const Stmt* code, Nodes& steps) {
  if (code == nullptr || isa<LambdaExpr>(code)) return;
  const Expr* assigned = nullptr;
  if (const auto* each = dyn_cast<BinaryOperator>(code); each && each->isAssignmentOp())
    assigned = each->getLHS();
  if (const auto* each = dyn_cast<CXXOperatorCallExpr>(code); each && each->isAssignmentOp())
    assigned = each->getArg(0);
  const bool is_whole = can_lower_again(assigned, ast_) && assigned->isLValue();
  if (is_whole) steps.push_back(fill(expression(assigned), assigned->getType(), {}));
  for (const Stmt* child : code->children()) {
    if (!is_whole || child != assigned) forget_writes(child, steps);
  }
}

// Clang leaves some statements that it cannot read out of the AST, so only a name is known.
void BodyLowering::forget_assigned(SourceLocation after, SourceLocation before, Nodes& steps) {
  const SourceManager& manager = ast_.getSourceManager();
  if (after.isInvalid() || before.isInvalid()) return;
  for (const auto& [location, name] : lowering_.lost_assignments) {
    if (!manager.isPointWithin(location, after, before) || location == before) continue;
    for (const auto& [variable, address] : addresses_) {
      if (variable->getNameAsString() == name)
        forget_numbers(address, variable->getType().getNonReferenceType(), steps);
    }
    const auto* method = dyn_cast<CXXMethodDecl>(&function_);
    if (method == nullptr || method->getParent()->isLambda()) continue;
    for (const FieldDecl* field : method->getParent()->fields()) {
      if (field->getNameAsString() == name)
        forget_numbers(member(this_, *field), field->getType(), steps);
    }
  }
}

}  // namespace stoker::check

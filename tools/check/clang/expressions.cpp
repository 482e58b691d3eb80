// The lowering of expressions that give a scalar or an address.

#include "tools/check/clang/lowering.hpp"

namespace stoker::check {
namespace {

using namespace clang;

std::optional<Operator> operator_of(BinaryOperatorKind kind) {
  static const std::map<BinaryOperatorKind, Operator> operators = {
      {BO_Add, Operator::add},         {BO_Sub, Operator::subtract},
      {BO_Mul, Operator::multiply},    {BO_Div, Operator::divide},
      {BO_Rem, Operator::remainder},   {BO_Shl, Operator::shift_left},
      {BO_Shr, Operator::shift_right}, {BO_And, Operator::bit_and},
      {BO_Or, Operator::bit_or},       {BO_Xor, Operator::bit_xor},
      {BO_EQ, Operator::equal},        {BO_NE, Operator::not_equal},
      {BO_LT, Operator::less},         {BO_LE, Operator::less_equal},
      {BO_GT, Operator::greater},      {BO_GE, Operator::greater_equal}};
  const auto found = operators.find(kind);
  return found == operators.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

const Expr* wrapped_by(const Expr& node) {
  if (const auto* each = dyn_cast<ParenExpr>(&node)) return each->getSubExpr();
  if (const auto* each = dyn_cast<ConstantExpr>(&node)) return each->getSubExpr();
  if (const auto* each = dyn_cast<CXXBindTemporaryExpr>(&node)) return each->getSubExpr();
  if (const auto* each = dyn_cast<CXXDefaultArgExpr>(&node)) return each->getExpr();
  if (const auto* each = dyn_cast<CXXDefaultInitExpr>(&node)) return each->getExpr();
  if (const auto* each = dyn_cast<SubstNonTypeTemplateParmExpr>(&node))
    return each->getReplacement();
  if (const auto* each = dyn_cast<CXXRewrittenBinaryOperator>(&node))
    return each->getSemanticForm();
  if (const auto* each = dyn_cast<InitListExpr>(&node); each && each->isTransparent())
    return each->getInit(0);
  const auto* cast = dyn_cast<CastExpr>(&node);
  const CastKind kind = cast ? cast->getCastKind() : CK_Dependent;
  const bool keeps = kind == CK_NoOp || kind == CK_ConstructorConversion ||
                     kind == CK_UserDefinedConversion || kind == CK_ToVoid;
  return keeps ? cast->getSubExpr() : nullptr;
}

std::optional<IntegerType> BodyLowering::integer_type(QualType type) const {
  if (type->isPointerType() || type->isNullPtrType()) return IntegerType{64, false};
  if (!type->isIntegralOrEnumerationType() || ast_.getIntWidth(type) > 64) return std::nullopt;
  return IntegerType{static_cast<std::uint8_t>(ast_.getIntWidth(type)),
                     type->isSignedIntegerOrEnumerationType()};
}

// Null unless the compiler knows the integer.
const Node* BodyLowering::fold(const Expr& node) {
  Expr::EvalResult result;
  if (!node.isPRValue() || node.isValueDependent() || !integer_type(node.getType()) ||
      !node.EvaluateAsInt(result, ast_)) {
    return nullptr;
  }
  return constant(static_cast<std::int64_t>(result.Val.getInt().extOrTrunc(64).getZExtValue()));
}

const Node* BodyLowering::name(const ValueDecl& declaration) {
  if (const auto known = addresses_.find(&declaration); known != addresses_.end())
    return known->second;
  if (const auto* binding = dyn_cast<BindingDecl>(&declaration); binding && binding->getBinding())
    return expression(binding->getBinding());
  return constant(lowering_.address_of(declaration));
}

const Node* BodyLowering::access(const MemberExpr& access) {
  const Node* object = expression(access.getBase());
  const auto* field = dyn_cast<FieldDecl>(access.getMemberDecl());
  if (field == nullptr) {
    const Node* known = fold(access);
    return sequence({object, known ? known : name(*access.getMemberDecl())});
  }
  const Node* address = member(object, *field);
  return field->getType()->isReferenceType() ? load(address) : address;
}

const Node* BodyLowering::convert(const Node* value, QualType type) {
  const auto integer = integer_type(type);
  if (!integer) return sequence({value, unknown()});
  if (type->isBooleanType()) return compute(Operator::not_equal, value, constant(0));
  if (value->kind == Kind::constant) return constant(check::convert(value->value, *integer));
  Node* node = make(Kind::convert, {value});
  node->type = *integer;
  return node;
}

const Node* BodyLowering::locate(const Node* address, const CastExpr& cast) {
  Node* node = make(Kind::locate, {address});
  if (const auto* written = dyn_cast<ExplicitCastExpr>(&cast)) {
    if (const auto memory = lowering_.sources.memory_of(*written))
      node->value.space = static_cast<std::uint8_t>(*memory) + 1;
  }
  return node;
}

const Node* BodyLowering::advance(const Node* pointer, const Node* index, QualType element) {
  Node* node = make(Kind::advance, {pointer, index}, cells_of(element));
  const RecordDecl* record = ast_.getBaseElementType(element)->getAsRecordDecl();
  if (!element->isIncompleteType() && element->isConstantSizeType() && !element->containsErrors() &&
      (record == nullptr || !record->isInvalidDecl())) {
    node->bytes = ast_.getTypeSizeInChars(element).getQuantity();
  }
  return node;
}

// What `pointer` points to, and the rest of its array, may be written behind the interpreter's
// back. Gives the pointer if it is to GM.
const Node* BodyLowering::forget(const Node* pointer, QualType pointee) {
  const Node* kept = slot();
  const Node* neighbours = make(Kind::advance, {load(kept), unknown()}, cells_of(pointee));
  return sequence({store(kept, pointer), fill(load(kept), pointee, {}),
                   fill(neighbours, pointee, {}), convert(load(kept), ast_.VoidPtrTy)});
}

const Node* BodyLowering::conversion(const CastExpr& cast) {
  const Expr* from = cast.getSubExpr();
  const auto object_of = [](QualType type) {
    return type->isPointerType() ? type->getPointeeType() : type;
  };
  switch (cast.getCastKind()) {
    case CK_LValueToRValue:
      if (const Node* known = isa<DeclRefExpr>(from) ? fold(cast) : nullptr) return known;
      if (from->getType().isVolatileQualified()) break;
      return load(expression(from));
    case CK_IntegralCast:
    case CK_IntegralToBoolean:
    case CK_PointerToBoolean:
    case CK_PointerToIntegral:
      return convert(expression(from), cast.getType());
    case CK_IntegralToPointer:
      return locate(convert(expression(from), cast.getType()), cast);
    case CK_NullToPointer:
      return locate(constant(0), cast);
    case CK_ArrayToPointerDecay:
      if (const auto* text = dyn_cast<StringLiteral>(from->IgnoreParens());
          text && text->isOrdinary())
        return constant(lowering_.text(text->getString()));
      if (cells_of(from->getType()) == 0) break;
      return make(Kind::decay, {expression(from)}, cells_of(from->getType()));
    case CK_DerivedToBase:
    case CK_UncheckedDerivedToBase:
    case CK_BaseToDerived: {
      const bool is_up = cast.getCastKind() != CK_BaseToDerived;
      QualType derived = object_of(is_up ? from->getType() : cast.getType());
      std::int64_t cells = 0;
      for (const CXXBaseSpecifier* base : cast.path()) {
        cells += lowering_.offset_of(*derived->getAsCXXRecordDecl(), base->getType());
        derived = base->getType();
      }
      return cells == 0 ? expression(from) : offset(expression(from), is_up ? cells : -cells);
    }
    case CK_BitCast:
    case CK_LValueBitCast: {
      const QualType source = from->isGLValue() ? from->getType() : object_of(from->getType());
      const QualType target = cast.isGLValue() ? cast.getType() : object_of(cast.getType());
      // Behind a void*, a kernel's own code may write all of the object as something else.
      const bool keeps_object = target->isVoidType()
                                    ? !has_sites_ || target.isConstQualified()
                                    : source->isVoidType() && target->isRecordType();
      if (keeps_object) return expression(from);
      if (target.isConstQualified()) return convert(expression(from), ast_.VoidPtrTy);
      return forget(expression(from), source);
    }
    default:
      if (const Node* known = fold(cast)) return known;
  }
  return sequence({expression(from), unknown()});
}

// `type` is that of `a`.
const Node* BodyLowering::arithmetic(BinaryOperatorKind kind, const Node* a, const Node* b,
                                     QualType type) {
  const auto op = operator_of(kind);
  const auto integer = integer_type(type);
  if (!op || !integer) return sequence({a, b, unknown()});
  if (!type->isPointerType() || *op > Operator::subtract) return compute(*op, a, b, *integer);
  return advance(a, compute(*op, constant(0), b), type->getPointeeType());
}

template <typename Change>
const Node* BodyLowering::modify(const Expr& target, bool gives_old, const Change& change) {
  Nodes steps;
  const Node* address = expression(&target);
  if (address->kind != Kind::local) {
    const Node* kept = slot();
    steps.push_back(store(kept, address));
    address = load(kept);
  }
  const Node* old = gives_old ? slot() : nullptr;
  if (gives_old) steps.push_back(store(old, load(address)));
  steps.push_back(store(address, change(load(address))));
  if (gives_old) steps.push_back(load(old));
  return sequence(std::move(steps));
}

const Node* BodyLowering::unary(const UnaryOperator& operation) {
  const Expr* operand = operation.getSubExpr();
  const QualType type = operand->getType();
  if (operation.isIncrementDecrementOp()) {
    return modify(*operand, operation.isPostfix(), [&](const Node* old) {
      return arithmetic(operation.isIncrementOp() ? BO_Add : BO_Sub, old, constant(1), type);
    });
  }
  const Node* value = expression(operand);
  switch (operation.getOpcode()) {
    case UO_Minus:
      return arithmetic(BO_Sub, constant(0), value, type);
    case UO_Not:
      return arithmetic(BO_Xor, value, constant(-1), type);
    case UO_LNot:
      return compute(Operator::equal, value, constant(0));
    default:  // An lvalue and a pointer to it are both its address.
      return value;
  }
}

const Node* BodyLowering::binary(const BinaryOperator& operation) {
  const Expr* left = operation.getLHS();
  const Expr* right = operation.getRHS();
  const BinaryOperatorKind kind = operation.getOpcode();
  if (const auto* compound = dyn_cast<CompoundAssignOperator>(&operation)) {
    return modify(*left, false, [&](const Node* old) {
      const auto op = BinaryOperator::getOpForCompoundAssignment(kind);
      const QualType wide = compound->getComputationLHSType();
      if (wide->isPointerType()) return arithmetic(op, old, expression(right), wide);
      return convert(arithmetic(op, convert(old, wide), expression(right), wide), left->getType());
    });
  }
  if (operation.isPtrMemOp()) {
    Expr::EvalResult result;
    const bool is_known = right->EvaluateAsRValue(result, ast_) && result.Val.isMemberPointer();
    const auto* field =
        dyn_cast_or_null<FieldDecl>(is_known ? result.Val.getMemberPointerDecl() : nullptr);
    return field ? member(expression(left), *field) : lost(operation, "a pointer to a member");
  }
  if (kind == BO_Add && right->getType()->isPointerType()) std::swap(left, right);
  const Node* a = expression(left);
  const Node* b = expression(right);
  if (kind == BO_Assign) return store(a, b);
  if (kind == BO_Comma) return sequence({a, b});
  if (kind == BO_LAnd) return make(Kind::choose, {a, b, constant(0)});
  if (kind == BO_LOr) return make(Kind::choose, {a, constant(1), b});
  if (kind == BO_Sub && right->getType()->isPointerType()) {
    const Node* cells = convert(compute(Operator::subtract, a, b), ast_.IntTy);
    return compute(Operator::divide, cells, constant(cells_of(right->getType()->getPointeeType())));
  }
  return arithmetic(kind, a, b, left->getType());
}

const Node* BodyLowering::expression(const Expr* node) {
  if (node->isInstantiationDependent() || node->containsErrors())
    return lost(*node, "code that does not compile");
  if (const auto* whole = dyn_cast<ExprWithCleanups>(node)) return with_cleanups(*whole, nullptr);
  if (node->isPRValue() && is_aggregate(node->getType())) return temporary(node);
  if (const Node* known = isa<ConstantExpr>(node) ? fold(*node) : nullptr) return known;
  // Clang converts a literal 0 to the pointer first, which leaves the written cast nothing to do.
  if (const auto* each = dyn_cast<ExplicitCastExpr>(node);
      each && each->getCastKind() == CK_NoOp && each->getType()->isPointerType() &&
      each->getSubExprAsWritten()->getType()->isIntegerType()) {
    return locate(expression(each->getSubExpr()), *each);
  }
  if (const Expr* inner = wrapped_by(*node)) return expression(inner);

  if (const auto* each = dyn_cast<CastExpr>(node)) return conversion(*each);
  if (const auto* each = dyn_cast<DeclRefExpr>(node); each && each->isGLValue())
    return name(*each->getDecl());
  if (const auto* each = dyn_cast<MemberExpr>(node)) return access(*each);
  if (const auto* each = dyn_cast<CallExpr>(node)) return call(*each, nullptr);
  if (const auto* each = dyn_cast<UnaryOperator>(node)) return unary(*each);
  if (const auto* each = dyn_cast<BinaryOperator>(node)) return binary(*each);
  if (const auto* each = dyn_cast<ConditionalOperator>(node)) {
    return make(Kind::choose, {expression(each->getCond()), expression(each->getTrueExpr()),
                               expression(each->getFalseExpr())});
  }
  if (const auto* each = dyn_cast<ArraySubscriptExpr>(node)) {
    const Node* base = expression(each->getBase());
    return advance(base, expression(each->getIdx()), each->getType());
  }
  if (const auto* each = dyn_cast<MaterializeTemporaryExpr>(node))
    return temporary(each->getSubExpr(), each->getExtendingDecl() != nullptr);
  if (isa<CXXThisExpr>(node)) return this_;
  if (const auto* each = dyn_cast<InitListExpr>(node))
    return each->getNumInits() == 1 ? expression(each->getInit(0)) : constant(0);
  if (isa<ImplicitValueInitExpr, CXXScalarValueInitExpr, CXXNullPtrLiteralExpr>(node))
    return constant(0);
  if (isa<FloatingLiteral, StringLiteral, PredefinedExpr, SourceLocExpr>(node)) return unknown();
  if (const Node* known = fold(*node)) return known;
  return node->HasSideEffects(ast_) ? lost(*node, "this kind of expression") : unknown();
}

}  // namespace stoker::check

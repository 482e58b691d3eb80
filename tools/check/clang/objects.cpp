// The lowering of calls, and of expressions that make an object of a class or an array.

#include <clang/Basic/Builtins.h>

#include "tools/check/clang/lowering.hpp"

namespace stoker::check {
namespace {

using namespace clang;

bool gives_its_argument(const FunctionDecl& callee) {
  return llvm::is_contained(
      {Builtin::BImove, Builtin::BImove_if_noexcept, Builtin::BIforward, Builtin::BIas_const,
       Builtin::BIaddressof, Builtin::BI__addressof, Builtin::BI__builtin_addressof,
       Builtin::BI__builtin_launder, Builtin::BI__builtin_expect},
      static_cast<int>(callee.getBuiltinID()));
}

bool is_named(const NamedDecl& declaration, llvm::StringRef name) {
  return declaration.getIdentifier() != nullptr && declaration.getName() == name;
}

// The vector function that a call runs, directly or through asc_vf_call. Else null.
const FunctionDecl* vector_function_of(const FunctionDecl& callee) {
  if (is_annotated(callee, "stoker.registers")) return &callee;
  const TemplateArgumentList* arguments = callee.getTemplateSpecializationArgs();
  if (!is_named(callee, "asc_vf_call") || arguments == nullptr ||
      arguments->get(0).getKind() != TemplateArgument::Declaration) {
    return nullptr;
  }
  return arguments->get(0).getAsDecl()->getAsFunction();
}

// Null unless it can be followed.
const FunctionDecl* definition_of(const FunctionDecl& callee) {
  const FunctionDecl* definition = nullptr;
  const bool is_sound = callee.hasBody(definition) && definition->getBody() != nullptr &&
                        !definition->isInvalidDecl() && !definition->isVariadic();
  return is_sound ? definition : nullptr;
}

}  // namespace

const Node* BodyLowering::initialize(const Node* to, QualType type, const Expr* value) {
  if (!is_aggregate(type)) return store(to, expression(value));
  // An initializer that does not compile may have another type, or none.
  if (value->containsErrors()) return sequence({fill(to, type, {}), aggregate(to, value)});
  return aggregate(to, value);
}

const Node* BodyLowering::initialize(const Node* object, const FieldDecl& field,
                                     const Expr* value) {
  if (!isa<CXXDefaultInitExpr>(value))
    return initialize(member(object, field), field.getType(), value);
  // A tensor or a queue that is set up on only some paths is used on only those.
  const bool is_placeholder =
      is_named(*field.getParent(), "Span") ? !is_named(field, "valid") : is_named(field, "number_");
  if (is_placeholder && lowering_.sources.origin_of(field.getLocation()) == Origin::model)
    return store(member(object, field), constant(Scalar{.kind = Scalar::Kind::unset}));
  const Node* outer = std::exchange(this_, object);
  const Node* node = initialize(member(object, field), field.getType(), value);
  this_ = outer;
  return node;
}

const Node* BodyLowering::list(const Node* to, QualType type, llvm::ArrayRef<Expr*> items,
                               const Expr* filler, const FieldDecl* union_member) {
  Nodes steps;
  if (const ConstantArrayType* array = ast_.getAsConstantArrayType(type)) {
    const QualType element = array->getElementType();
    for (std::uint64_t i = 0; i < array->getZExtSize() && cells_of(type) > 0; ++i) {
      if (const Expr* item = i < items.size() ? items[i] : filler)
        steps.push_back(initialize(offset(to, i * cells_of(element)), element, item));
    }
    return sequence(std::move(steps));
  }
  const CXXRecordDecl* record = type->getAsCXXRecordDecl();
  if (record == nullptr || (record->isUnion() && (union_member == nullptr || items.empty())))
    return fill(to, type, Scalar::constant(0));
  if (record->isUnion()) return initialize(to, *union_member, items.front());
  const auto* item = items.begin();
  for (const CXXBaseSpecifier& base : record->bases()) {
    if (item == items.end()) break;
    steps.push_back(aggregate(offset(to, lowering_.offset_of(*record, base.getType())), *item++));
  }
  for (const FieldDecl* field : record->fields()) {
    if (item == items.end() || field->isUnnamedBitField()) continue;
    const std::string outer = std::exchange(subject_, field->getNameAsString());
    steps.push_back(initialize(to, *field, *item++));
    subject_ = outer;
  }
  return sequence(std::move(steps));
}

const Node* BodyLowering::construct(const Node* to, const CXXConstructExpr& construction) {
  const CXXConstructorDecl& constructor = *construction.getConstructor();
  const QualType type = construction.getType();
  if (constructor.isTrivial() && constructor.isCopyOrMoveConstructor())
    return make(Kind::copy, {to, expression(construction.getArg(0))}, cells_of(type));
  Nodes steps = {
      fill(to, type, construction.requiresZeroInitialization() ? Scalar::constant(0) : Scalar{})};
  const CallSite* where =
      site(construction.getLocation(), constructor.getParent()->getNameAsString());
  const std::uint32_t each = cells_of(ast_.getBaseElementType(type));
  for (std::uint32_t cell = 0; cell < cells_of(type) && !constructor.isTrivial(); cell += each) {
    Nodes arguments;
    for (const Expr* argument : construction.arguments()) arguments.push_back(expression(argument));
    steps.push_back(invoke(constructor, offset(to, cell), nullptr, std::move(arguments), where));
  }
  return sequence(std::move(steps));
}

const Node* BodyLowering::aggregate(const Node* to, const Expr* value) {
  const QualType type = value->getType();
  if (value->isInstantiationDependent() || value->containsErrors()) {
    const Node* report = lost(*value, "code that does not compile");
    return type.isNull() ? report : sequence({fill(to, type, {}), report});
  }
  if (const auto* whole = dyn_cast<ExprWithCleanups>(value)) return with_cleanups(*whole, to);
  if (isa<StringLiteral>(value)) return fill(to, type, {});
  if (value->isGLValue()) return make(Kind::copy, {to, expression(value)}, cells_of(type));
  if (const Expr* inner = wrapped_by(*value)) return aggregate(to, inner);

  if (const auto* each = dyn_cast<CXXConstructExpr>(value)) return construct(to, *each);
  if (const auto* each = dyn_cast<CallExpr>(value)) return call(*each, to);
  if (const auto* each = dyn_cast<InitListExpr>(value))
    return list(to, type, each->inits(), each->getArrayFiller(),
                each->getInitializedFieldInUnion());
  if (const auto* each = dyn_cast<CXXParenListInitExpr>(value))
    return list(to, type, each->getInitExprs(), each->getArrayFiller(),
                each->getInitializedFieldInUnion());
  if (const auto* each = dyn_cast<LambdaExpr>(value))
    return list(to, type, {each->capture_init_begin(), each->capture_init_end()}, nullptr, nullptr);
  if (isa<ImplicitValueInitExpr, CXXScalarValueInitExpr>(value))
    return fill(to, type, Scalar::constant(0));
  if (const auto* each = dyn_cast<ConditionalOperator>(value)) {
    return make(Kind::choose, {expression(each->getCond()), aggregate(to, each->getTrueExpr()),
                               aggregate(to, each->getFalseExpr())});
  }
  if (const auto* each = dyn_cast<BinaryOperator>(value); each && each->isCommaOp())
    return sequence({expression(each->getLHS()), aggregate(to, each->getRHS())});
  if (const auto* each = dyn_cast<ArrayInitLoopExpr>(value))
    return aggregate(to, each->getCommonExpr()->getSourceExpr());
  if (const auto* each = dyn_cast<CXXInheritedCtorInitExpr>(value)) {
    Nodes arguments;
    for (std::uint32_t i = 0; i < function_.getNumParams(); ++i)
      arguments.push_back(load(make(Kind::local, {}, Routine::kFirstParameter + i)));
    return invoke(*each->getConstructor(), to, nullptr, std::move(arguments), nullptr);
  }
  if (const auto* each = dyn_cast<CXXStdInitializerListExpr>(value)) {
    const QualType array = each->getSubExpr()->getType();
    return sequence(
        {store(to, make(Kind::decay, {expression(each->getSubExpr())}, cells_of(array))),
         store(offset(to, 1), constant(ast_.getAsConstantArrayType(array)->getSExtSize()))});
  }
  if (const auto* each = dyn_cast<CastExpr>(value)) {
    if (each->getCastKind() == CK_LValueToRValue) return aggregate(to, each->getSubExpr());
    return sequence({expression(each->getSubExpr()), fill(to, type, {})});
  }
  const Node* anything = fill(to, type, {});
  return value->HasSideEffects(ast_) ? sequence({anything, lost(*value, "this kind of expression")})
                                     : anything;
}

const Node* BodyLowering::temporary(const Expr* value, bool outlives_statement) {
  const Node* address = slot(cells_of(value->getType()));
  const Node* made = initialize(address, value->getType(), value);
  if (const Node* destructor = destroy(address, value->getType()))
    (outlives_statement ? destructors_ : temporaries_).push_back(destructor);
  return made->kind == Kind::store ? made : sequence({made, address});
}

// `to` is null unless the expression initializes an object.
const Node* BodyLowering::with_cleanups(const ExprWithCleanups& whole, const Node* to) {
  Nodes outer = std::exchange(temporaries_, {});
  const Node* value = to ? aggregate(to, whole.getSubExpr()) : expression(whole.getSubExpr());
  const Nodes destructors = std::exchange(temporaries_, std::move(outer));
  if (destructors.empty()) return value;
  const Node* kept = slot();
  Nodes steps = {store(kept, value)};
  steps.insert(steps.end(), destructors.rbegin(), destructors.rend());
  steps.push_back(load(kept));
  return sequence(std::move(steps));
}

const Node* BodyLowering::invoke(const FunctionDecl& callee, const Node* object, const Node* result,
                                 Nodes arguments, const CallSite* site) {
  const FunctionDecl* definition = definition_of(callee);
  if (definition == nullptr) {
    const bool is_lacked = lowering_.sources.origin_of(callee.getLocation()) == Origin::model &&
                           !callee.isInvalidDecl();
    Node* node = make(Kind::lost);
    node->site = site;
    node->text = callee.getNameAsString() + (is_lacked ? ", which Stoker's Ascend C headers lack"
                                             : callee.isInvalidDecl()
                                                 ? ", whose body has code that does not compile"
                                                 : ", which has no body here");
    arguments.push_back(node);
    return sequence(std::move(arguments));
  }
  arguments.insert(arguments.begin(), {object ? object : unknown(), result ? result : unknown()});
  Node* node = make(Kind::call, std::move(arguments));
  node->function = lowering_.function_of(*definition);
  node->site = site;
  return node;
}

const Node* BodyLowering::call_machine(std::string method, const CallExpr& call, const Node* result,
                                       const FunctionDecl* shown) {
  Node* node = make(Kind::machine, {result ? result : unknown()});
  node->shapes = {result ? &lowering_.shape_of(call.getType()) : nullptr};
  for (const Expr* argument : call.arguments()) {
    const QualType type = argument->getType();
    const Node* value = expression(argument);
    node->operands.push_back(argument->isGLValue() && !is_aggregate(type) ? load(value) : value);
    node->shapes.push_back(is_aggregate(type) ? &lowering_.shape_of(type) : nullptr);
  }
  node->site = site(call.getExprLoc(), shown != nullptr ? shown->getNameAsString() : method);
  node->text = std::move(method);
  return node;
}

// A function of the C library or of the compiler, or one that only computes with floats.
const Node* BodyLowering::call_without_body(const FunctionDecl& callee, const CallExpr& call,
                                            const Node* result) {
  Nodes steps;
  for (const Expr* argument : call.arguments()) {
    const QualType type = argument->getType();
    const bool is_written = type->isPointerType() && !type->getPointeeType().isConstQualified();
    const Expr* pointer = argument->IgnoreParenCasts();
    const Type* pointee = pointer->getType()->getPointeeOrArrayElementType();
    steps.push_back(is_written ? forget(expression(argument), QualType(pointee, 0))
                               : expression(argument));
  }
  if (result != nullptr) steps.push_back(fill(result, call.getType(), {}));
  steps.push_back(callee.isNoReturn() ? make(Kind::trap) : unknown());
  return sequence(std::move(steps));
}

const CallSite* BodyLowering::site_of(const CallExpr& call, const FunctionDecl& callee) {
  const auto* name = dyn_cast<DeclRefExpr>(call.getCallee()->IgnoreParenImpCasts());
  std::string subject = subject_;
  if (is_named(callee, "InitBuffer") && call.getNumArgs() > 0) {
    // A helper that returns the buffer leaves naming it to its caller.
    const bool is_handed_on = isa<DeclRefExpr>(call.getArg(0)->IgnoreParenImpCasts()) &&
                              !function_.getReturnType()->isVoidType();
    subject = is_handed_on ? "" : lowering_.sources.text_of(call.getArg(0)->getSourceRange());
  }
  std::swap(subject, subject_);
  const bool is_lambda =
      isa<CXXMethodDecl>(callee) && cast<CXXMethodDecl>(callee).getParent()->isLambda();
  const CallSite* made = site(name && !is_lambda ? name->getLocation() : call.getExprLoc(),
                              is_lambda ? "a lambda" : callee.getNameAsString());
  subject_ = std::move(subject);
  return made;
}

const Node* BodyLowering::call(const CallExpr& call, const Node* result) {
  const FunctionDecl* callee = call.getDirectCallee();
  if (callee == nullptr) {
    const Node* anything = result ? fill(result, call.getType(), {}) : unknown();
    return sequence({anything, lost(call, "a call through a pointer")});
  }
  if (gives_its_argument(*callee)) return expression(call.getArg(0));
  const bool is_builtin = callee->getBuiltinID() != 0;
  if (const Node* known = callee->isConstexpr() || is_builtin ? fold(call) : nullptr) return known;

  const auto* method = dyn_cast<CXXMethodDecl>(callee);
  const Origin origin = lowering_.sources.origin_of(callee->getLocation());
  if (origin == Origin::model && method &&
      (is_named(*method->getParent(), "Machine") || is_named(*method->getParent(), "RawMachine"))) {
    if (is_named(*callee, "copy_registers")) return constant(Scalar::address(0));
    return call_machine(callee->getNameAsString(), call, result);
  }
  if (const FunctionDecl* function = vector_function_of(*callee)) {
    const bool has_threads = is_annotated(*function, "stoker.threads");
    return call_machine(has_threads ? "run_threads" : "run_registers", call, nullptr, function);
  }
  if (is_named(*callee, "__assert_fail") ||
      (origin == Origin::model && is_named(*callee, "fail") && call.getNumArgs() == 1)) {
    return sequence({call_machine(origin == Origin::model ? "fail" : "assert", call, nullptr),
                     make(Kind::trap)});
  }
  const bool is_float_format =
      origin == Origin::model && (is_named(*callee, "encode") || is_named(*callee, "decode"));
  const bool is_assignment = method && method->isTrivial() && call.getNumArgs() > 0;
  if (is_float_format ||
      (!is_assignment && !callee->hasBody() && (is_builtin || origin == Origin::toolkit)))
    return call_without_body(*callee, call, result);

  const Expr* object = nullptr;
  llvm::ArrayRef<const Expr*> given(call.getArgs(), call.getNumArgs());
  if (const auto* on_member = dyn_cast<CXXMemberCallExpr>(&call)) {
    object = on_member->getImplicitObjectArgument();
  } else if (method != nullptr && isa<CXXOperatorCallExpr>(call)) {
    object = given.consume_front();
  }
  if (method != nullptr && method->isVirtual()) return lost(call, "a virtual call");

  const std::string outer = subject_;
  const bool assigns = method && method->getOverloadedOperator() == OO_Equal;
  if (assigns) subject_ = lowering_.sources.text_of(object->getSourceRange());
  const Node* self = object ? expression(object) : nullptr;
  Nodes arguments;
  for (const Expr* argument : given) arguments.push_back(expression(argument));
  subject_ = outer;
  if (is_assignment)
    return make(Kind::copy, {self, arguments.front()}, cells_of(given.front()->getType()));
  if (method != nullptr && method->isTrivial()) return self;  // A destructor.
  Nodes steps = {invoke(*callee, self, result, std::move(arguments), site_of(call, *callee))};
  if (definition_of(*callee) != nullptr) return steps.front();
  forget_writes(&call, steps);
  if (result != nullptr) steps.push_back(fill(result, call.getType(), {}));
  steps.push_back(unknown());
  return sequence(std::move(steps));
}

}  // namespace stoker::check

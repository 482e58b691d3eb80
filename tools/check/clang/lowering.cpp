#include "tools/check/clang/lowering.hpp"

#include <algorithm>

namespace stoker::check {
namespace {

using namespace clang;

constexpr std::uint64_t kMaxArrayCells = 2048;

// Whether the union only gives one number several names.
bool is_alias_union(const RecordDecl& record, const ASTContext& ast) {
  return llvm::all_of(record.fields(), [&](const FieldDecl* field) {
    return ast.hasSameType(field->getType(), record.field_begin()->getType());
  });
}

}  // namespace

Entry Lowering::entry_of(const FunctionDecl& kernel) {
  const FunctionDecl* definition = nullptr;
  if (!kernel.hasBody(definition) || definition->isInvalidDecl()) return {};
  Entry entry{function_of(*definition)};
  for (const ParmVarDecl* parameter : definition->parameters()) {
    const QualType type = parameter->getType();
    entry.struct_cells.push_back(type->isRecordType() ? shape_of(type).cells : 0);
  }
  while (!pending_.empty()) {
    const FunctionDecl* next = pending_.back();
    pending_.pop_back();
    const BodyLowering body(*this, *next, *functions_[next]);
  }
  return entry;
}

const Routine* Lowering::function_of(const FunctionDecl& definition) {
  Routine*& function = functions_[&definition];
  if (function == nullptr) {
    function = &program.functions.emplace_back();
    pending_.push_back(&definition);
  }
  return function;
}

const Shape& Lowering::shape_of(const CXXRecordDecl& record) {
  if (const auto known = shapes_.find(&record); known != shapes_.end()) return *known->second;
  Shape& shape = program.shapes.emplace_back(record.getNameAsString(), 0);
  shapes_[&record] = &shape;
  for (const CXXBaseSpecifier& base : record.bases()) shape.cells += shape_of(base.getType()).cells;
  for (const FieldDecl* field : record.fields()) {
    if (field->isBitField() || (record.isUnion() && !is_alias_union(record, ast))) continue;
    const Shape& part = shape_of(field->getType());
    const std::uint32_t offset = record.isUnion() ? 0 : shape.cells;
    field_offsets_[field] = offset;
    shape.fields.push_back({field->getNameAsString(), offset, &part});
    shape.cells = offset + part.cells;
  }
  shape.cells = std::max(1U, shape.cells);
  return shape;
}

const Shape& Lowering::shape_of(QualType type) {
  if (const CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
    const bool is_sound = record->hasDefinition() && !record->isInvalidDecl();
    return is_sound ? shape_of(*record->getDefinition()) : *scalar_;
  }
  if (!type->isArrayType()) return *scalar_;
  const Shape*& shape = shapes_[type.getCanonicalType().getTypePtr()];
  if (shape == nullptr) {
    const ConstantArrayType* array = ast.getAsConstantArrayType(type);
    const std::uint64_t cells = array ? std::min(array->getZExtSize(), kMaxArrayCells + 1) *
                                            shape_of(array->getElementType()).cells
                                      : 0;
    shape = &program.shapes.emplace_back("", cells <= kMaxArrayCells ? cells : 0);
  }
  return *shape;
}

std::optional<std::uint32_t> Lowering::offset_of(const FieldDecl& field) {
  if (const auto* record = dyn_cast<CXXRecordDecl>(field.getParent());
      record && !record->isInvalidDecl())
    shape_of(*record);
  const auto known = field_offsets_.find(&field);
  return known == field_offsets_.end() ? std::nullopt : std::optional(known->second);
}

std::uint32_t Lowering::offset_of(const CXXRecordDecl& derived, QualType base) {
  std::uint32_t offset = 0;
  for (const CXXBaseSpecifier& other : derived.bases()) {
    if (ast.hasSameUnqualifiedType(other.getType(), base)) break;
    offset += shape_of(other.getType()).cells;
  }
  return offset;
}

Scalar Lowering::text(llvm::StringRef characters) {
  program.texts.emplace_back(characters);
  return {.kind = Scalar::Kind::text, .bits = program.texts.size() - 1};
}

void Lowering::write_constant(const APValue& value, QualType type, std::size_t cell) {
  if (shape_of(type).cells == 0) return;
  if (value.isInt() && value.getInt().getBitWidth() <= 64) {
    const llvm::APSInt& number = value.getInt();
    program.constants[cell] = Scalar::constant(number.extend(64).getZExtValue());
  } else if (value.isLValue() && value.isNullPointer()) {
    program.constants[cell] = Scalar::constant(0);
  } else if (value.isLValue() && value.hasLValuePath() && value.getLValuePath().empty()) {
    const auto* target = value.getLValueBase().dyn_cast<const ValueDecl*>();
    const Scalar address = target ? address_of(*target) : Scalar{};
    program.constants[cell] = address;
  } else if (value.isArray()) {
    const QualType element = ast.getAsArrayType(type)->getElementType();
    for (unsigned i = 0; i < value.getArraySize(); ++i) {
      write_constant(i < value.getArrayInitializedElts() ? value.getArrayInitializedElt(i)
                                                         : value.getArrayFiller(),
                     element, cell + std::size_t{i} * shape_of(element).cells);
    }
  } else if (value.isUnion() && value.getUnionField() && offset_of(*value.getUnionField())) {
    write_constant(value.getUnionValue(), value.getUnionField()->getType(), cell);
  } else if (value.isStruct()) {
    const CXXRecordDecl& record = *type->getAsCXXRecordDecl()->getDefinition();
    for (const auto& [index, base] : llvm::enumerate(record.bases()))
      write_constant(value.getStructBase(index), base.getType(),
                     cell + offset_of(record, base.getType()));
    for (const FieldDecl* field : record.fields()) {
      if (const auto offset = offset_of(*field))
        write_constant(value.getStructField(field->getFieldIndex()), field->getType(),
                       cell + *offset);
    }
  }
}

Scalar Lowering::address_of(const ValueDecl& declaration) {
  const auto [known, is_new] = addresses_.try_emplace(declaration.getCanonicalDecl());
  if (!is_new) return known->second;
  const APValue* value = nullptr;
  QualType type = declaration.getType();
  if (const auto* object = dyn_cast<TemplateParamObjectDecl>(&declaration)) {
    value = &object->getValue();
  } else if (const auto* variable = dyn_cast<VarDecl>(&declaration);
             variable && (type.isConstant(ast) || type->isReferenceType()) &&
             !isa<ParmVarDecl>(variable)) {
    const Expr* initializer = variable->getAnyInitializer(variable);
    if (initializer && !initializer->isValueDependent()) {
      value = variable->evaluateValue();
      type = variable->getType();
    }
  }
  if (value == nullptr) return {};
  const std::size_t cell = program.constants.size();
  program.constants.resize(cell + shape_of(type).cells);
  known->second = Scalar::address(Program::kFirstConstant + cell);
  write_constant(*value, type, cell);
  if (type->isReferenceType()) known->second = program.constants[cell];
  return known->second;
}

BodyLowering::BodyLowering(Lowering& lowering, const FunctionDecl& function, Routine& result)
    : lowering_(lowering),
      ast_(lowering.ast),
      function_(function),
      result_(result),
      has_sites_(lowering.sources.origin_of(function.getLocation()) < Origin::toolkit) {
  this_ = load(slot());
  slot();  // Routine::kResult
  for (const ParmVarDecl* parameter : function.parameters()) {
    const QualType type = parameter->getType();
    addresses_[parameter] = type->isReferenceType() || is_aggregate(type) ? load(slot()) : slot();
  }
  const Node* first = prologue();
  const Node* body = statement(function.getBody());
  result.body = sequence({first, body, unwind(0, unknown())});
}

Node* BodyLowering::make(Kind kind, Nodes operands, std::uint32_t size) {
  return &lowering_.program.nodes.emplace_back(
      Node{.kind = kind, .size = size, .operands = std::move(operands)});
}

const Node* BodyLowering::constant(const Scalar& value) {
  Node* node = make(Kind::constant);
  node->value = value;
  return node;
}

const Node* BodyLowering::fill(const Node* to, QualType type, const Scalar& value) {
  Node* node = make(Kind::fill, {to}, cells_of(type));
  node->value = value;
  return node;
}

const Node* BodyLowering::offset(const Node* address, std::int64_t cells) {
  if (address->kind == Kind::local) return make(Kind::local, {}, address->size + cells);
  if (address->kind == Kind::offset)
    return make(Kind::offset, address->operands, address->size + cells);
  return make(Kind::offset, {address}, cells);
}

const Node* BodyLowering::member(const Node* object, const FieldDecl& field) {
  const auto cells = lowering_.offset_of(field);
  return cells ? offset(object, *cells) : sequence({object, unknown()});
}

const Node* BodyLowering::compute(Operator op, const Node* a, const Node* b, IntegerType type) {
  Node* node = make(Kind::compute, {a, b});
  node->op = op;
  node->type = type;
  return node;
}

const Node* BodyLowering::lost(const Stmt& where, std::string what) {
  Node* node = make(Kind::lost);
  node->site = site(where.getBeginLoc(), {});
  node->text = std::move(what);
  Nodes steps;
  forget_writes_within(&where, steps);
  steps.push_back(node);
  return sequence(std::move(steps));
}

const Node* BodyLowering::slot(std::uint32_t cells) {
  const Node* address = make(Kind::local, {}, next_cell_);
  next_cell_ += cells;
  result_.cells = std::max(result_.cells, next_cell_);
  return address;
}

const CallSite* BodyLowering::site(SourceLocation location, std::string callee) {
  if (!has_sites_ || lowering_.sources.origin_of(location) >= Origin::toolkit) return nullptr;
  return &lowering_.program.sites.emplace_back(lowering_.sources.place_of(location),
                                               std::move(callee), subject_);
}

// A lambda's captures, a constructor's initializers, and the members that a destructor ends with.
const Node* BodyLowering::prologue() {
  const auto* method = dyn_cast<CXXMethodDecl>(&function_);
  if (method == nullptr) return unknown();
  const CXXRecordDecl& record = *method->getParent();
  if (record.isLambda() && method->getOverloadedOperator() == OO_Call) {
    llvm::DenseMap<const ValueDecl*, FieldDecl*> captures;
    FieldDecl* captured_this = nullptr;
    record.getCaptureFields(captures, captured_this);
    for (const auto& [variable, field] : captures) {
      const Node* address = member(this_, *field);
      addresses_[variable] = field->getType()->isReferenceType() ? load(address) : address;
    }
    if (captured_this != nullptr) {
      const Node* address = member(this_, *captured_this);
      this_ = captured_this->getType()->isPointerType() ? load(address) : address;
    }
  }
  if (isa<CXXDestructorDecl>(method) && !record.isUnion()) {
    for (const CXXBaseSpecifier& base : record.bases())
      destructors_.push_back(
          destroy(offset(this_, lowering_.offset_of(record, base.getType())), base.getType()));
    for (const FieldDecl* field : record.fields())
      destructors_.push_back(destroy(member(this_, *field), field->getType()));
    std::erase(destructors_, nullptr);
  }

  Nodes steps;
  const auto* constructor = dyn_cast<CXXConstructorDecl>(method);
  if (constructor == nullptr) return unknown();
  for (const CXXCtorInitializer* part : constructor->inits()) {
    const Node* object = this_;
    if (const FieldDecl* field = part->getAnyMember()) {
      if (const IndirectFieldDecl* nested = part->getIndirectMember()) {
        for (const NamedDecl* outer : nested->chain().drop_back())
          object = member(object, *cast<FieldDecl>(outer));
      }
      subject_ = field->getNameAsString();
      steps.push_back(initialize(object, *field, part->getInit()));
      subject_.clear();
      continue;
    }
    if (part->isBaseInitializer())
      object = offset(this_, lowering_.offset_of(record, QualType(part->getBaseClass(), 0)));
    steps.push_back(aggregate(object, part->getInit()));
  }
  return sequence(std::move(steps));
}

// Null if there is nothing to do.
const Node* BodyLowering::destroy(const Node* object, QualType type) {
  const CXXRecordDecl* record = ast_.getBaseElementType(type)->getAsCXXRecordDecl();
  if (record == nullptr || !record->hasDefinition() || record->hasTrivialDestructor() ||
      record->getDestructor() == nullptr) {
    return nullptr;
  }
  Nodes steps;
  const std::uint32_t each = cells_of(ast_.getBaseElementType(type));
  for (std::uint32_t end = cells_of(type); end > 0; end -= each)
    steps.push_back(
        invoke(*record->getDestructor(), offset(object, end - each), nullptr, {}, nullptr));
  return sequence(std::move(steps));
}

const Node* BodyLowering::unwind(std::size_t depth, const Node* last) {
  if (depth == destructors_.size()) return last;
  Nodes steps(destructors_.rbegin(), destructors_.rend() - depth);
  steps.push_back(last);
  return sequence(std::move(steps));
}

template <typename Build>
const Node* BodyLowering::scoped(const Build& build) {
  const std::size_t depth = destructors_.size();
  const std::uint32_t first_cell = next_cell_;
  Nodes steps = build();
  if (depth < destructors_.size()) steps.push_back(unwind(depth, unknown()));
  destructors_.resize(depth);
  next_cell_ = first_cell;
  return steps.size() == 1 ? steps.front() : sequence(std::move(steps));
}

const Node* BodyLowering::declare(const VarDecl& variable) {
  if (variable.isInvalidDecl()) return unknown();
  if (!variable.hasLocalStorage()) {
    const Expr* value = variable.getInit();
    const bool runs = value && !variable.hasConstantInitialization() && value->HasSideEffects(ast_);
    return runs ? lost(*value, "the initializer of a static variable") : unknown();
  }
  if (variable.isConstexpr() && !isa<DecompositionDecl>(variable)) return unknown();
  const QualType type = variable.getType();
  const Node* address = slot(cells_of(type));
  addresses_[&variable] = type->isReferenceType() ? load(address) : address;
  const std::string outer = std::exchange(subject_, variable.getNameAsString());
  Nodes steps = {variable.getInit() ? initialize(address, type, variable.getInit())
                                    : fill(address, type, {})};
  subject_ = outer;
  if (const Node* destructor = destroy(address, type)) destructors_.push_back(destructor);
  if (const auto* whole = dyn_cast<DecompositionDecl>(&variable)) {
    for (const BindingDecl* binding : whole->bindings()) {
      if (const VarDecl* holder = binding->getHoldingVar()) steps.push_back(declare(*holder));
    }
  }
  return steps.size() == 1 ? steps.front() : sequence(std::move(steps));
}

const Node* BodyLowering::branch(const IfStmt& branch) {
  return scoped([&] {
    Nodes steps = {statement(branch.getInit()), statement(branch.getConditionVariableDeclStmt())};
    const Node* condition = fold(*branch.getCond());
    const auto side = [&](const Stmt* body) {
      return scoped([&] { return Nodes{statement(body)}; });
    };
    if (condition != nullptr) {
      steps.push_back(side(condition->value.truth() == true ? branch.getThen() : branch.getElse()));
    } else {
      steps.push_back(make(Kind::choose, {expression(branch.getCond()), side(branch.getThen()),
                                          side(branch.getElse())}));
    }
    return steps;
  });
}

const Node* BodyLowering::loop(Kind kind, const Stmt* declaration, const Expr* condition,
                               const std::vector<const Stmt*>& body, const Expr* step) {
  const Node* first = declaration ? statement(declaration) : nullptr;
  const std::uint32_t lasting_cells = next_cell_;
  const Node* test = condition ? fold(*condition) : constant(1);
  if (test == nullptr) test = expression(condition);
  if (first != nullptr) test = sequence({first, test});

  const std::size_t outer_break = std::exchange(break_depth_, destructors_.size());
  const std::size_t outer_continue = std::exchange(continue_depth_, destructors_.size());
  const Node* turn = scoped([&] {
    Nodes steps;
    for (const Stmt* part : body) steps.push_back(statement(part));
    return steps;
  });
  break_depth_ = outer_break;
  continue_depth_ = outer_continue;
  return make(kind, {test, turn, statement(step)}, lasting_cells);
}

const Node* BodyLowering::select(const SwitchStmt& selection) {
  Nodes operands = {expression(selection.getCond())};
  const std::size_t outer_break = std::exchange(break_depth_, destructors_.size());
  const auto* block = dyn_cast<CompoundStmt>(selection.getBody());
  std::vector<const Stmt*> parts = {selection.getBody()};
  if (block != nullptr) parts.assign(block->body_begin(), block->body_end());
  for (const Stmt* part : parts) {
    for (; isa<SwitchCase>(part); part = cast<SwitchCase>(part)->getSubStmt()) {
      Node* label = make(Kind::label);
      const auto* one = dyn_cast<CaseStmt>(part);
      const Node* value = one && !one->caseStmtIsGNURange() ? fold(*one->getLHS()) : nullptr;
      if (value != nullptr) label->value = value->value;
      operands.push_back(label);
    }
    operands.push_back(statement(part));
  }
  destructors_.resize(std::exchange(break_depth_, outer_break));
  return make(Kind::select, std::move(operands));
}

const Node* BodyLowering::give(const ReturnStmt& statement) {
  const Expr* value = statement.getRetValue();
  if (value != nullptr && is_aggregate(function_.getReturnType())) {
    const Node* made = aggregate(load(make(Kind::local, {}, Routine::kResult)), value);
    return sequence({made, unwind(0, make(Kind::give, {unknown()}))});
  }
  const Node* result = value ? expression(value) : unknown();
  if (destructors_.empty()) return make(Kind::give, {result});
  const Node* kept = slot();
  return sequence({store(kept, result), unwind(0, make(Kind::give, {load(kept)}))});
}

const Node* BodyLowering::statement(const Stmt* node) {
  if (node == nullptr || isa<NullStmt>(node)) return unknown();
  if (const auto* value = dyn_cast<Expr>(node))
    return scoped([&] { return Nodes{expression(value)}; });
  if (const auto* block = dyn_cast<CompoundStmt>(node)) {
    return scoped([&] {
      Nodes steps;
      SourceLocation last = block->getLBracLoc();
      for (const Stmt* part : block->body()) {
        forget_assigned(last, part->getBeginLoc(), steps);
        steps.push_back(statement(part));
        last = isa<Expr, DeclStmt>(part) ? part->getEndLoc() : part->getBeginLoc();
      }
      forget_assigned(last, block->getRBracLoc(), steps);
      return steps;
    });
  }
  if (const auto* declarations = dyn_cast<DeclStmt>(node)) {
    Nodes steps;
    for (const Decl* declaration : declarations->decls()) {
      if (const auto* variable = dyn_cast<VarDecl>(declaration))
        steps.push_back(declare(*variable));
    }
    return steps.size() == 1 ? steps.front() : sequence(std::move(steps));
  }
  if (const auto* each = dyn_cast<IfStmt>(node); each && each->getCond()) return branch(*each);
  if (const auto* each = dyn_cast<ForStmt>(node)) {
    return scoped([&] {
      return Nodes{statement(each->getInit()),
                   loop(Kind::loop, each->getConditionVariableDeclStmt(), each->getCond(),
                        {each->getBody()}, each->getInc())};
    });
  }
  if (const auto* each = dyn_cast<CXXForRangeStmt>(node); each && each->getCond()) {
    return scoped([&] {
      return Nodes{statement(each->getInit()), statement(each->getRangeStmt()),
                   statement(each->getBeginStmt()), statement(each->getEndStmt()),
                   loop(Kind::loop, nullptr, each->getCond(),
                        {each->getLoopVarStmt(), each->getBody()}, each->getInc())};
    });
  }
  if (const auto* each = dyn_cast<WhileStmt>(node)) {
    return scoped([&] {
      return Nodes{loop(Kind::loop, each->getConditionVariableDeclStmt(), each->getCond(),
                        {each->getBody()}, nullptr)};
    });
  }
  if (const auto* each = dyn_cast<DoStmt>(node)) {
    return scoped([&] {
      return Nodes{
          loop(Kind::loop_body_first, nullptr, each->getCond(), {each->getBody()}, nullptr)};
    });
  }
  if (const auto* each = dyn_cast<SwitchStmt>(node)) {
    return scoped([&] {
      return Nodes{statement(each->getInit()), statement(each->getConditionVariableDeclStmt()),
                   select(*each)};
    });
  }
  if (isa<BreakStmt>(node)) return unwind(break_depth_, make(Kind::leave));
  if (isa<ContinueStmt>(node)) return unwind(continue_depth_, make(Kind::next));
  if (const auto* each = dyn_cast<ReturnStmt>(node)) return give(*each);
  if (const auto* each = dyn_cast<AttributedStmt>(node)) return statement(each->getSubStmt());
  if (const auto* each = dyn_cast<LabelStmt>(node)) return statement(each->getSubStmt());
  if (isa<GotoStmt>(node)) return sequence({lost(*node, "a goto"), make(Kind::trap)});
  return lost(*node, isa<AsmStmt>(node) ? "inline assembly" : "this kind of statement");
}

}  // namespace stoker::check

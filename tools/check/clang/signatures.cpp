#include "tools/check/clang/signatures.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace stoker::check {
namespace {

using namespace clang;

struct NarrowType {
  std::string_view name;
  const char* element;
  std::uint32_t lanes = 1;
};

// As CUDA, Ascend C, CUTLASS and PyTorch call them.
constexpr NarrowType kNarrowTypes[] = {
    {"__half", "f16"},
    {"half", "f16"},
    {"half_t", "f16"},
    {"Half", "f16"},
    {"__half_raw", "f16"},
    {"__half2", "f16", 2},
    {"__nv_bfloat16", "bf16"},
    {"bfloat16_t", "bf16"},
    {"BFloat16", "bf16"},
    {"__nv_bfloat16_raw", "bf16"},
    {"__nv_bfloat162", "bf16", 2},
    {"__nv_fp8_e4m3", "f8e4m3"},
    {"fp8_e4m3fn_t", "f8e4m3"},
    {"float_e4m3_t", "f8e4m3"},
    {"Float8_e4m3fn", "f8e4m3"},
    {"__nv_fp8x2_e4m3", "f8e4m3", 2},
    {"__nv_fp8x4_e4m3", "f8e4m3", 4},
    {"__nv_fp8_e5m2", "f8e5m2"},
    {"fp8_e5m2_t", "f8e5m2"},
    {"float_e5m2_t", "f8e5m2"},
    {"Float8_e5m2", "f8e5m2"},
    {"__nv_fp8x2_e5m2", "f8e5m2", 2},
    {"__nv_fp8x4_e5m2", "f8e5m2", 4},
    {"__nv_fp8_e8m0", "f8e8m0"},
    {"fp8_e8m0_t", "f8e8m0"},
    {"float_ue8m0_t", "f8e8m0"},
    {"__nv_fp8x2_e8m0", "f8e8m0", 2},
    {"__nv_fp8x4_e8m0", "f8e8m0", 4},
    {"__nv_fp4_e2m1", "f4e2m1"},
    {"float_e2m1_t", "f4e2m1"},
    {"fp4x2_e2m1_t", "f4e2m1", 2},
    {"__nv_fp4x2_e2m1", "f4e2m1", 2},
    {"__nv_fp4x4_e2m1", "f4e2m1", 4},
    {"hifloat8_t", "hifloat8"},
};

std::uint32_t number_of(const Expr* expression, const ASTContext& ast,
                        std::uint32_t otherwise = 0) {
  Expr::EvalResult result;
  if (expression == nullptr || expression->isValueDependent() ||
      !expression->EvaluateAsInt(result, ast)) {
    return otherwise;
  }
  return result.Val.getInt().getLimitedValue(~0U);
}

// The template parameter that `expression` is, or is the first argument of.
std::string parameter_in(const Expr* expression) {
  expression = expression->IgnoreParenImpCasts();
  if (const auto* call = dyn_cast<CallExpr>(expression); call && call->getNumArgs() > 0)
    expression = call->getArg(0)->IgnoreParenImpCasts();
  const auto* name = dyn_cast<DeclRefExpr>(expression);
  return name && isa<NonTypeTemplateParmDecl>(name->getDecl()) ? name->getDecl()->getNameAsString()
                                                               : "";
}

// A stoker_host::Traits.
void read_traits(const Expr& expression, const ASTContext& ast, Signature& signature) {
  Expr::EvalResult result;
  if (expression.isValueDependent() || !expression.EvaluateAsRValue(result, ast)) return;
  const auto number = [](const APValue& value) -> std::uint32_t {
    return value.getInt().getZExtValue();
  };
  for (const FieldDecl* field : expression.getType()->getAsCXXRecordDecl()->fields()) {
    const APValue& value = result.Val.getStructField(field->getFieldIndex());
    if (field->getName() == "max_threads") signature.max_threads |= number(value);
    if (field->getName() == "flavour") signature.cores |= number(value);
    for (unsigned axis = 0; field->getName() == "cluster" && axis < 3; ++axis)
      signature.cluster[axis] |= number(value.getStructField(axis));
  }
}

}  // namespace

bool is_annotated(const Decl& declaration, std::string_view annotation) {
  return llvm::any_of(declaration.specific_attrs<AnnotateAttr>(), [&](const AnnotateAttr* found) {
    return std::string_view(found->getAnnotation()) == annotation;
  });
}

bool is_kernel(const FunctionDecl& function) {
  return function.hasAttr<CUDAGlobalAttr>() || is_annotated(function, "stoker.kernel");
}

Signatures::Signatures(ASTContext& ast, Sources& sources) : ast_(ast), sources_(sources) {
  for (const NarrowType& narrow : kNarrowTypes) {
    for (const NamedDecl* found :
         ast.getTranslationUnitDecl()->lookup(&ast.Idents.get(narrow.name))) {
      const auto* alias = dyn_cast<TypedefNameDecl>(found);
      if (alias == nullptr || sources.origin_of(alias->getLocation()) != Origin::model) continue;
      aliases_.push_back({alias->getUnderlyingType().getCanonicalType().getTypePtr(),
                          std::string(narrow.name), narrow.element, narrow.lanes});
    }
  }
}

std::string Signatures::with_usual_names(std::string text) const {
  for (const NamedType& alias : aliases_)
    text = replace_all(text, QualType(alias.type, 0).getAsString(ast_.getPrintingPolicy()),
                       alias.name);
  return text;
}

std::vector<const FunctionDecl*> Signatures::find_kernels(bool patterns) const {
  std::vector<const FunctionDecl*> found;
  find_kernels(*ast_.getTranslationUnitDecl(), patterns, found);
  return found;
}

void Signatures::find_kernels(const DeclContext& context, bool patterns,
                              std::vector<const FunctionDecl*>& found) const {
  const auto add = [&](const FunctionDecl* function) {
    if (is_kernel(*function) && function->isThisDeclarationADefinition() &&
        !llvm::is_contained(found, function)) {
      found.push_back(function);
    }
  };
  for (const Decl* declaration : context.decls()) {
    if (!isa<NamespaceDecl, LinkageSpecDecl, FunctionDecl, FunctionTemplateDecl>(declaration) ||
        sources_.origin_of(declaration->getLocation()) >= Origin::toolkit) {
      continue;
    }
    if (const auto* function = dyn_cast<FunctionDecl>(declaration)) {
      add(function);
    } else if (const auto* pattern = dyn_cast<FunctionTemplateDecl>(declaration)) {
      if (patterns || pattern->specializations().empty()) add(pattern->getTemplatedDecl());
      for (const FunctionDecl* instance : pattern->specializations()) {
        if (!patterns) add(instance);
      }
    } else {
      find_kernels(*cast<DeclContext>(declaration), patterns, found);
    }
  }
}

void Signatures::classify_record(const CXXRecordDecl& record, TypeShape& shape) const {
  for (const NarrowType& narrow : kNarrowTypes) {
    if (record.getIdentifier() == nullptr || std::string_view(record.getName()) != narrow.name)
      continue;
    shape.element = narrow.element;
    shape.lanes = narrow.lanes;
    return;
  }
  if (!record.hasDefinition() || record.isUnion() || record.getNumBases() > 0) return;
  TypeShape all{.lanes = 0};
  for (const FieldDecl* field : record.getDefinition()->fields()) {
    TypeShape one;
    classify(field->getType(), one);
    if (one.element.empty() || (all.lanes > 0 && one.element != all.element)) return;
    all.element = one.element;
    all.lanes += one.lanes;
  }
  shape.element = all.element;
  shape.lanes = std::max(1U, all.lanes);
}

void Signatures::classify(QualType written, TypeShape& shape) const {
  const QualType type = written.getCanonicalType();
  const auto alias = std::ranges::find(aliases_, type.getTypePtr(), &NamedType::type);
  if (alias != aliases_.end()) {
    shape.element = alias->element;
    shape.lanes = alias->lanes;
  } else if (type->isDependentType()) {
    const auto* parameter = written->getAs<TemplateTypeParmType>();
    if (parameter && parameter->getIdentifier())
      shape.depends_on = parameter->getIdentifier()->getName();
  } else if (type->isVoidType() || type->isBooleanType()) {
    shape.element = type->isVoidType() ? "void" : "bool";
  } else if (type->isIntegralOrEnumerationType()) {
    // Whether a char has a sign depends on the processor, so it stands for bytes.
    const bool is_signed = type->isSignedIntegerOrEnumerationType() &&
                           !type->isSpecificBuiltinType(BuiltinType::Char_S);
    shape.element = (is_signed ? "i" : "u") + std::to_string(ast_.getTypeSize(type));
  } else if (type->isRealFloatingType()) {
    shape.element = type->isBFloat16Type() ? "bf16" : "f" + std::to_string(ast_.getTypeSize(type));
  } else if (const ConstantArrayType* array = ast_.getAsConstantArrayType(type)) {
    classify(array->getElementType(), shape);
    shape.lanes *= array->getZExtSize();
  } else if (const CXXRecordDecl* record = type->getAsCXXRecordDecl()) {
    classify_record(*record, shape);
  }
}

TypeShape Signatures::shape_of(QualType type) const {
  TypeShape shape{with_usual_names(type.getAsString(ast_.getPrintingPolicy()))};
  if (type->isReferenceType()) {
    shape.kind = TypeShape::Kind::reference;
    return shape;
  }
  if (!type->isDependentType() && !type->isIncompleteType())
    shape.bytes = ast_.getTypeSizeInChars(type).getQuantity();
  if (type->isPointerType()) {
    shape.kind = TypeShape::Kind::pointer;
    type = type->getPointeeType();
    shape.is_const = type.isConstQualified();
  }
  classify(type, shape);
  return shape;
}

TemplateParameter Signatures::read_template_parameter(const NamedDecl& declaration) const {
  using Kind = TemplateParameter::Kind;
  TemplateParameter parameter{declaration.getNameAsString()};
  if (declaration.isParameterPack()) return parameter;
  if (const auto* type = dyn_cast<TemplateTypeParmDecl>(&declaration)) {
    parameter.kind = Kind::type;
    parameter.has_default = type->hasDefaultArgument();
    if (parameter.has_default)
      parameter.default_value =
          shape_of(type->getDefaultArgument().getArgument().getAsType()).element;
    return parameter;
  }
  const auto* value = dyn_cast<NonTypeTemplateParmDecl>(&declaration);
  if (value == nullptr) return parameter;
  parameter.has_default = value->hasDefaultArgument();
  const QualType type = value->getType();
  if (type->isDependentType() || !type->isIntegralOrEnumerationType()) return parameter;

  std::optional<std::int64_t> preset;
  if (parameter.has_default) {
    const Expr* expression = value->getDefaultArgument().getSourceExpression();
    Expr::EvalResult result;
    if (!expression->isValueDependent() && expression->EvaluateAsInt(result, ast_))
      preset = result.Val.getInt().tryExtValue();
  }
  parameter.kind = type->isBooleanType() ? Kind::boolean : Kind::integer;
  if (preset) parameter.default_value = std::to_string(*preset);
  if (const EnumDecl* choices = type->getAsEnumDecl()) {
    parameter.kind = Kind::choice;
    parameter.default_value.clear();
    for (const EnumConstantDecl* choice : choices->enumerators()) {
      parameter.choices.push_back(choice->getQualifiedNameAsString());
      if (choice->getInitVal().tryExtValue() == preset)
        parameter.default_value = parameter.choices.back();
    }
  }
  return parameter;
}

void Signatures::read_attributes(const FunctionDecl& function, Signature& signature) const {
  if (const auto* bounds = function.getAttr<CUDALaunchBoundsAttr>()) {
    signature.max_threads = number_of(bounds->getMaxThreads(), ast_);
    signature.max_threads_parameter = parameter_in(bounds->getMaxThreads());
    signature.max_cluster_blocks = number_of(bounds->getMaxBlocks(), ast_);
  }
  if (const auto* cluster = function.getAttr<CUDAClusterDimsAttr>()) {
    signature.cluster = {number_of(cluster->getX(), ast_, 1), number_of(cluster->getY(), ast_, 1),
                         number_of(cluster->getZ(), ast_, 1)};
  }
  for (const AnnotateAttr* annotation : function.specific_attrs<AnnotateAttr>()) {
    if (annotation->getAnnotation() == "stoker.block_size") {
      for (const auto& [i, size] : llvm::enumerate(annotation->args()))
        (i < 3 ? signature.block : signature.cluster)[i % 3] = number_of(size, ast_);
    }
    if (annotation->getAnnotation() != "stoker.traits") continue;
    for (const Expr* traits : annotation->args()) read_traits(*traits, ast_, signature);
    for (const Expr* traits : annotation->delayedArgs())
      signature.max_threads_parameter = parameter_in(traits);
  }
}

bool Signatures::is_shared(const VarDecl& variable) const {
  if (variable.hasAttr<CUDASharedAttr>() || is_annotated(variable, "stoker.shared")) return true;
  const QualType type = variable.getType();
  if (!type->isArrayType() || ast_.getBaseElementType(type)->isPointerType()) return false;
  return llvm::any_of(
      std::array{variable.getBeginLoc(), variable.getTypeSpecStartLoc(), variable.getLocation()},
      [&](SourceLocation part) { return sources_.follows(part, "__ubuf__"); });
}

void Signatures::find_shared(const Decl* declaration, Signature& signature) {
  if (declaration == nullptr || declaration->isInvalidDecl()) return;
  if (const auto* function = dyn_cast<FunctionDecl>(declaration)) {
    if (!visited_.insert(function->getCanonicalDecl()).second) return;
    const FunctionDecl* pattern = function->getTemplateInstantiationPattern();
    const FunctionDecl* written = pattern ? pattern : function;
    met_skipped_body_ |= sources_.origin_of(written->getLocation()) == Origin::library &&
                         llvm::any_of(written->redecls(), [](const FunctionDecl* one) {
                           return one->hasSkippedBody();
                         });
    if (const auto* constructor = dyn_cast<CXXConstructorDecl>(function)) {
      for (const CXXCtorInitializer* part : constructor->inits())
        find_shared(part->getInit(), signature);
    }
    return find_shared(function->getBody(), signature);
  }
  const auto* variable = dyn_cast<VarDecl>(declaration);
  if (variable == nullptr || variable->getType()->isDependentType() ||
      !visited_.insert(variable->getCanonicalDecl()).second || !is_shared(*variable)) {
    return;
  }
  SharedArray& array = signature.shared.emplace_back(variable->getNameAsString());
  array.place = sources_.place_of(variable->getLocation());
  if (variable->hasExternalStorage() || variable->getType()->isIncompleteType()) return;
  array.bytes = ast_.getTypeSizeInChars(variable->getType()).getQuantity();
  array.alignment = ast_.getDeclAlign(variable).getQuantity();
}

void Signatures::find_shared(const Stmt* statement, Signature& signature) {
  if (statement == nullptr || isa<UnaryExprOrTypeTraitExpr>(statement)) return;
  if (const auto* name = dyn_cast<DeclRefExpr>(statement)) find_shared(name->getDecl(), signature);
  if (const auto* member = dyn_cast<MemberExpr>(statement))
    find_shared(member->getMemberDecl(), signature);
  if (const auto* construction = dyn_cast<CXXConstructExpr>(statement))
    find_shared(construction->getConstructor(), signature);
  if (const auto* preset = dyn_cast<CXXDefaultInitExpr>(statement))
    find_shared(preset->getExpr(), signature);
  if (const auto* preset = dyn_cast<CXXDefaultArgExpr>(statement))
    find_shared(preset->getExpr(), signature);
  // In a template, some expressions have no type yet.
  if (const auto* value = dyn_cast<Expr>(statement);
      value && value->isPRValue() && !value->getType().isNull()) {
    const CXXRecordDecl* made = value->getType()->getAsCXXRecordDecl();
    if (made != nullptr && made->hasDefinition()) find_shared(made->getDestructor(), signature);
  }

  // The compiler drops a branch that is never taken, and its arrays with it.
  const Stmt* dropped = nullptr;
  const auto choose = [&](const Expr* condition, const Stmt* then, const Stmt* otherwise) {
    bool holds = false;
    if (condition && !condition->isValueDependent() &&
        condition->EvaluateAsBooleanCondition(holds, ast_)) {
      dropped = holds ? otherwise : then;
    }
  };
  if (const auto* branch = dyn_cast<IfStmt>(statement))
    choose(branch->getCond(), branch->getThen(), branch->getElse());
  if (const auto* branch = dyn_cast<ConditionalOperator>(statement))
    choose(branch->getCond(), branch->getTrueExpr(), branch->getFalseExpr());
  if (const auto* lambda = dyn_cast<LambdaExpr>(statement); lambda && lambda->isGenericLambda())
    dropped = lambda->getBody();
  for (const Stmt* child : statement->children()) {
    if (child != dropped) find_shared(child, signature);
  }
}

Signature Signatures::read(const FunctionDecl& declared) {
  const FunctionDecl& function = declared.getDefinition() ? *declared.getDefinition() : declared;
  Signature signature{function.getQualifiedNameAsString(),
                      sources_.place_of(function.getLocation())};
  if (const FunctionTemplateDecl* pattern = function.getDescribedFunctionTemplate()) {
    signature.is_pattern = true;
    for (const NamedDecl* parameter : *pattern->getTemplateParameters())
      signature.template_parameters.push_back(read_template_parameter(*parameter));
  }
  for (const ParmVarDecl* parameter : function.parameters()) {
    signature.parameters.push_back({parameter->getNameAsString(), shape_of(parameter->getType()),
                                    sources_.place_of(parameter->getLocation())});
  }
  read_attributes(function, signature);
  visited_.clear();
  find_shared(&function, signature);
  return signature;
}

}  // namespace stoker::check

#include "templates/manifest/layer_use.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "templates/manifest/definition.hpp"
#include "templates/manifest/fields.hpp"
#include "templates/manifest/layer.hpp"

namespace stoker::templates {
namespace {

struct LayerKind {
  std::string_view name;
  std::string_view facts;
};

// A fact is an integer, unless it ends in "?" for a bool or "@" for a dtype.
constexpr std::string_view kCommonFacts = "dtype@ tokens rows e8m0?";
constexpr std::array<LayerKind, 15> kKinds = {{
    {"embedding", "vocab hidden"},
    {"norm", "cols residual? fp8?"},
    {"linear", "n k fp8? weight@ block router? head?"},
    {"batched_linear", "n k fp8? weight@ block groups"},
    {"grouped_linear", "n k fp8? weight@ block groups top_k"},
    {"quantize", "cols"},
    {"swiglu", "cols fp8? routed?"},
    {"rope", "heads kv_heads head_dim rotary_dim interleaved?"},
    {"attention", "heads kv_heads head_dim context"},
    {"latent_attention", "heads head_dim rotary_dim value_dim top_k window context"},
    {"indexer", "heads head_dim top_k context"},
    {"moe",
     "hidden experts local_experts ranks top_k groups top_groups softmax? sigmoid? bias? "
     "normalize? fp8?"},
    {"hyper_connection", "streams hidden"},
    {"engram", "streams hidden"},
    {"sampler", "vocab"},
}};

const LayerKind& read_kind(const Json& json) {
  std::vector<std::string> known;
  for (const LayerKind& kind : kKinds) {
    if (known.emplace_back(kind.name) == json.string()) return kind;
  }
  json.fail(unknown_name("kind of layer", json.string(), known));
}

void declare_facts(std::string_view facts, Symbols& symbols) {
  for (std::string_view fact : split(facts, ' ')) {
    const Type type = fact.ends_with('?')   ? Type::boolean
                      : fact.ends_with('@') ? Type::dtype
                                            : Type::integer;
    if (type != Type::integer) fact.remove_suffix(1);
    symbols.declare({fmt::format("layer.{}", fact), Variable::Role::fact, type}, "layers");
  }
}

// As a param's default is read.
Expression read_value(const Json& json, const Variable& variable, Vocabulary& vocabulary) {
  const auto value = variable.read(json.text());
  if (!value) return Expression::parse(json.text(), json.place(), vocabulary, &variable);
  if (!variable.allows(*value)) {
    json.fail(vocabulary.symbols.refusal(variable, std::string_view(json.text())));
  }
  return Expression::constant(variable.type, *value, json.text(), json.place());
}

std::vector<Expression> read_range(const Json& json, Vocabulary& vocabulary) {
  json.allow_keys({"from", "to", "step"});
  const auto part = [&](const Json& given) {
    return read_expression(given, vocabulary, Type::integer);
  };
  const Json* step = json.find("step");
  return {part(json.at("from")), part(json.at("to")),
          step ? part(*step) : Expression::constant(Type::integer, 1, "1", json.place())};
}

LayerUse::Axis read_axis(const Json& json, const Symbols& variables, Vocabulary& vocabulary) {
  const auto slot = variables.find(json.key());
  if (!slot) json.fail(unknown_name("param, dim or scalar", json.key(), variables.names()));
  const Variable& variable = variables[*slot];
  if (variable.type == Type::word) {
    for (const std::string& word : variables.texts(variable, variable.values)) {
      vocabulary.symbols.add_word(word);
    }
  }
  LayerUse::Axis axis{*slot};
  for (const Json* value : json.items()) {
    axis.values.push_back(value->kind() == Json::Kind::object
                              ? read_range(*value, vocabulary)
                              : std::vector{read_value(*value, variable, vocabulary)});
  }
  if (axis.values.empty()) json.fail("the list is empty, so nothing would be compiled");
  return axis;
}

Scope scope_of(const LayerUse& use, const Layer& layer, const Facts& facts) {
  Scope scope;
  for (std::size_t slot = 0; slot < use.symbols.size(); ++slot) {
    const std::string& name = use.symbols[slot].name;
    if (const auto known = facts.find(name); known != facts.end()) {
      assign(scope, slot, known->second);
    } else if (name.starts_with("target.")) {
      assign(scope, slot, 0);  // A fact of another back end's targets.
    }
  }
  for (const auto& [name, value] : layer.facts) {
    assign(scope, use.symbols.find(fmt::format("layer.{}", name)).value(), value);
  }
  return scope;
}

Plan::Axis evaluate(const LayerUse::Axis& axis, const Symbols& variables, const Scope& scope,
                    const Symbols& facts) {
  const Variable& variable = variables[axis.slot];
  Plan::Axis result{variable.name};
  const auto add = [&](const std::variant<std::string, Plan::Range>& value) {
    if (std::ranges::count(result.values, value) == 0) result.values.push_back(value);
  };
  for (const std::vector<Expression>& parts : axis.values) {
    const auto part = [&](std::size_t index) { return parts[index].value(scope, facts); };
    if (parts.size() == 1) {
      add(variables.text(variable, part(0)));
    } else if (part(0) <= part(1)) {
      add(Plan::Range{part(0), part(1), part(2)});
    }
  }
  return result;
}

}  // namespace

LayerUse LayerUse::read(const Json& json, const Template::Definition& definition) {
  json.allow_keys({"kind", "if", "with", "description"});
  const LayerKind& kind = read_kind(json.at("kind"));
  LayerUse use{kind.name};
  declare_facts(kCommonFacts, use.symbols);
  declare_facts(kind.facts, use.symbols);
  Vocabulary vocabulary{use.symbols};
  if (const Json* condition = json.find("if")) {
    use.condition = read_expression(*condition, vocabulary, Type::boolean);
  }
  for (const Json* axis : json.members_of("with")) {
    if (!definition.symbols.find(axis->key()) && definition.is_foreign(axis->key())) continue;
    use.with.push_back(read_axis(*axis, definition.symbols, vocabulary));
  }
  return use;
}

bool Template::declares_layers() const { return !definition_->layers.empty(); }

std::vector<Plan::Sweep> Template::serve(const Layer& layer, const Facts& facts) const {
  std::vector<Plan::Sweep> sweeps;
  for (const LayerUse& use : definition_->layers) {
    if (use.kind != layer.kind) continue;
    const Scope scope = scope_of(use, layer, facts);
    if (use.condition && use.condition->value(scope, use.symbols) == 0) continue;
    Plan::Sweep sweep;
    for (const LayerUse::Axis& axis : use.with) {
      sweep.with.push_back(evaluate(axis, definition_->symbols, scope, use.symbols));
    }
    const auto is_empty = [](const Plan::Axis& axis) { return axis.values.empty(); };
    if (std::ranges::none_of(sweep.with, is_empty)) sweeps.push_back(std::move(sweep));
  }
  return sweeps;
}

}  // namespace stoker::templates

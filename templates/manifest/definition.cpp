// Reads a template.json: its params, dims, defaults, requirements, example and fallback.

#include "templates/manifest/definition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/manifest/directory.hpp"
#include "templates/manifest/fields.hpp"
#include "templates/manifest/reading.hpp"

namespace stoker::templates {
namespace {

using Role = Variable::Role;

class DefinitionReader {
 public:
  explicit DefinitionReader(Reading& reading) : reading_(reading) {}

  // The order gives params the first slots, and the facts in rendered text the next.
  void read() {
    const Json* name = root_.find("name");
    result_.name = name ? name->text() : result_.directory.filename().string();
    if (const Json* description = root_.find("description")) {
      result_.description = description->string();
    }

    read_params();
    result_.param_count = symbols_.size();
    read_step_code(reading_);
    result_.compiled_count = symbols_.size();
    for (const Json* dim : root_.members_of("dims")) read_dim(*dim);
    declare_pass(reading_);
    if (const Json* args = root_.find("args")) read_args(reading_, *args);

    for (const auto& [slot, json] : reading_.defaults) read_default(slot, *json);
    for (const Json* requirement : gather(&Json::items_of, "require"))
      read_requirement(*requirement);
    read_step_launches(reading_);
    order_defaults();
    read_example();
    read_fallback();
    for (const Json* use : root_.items_of("layers")) {
      result_.layers.push_back(LayerUse::read(*use, result_));
    }
  }

 private:
  // The members or items of `key`, first the template's and then its section's.
  std::vector<const Json*> gather(std::vector<const Json*> (Json::*list)(std::string_view) const,
                                  std::string_view key) const {
    std::vector<const Json*> all = (root_.*list)(key);
    for (const Json* section : reading_.sections) {
      if (section != nullptr) std::ranges::copy((section->*list)(key), std::back_inserter(all));
    }
    return all;
  }

  std::int64_t typed_value(const Variable& variable, const Json& json) const {
    const auto value = variable.read(json.text());
    if (!value) json.fail(symbols_.refusal(variable, std::string_view(json.text())));
    return *value;
  }

  std::int64_t allowed_value(const Variable& variable, const Json& json) const {
    const std::int64_t value = typed_value(variable, json);
    if (!variable.allows(value))
      json.fail(symbols_.refusal(variable, std::string_view(json.text())));
    return value;
  }

  void read_limits(const Overlay& json, Variable& variable) const {
    for (const auto& [key, limit] : {std::pair{"min", &variable.min}, {"max", &variable.max}}) {
      const Json* given = json.find(key);
      if (given == nullptr) continue;
      if (variable.type != Type::integer && variable.type != Type::real) {
        given->fail("only an int or a float has a min and a max");
      }
      *limit = typed_value({variable.name, variable.role, variable.type}, *given);
    }
    if (variable.min && variable.max && !variable.allows(*variable.max)) {
      json.own.fail(
          fmt::format("min is {}, which is above max", symbols_.text(variable, *variable.min)));
    }
  }

  static Type read_type(const Json& json) {
    std::vector<std::string> known;
    for (const Type type : {Type::integer, Type::boolean, Type::real, Type::dtype, Type::word}) {
      if (known.emplace_back(name_of(type)) == json.string()) return type;
    }
    json.fail(unknown_name("type", json.string(), known));
  }

  // A param that both the template and the section have keeps the template's place.
  void read_params() {
    const std::vector<const Json*> all = gather(&Json::members_of, "params");
    for (auto param = all.begin(); param != all.end(); ++param) {
      (*param)->allow_keys({"type", "values", "min", "max", "default", "tune", "description"});
      if (symbols_.find((*param)->key())) continue;
      const auto own = std::ranges::find(param + 1, all.end(), (*param)->key(), &Json::key);
      read_param(own == all.end() ? Overlay{**param} : Overlay{**own, *param});
    }
    for (const std::string_view name : kSectionNames) {
      const Json* section = root_.find(name);
      if (section == nullptr) continue;
      for (const Json* param : section->members_of("params")) {
        if (!symbols_.find(param->key())) result_.foreign_params.push_back(param->key());
      }
    }
  }

  void read_param(const Overlay& json) {
    Variable param{json.own.key(), Role::param, read_type(json.at("type"))};
    const auto listed = json.items_of("values");
    if (listed.empty() && (param.type == Type::word || json.find("values"))) {
      json.own.fail("\"values\" must list at least one value");
    }
    // A choice whose values are all integers is an integer, so that expressions can compute with
    // it.
    if (param.type == Type::word && std::ranges::all_of(listed, [](const Json* value) {
          return parse_integer(value->text()).has_value();
        })) {
      param.type = Type::integer;
    }
    read_limits(json, param);
    std::vector<std::int64_t> values;
    values.reserve(listed.size());
    for (const Json* value : listed) {
      values.push_back(param.type == Type::word ? symbols_.add_word(value->text())
                                                : allowed_value(param, *value));
    }
    param.values = std::move(values);

    auto& tune = result_.tune.emplace_back();
    for (const Json* value : json.items_of("tune")) tune.push_back(allowed_value(param, *value));
    const std::size_t slot = reading_.declare(std::move(param), json.own, json.find("default"));
    if (json.find("default") == nullptr) result_.required |= bit_of(slot);
  }

  void read_dim(const Json& json) {
    json.allow_keys({"min", "max", "description"});
    Variable dim{.name = json.key(), .role = Role::dim, .min = 0};
    read_limits({json}, dim);
    reading_.declare(std::move(dim), json, nullptr);
  }

  void read_default(std::size_t slot, const Json& json) {
    // A copy, because parsing may declare a fact and so move the variables.
    const Variable variable = symbols_[slot];
    const std::string& text = json.text();
    const bool is_value = json.kind() != Json::Kind::string ||
                          (variable.read(text) && symbols_.find(trim(text)).value_or(slot) == slot);
    result_.defaults[slot] =
        is_value
            ? Expression::constant(variable.type, allowed_value(variable, json), text, json.place())
            : reading_.note(Expression::parse(text, json.place(), reading_.vocabulary, &variable));
  }

  void order_defaults() {
    std::vector<std::size_t> path;
    for (const auto& [slot, json] : reading_.defaults) place_default(slot, path);
    std::erase_if(result_.default_order, [&](std::size_t slot) {
      return slot >= result_.param_count && (reading_.used & bit_of(slot)) == 0;
    });
  }

  void place_default(std::size_t slot, std::vector<std::size_t>& path) {
    const auto& expression = result_.defaults[slot];
    if (!expression || std::ranges::count(result_.default_order, slot) > 0) return;
    if (auto step = std::ranges::find(path, slot); step != path.end()) {
      std::string cycle;
      for (; step != path.end(); ++step) cycle += symbols_[*step].name + " -> ";
      expression->fail(fmt::format("the defaults form a cycle: {}{}", cycle, symbols_[slot].name));
    }
    path.push_back(slot);
    for (std::uint64_t uses = expression->uses(); uses != 0; uses &= uses - 1) {
      place_default(std::countr_zero(uses), path);
    }
    path.pop_back();
    result_.default_order.push_back(slot);
  }

  void read_requirement(const Json& json) {
    json.allow_keys({"that", "else"});
    const Json* message = json.find("else");
    result_.requirements.push_back({reading_.expression(json.at("that"), Type::boolean),
                                    message ? message->string() : "a requirement is not met"});
  }

  // The slot that a member names, which must be among the first `count`.
  std::size_t slot_named(const Json& member, std::size_t count, std::string_view what) const {
    const std::size_t slot = symbols_.find(member.key()).value_or(count);
    if (slot < count) return slot;
    std::vector<std::string> known = symbols_.names();
    known.resize(count);
    member.fail(unknown_name(what, member.key(), known));
  }

  void read_example() {
    for (const Json* member : root_.members_of("example")) {
      if (!symbols_.find(member->key()) && result_.is_foreign(member->key())) continue;
      const std::size_t slot = slot_named(*member, symbols_.size(), "name");
      assign(result_.example, slot, allowed_value(symbols_[slot], *member));
    }
  }

  void read_fallback() {
    for (const Json* member : gather(&Json::members_of, "fallback")) {
      if (result_.is_foreign(member->key())) continue;
      const std::size_t slot = slot_named(*member, result_.param_count, "param");
      Variable unlimited = symbols_[slot];
      unlimited.min = unlimited.max = std::nullopt;
      assign(result_.fallback, slot, allowed_value(unlimited, *member));
    }
    // A default that names a dim could give a launch another value than its kernel was built with.
    const std::uint64_t compiled = bit_of(result_.compiled_count) - 1;
    std::uint64_t changed = result_.fallback.bound;
    for (const std::size_t slot : result_.default_order) {
      if (slot >= result_.param_count || is_bound(result_.fallback, slot)) continue;
      const std::uint64_t uses = result_.defaults[slot]->uses();
      if ((uses & changed) == 0 || (uses & ~compiled) != 0) continue;
      result_.fallback_order.push_back(slot);
      changed |= bit_of(slot);
    }
  }

  Reading& reading_;
  const Json& root_ = reading_.root;
  Template::Definition& result_ = reading_.result;
  Symbols& symbols_ = result_.symbols;
};

bool needs_own_definition(const Json* section) {
  return section != nullptr && (section->find("params") || section->find("require") ||
                                section->find("fallback") || section->find("steps"));
}

}  // namespace

Expression Reading::expression(const Json& json, Type type) {
  return note(read_expression(json, vocabulary, type));
}

Expression Reading::note(Expression expression) {
  used |= expression.uses();
  return expression;
}

std::vector<Expression> Reading::axes(const Json& json, std::size_t fewest, std::size_t most) {
  const auto items = json.items();
  if (items.size() < fewest || items.size() > most) {
    json.fail(fmt::format("expected {} to {} sizes, found {}", fewest, most, items.size()));
  }
  std::vector<Expression> sizes;
  sizes.reserve(items.size());
  for (const Json* item : items) sizes.push_back(expression(*item, Type::integer));
  return sizes;
}

std::size_t Reading::declare(Variable variable, const Json& place, const Json* preset) {
  const std::size_t slot = result.symbols.declare(std::move(variable), place.place());
  if (preset != nullptr) defaults.emplace_back(slot, preset);
  return slot;
}

Template::Definitions Template::Definition::read(const fs::path& manifest) {
  const JsonDocument document(read_template_file(manifest, limits::kTemplateBytes), manifest);
  const Json& root = document.root();
  check_format(root);
  root.allow_keys({"format", "name", "description", "params", "dims", "require", "args", "example",
                   "fallback", "layers", "cuda", "ascend"});
  const Json* const cuda = root.find("cuda");
  const Json* const ascend = root.find("ascend");
  if (!cuda && !ascend) root.fail("a template needs a \"cuda\" or an \"ascend\" section");

  const auto read_for = [&](const Json* first, const Json* second) {
    auto definition = std::make_shared<Definition>();
    definition->manifest = manifest;
    definition->directory = manifest.parent_path();
    Reading reading{root, *definition, {first, second}};
    DefinitionReader(reading).read();
    return definition;
  };
  if (cuda && ascend && (needs_own_definition(cuda) || needs_own_definition(ascend)))
    return {read_for(cuda, nullptr), read_for(nullptr, ascend)};
  const auto shared = read_for(cuda, ascend);
  return {cuda ? shared : nullptr, ascend ? shared : nullptr};
}

}  // namespace stoker::templates

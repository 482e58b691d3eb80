// Reads the kernels of a template's sections: their code, launch shapes and parameters.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "templates/manifest/fields.hpp"
#include "templates/manifest/reading.hpp"

namespace stoker::templates {
namespace {

// The keys that a section and its steps have in common, and `more`.
std::vector<std::string> step_keys(Section section, std::initializer_list<std::string> more) {
  std::vector<std::string> keys = {"source",       "entry", "flags", "defines",
                                   "include_dirs", "args",  "passes"};
  if (section == Section::cuda) {
    keys.insert(keys.end(), {"grid", "block", "smem", "cluster", "cooperative", "dependent"});
  } else {
    keys.insert(keys.end(), {"link_flags", "blocks", "threads", "ubuf"});
  }
  keys.insert(keys.end(), more);
  return keys;
}

std::vector<Overlay> steps_in(const Json* section) {
  if (section == nullptr) return {};
  const Json* list = section->find("steps");
  if (list == nullptr) return {{*section}};
  std::vector<Overlay> steps;
  for (const Json* step : list->items()) steps.push_back({*step, section});
  if (steps.empty() || steps.size() > limits::kSteps)
    list->fail(fmt::format("expected 1 to {} steps, found {}", limits::kSteps, steps.size()));
  return steps;
}

std::string read_step_name(const Json& json, const std::vector<Step>& earlier) {
  const std::string& name = json.string();
  if (!is_identifier(name))
    json.fail(fmt::format("'{}' is not a name; use letters, digits and '_'", name));
  if (std::ranges::count(earlier, name, &Step::name) > 0)
    json.fail(fmt::format("there is already a step '{}'", name));
  return name;
}

Code read_code(Reading& reading, const Overlay& json) {
  using Origin = TextTemplate::Origin;
  const fs::path& directory = reading.result.directory;
  const auto field = [&](const Json& text) {
    return TextTemplate::parse(text.text(), Origin::field, text.place(), reading.vocabulary);
  };
  SourceFile source = read_source_file(json.at("source"), directory);
  Code code{source.path.filename()};
  code.text = source.path.extension() == ".in"
                  ? TextTemplate::parse(source.text, Origin::file, source.path, reading.vocabulary)
                  : TextTemplate::plain(std::move(source.text));
  if (const Json* entry = json.find("entry")) code.entry = field(*entry);
  for (const Json* flag : json.items_of("flags")) code.flags.push_back(field(*flag));
  for (const Json* flag : json.items_of("link_flags")) code.link_flags.push_back(field(*flag));
  for (const Json* define : defines_of(json.holder("defines")))
    code.defines.emplace_back(define->key(), field(*define));
  if (source.path.parent_path() != directory)
    code.include_dirs.push_back(source.path.parent_path());
  code.include_dirs.push_back(directory);
  add_include_dirs(json.holder("include_dirs"), directory, code.include_dirs);
  return code;
}

Launch read_launch(Reading& reading, const Overlay& json, Section section) {
  const auto axes = [&](std::string_view key, std::size_t most) {
    const Json* given = json.find(key);
    return given ? reading.axes(*given, 1, most) : std::vector<Expression>();
  };
  const auto single = [&](std::string_view key, Type type) {
    const Json* given = json.find(key);
    return given ? std::optional(reading.expression(*given, type)) : std::nullopt;
  };
  if (section == Section::ascend) {
    // Only a pure SIMT kernel has threads, and blocks along several axes.
    return {.grid = axes("blocks", json.find("threads") ? 3 : 1),
            .block = axes("threads", 3),
            .shared_bytes = single("ubuf", Type::integer),
            .passes = single("passes", Type::integer)};
  }
  if (json.find("grid") && !json.find("block")) json.own.fail("\"grid\" needs \"block\" too");
  return {axes("grid", 3),
          axes("block", 3),
          axes("cluster", 3),
          single("smem", Type::integer),
          single("cooperative", Type::boolean),
          single("dependent", Type::boolean),
          single("passes", Type::integer)};
}

std::size_t argument_named(const std::vector<ArgumentSpec>& args, const Json& name) {
  std::vector<std::string> known;
  for (const ArgumentSpec& spec : args) {
    if (known.emplace_back(spec.name) == name.string()) return known.size() - 1;
  }
  name.fail(unknown_name("argument", name.string(), known));
}

ParameterSpec read_parameter(Reading& reading, const Json& json) {
  const std::vector<ArgumentSpec>& args = *reading.result.args;
  if (json.kind() != Json::Kind::object) {
    const std::size_t argument = argument_named(args, json);
    return {argument, args[argument].map};
  }
  if (const Json* dtype = json.find("scalar")) {
    json.allow_keys({"scalar", "value", "description"});
    ParameterSpec number{.dtype = reading.expression(*dtype, Type::dtype)};
    const Type type = scalar_variable(reading.result.symbols, {}, *number.dtype, nullptr).type;
    number.value = reading.expression(json.at("value"), type);
    return number;
  }
  if (const Json* size = json.find("bytes")) {
    json.allow_keys({"bytes", "description"});
    return {.zero_bytes = read_struct_size(*size)};
  }
  json.allow_keys({"name", "map", "description"});
  ParameterSpec parameter{argument_named(args, json.at("name"))};
  if (const Json* map = json.find("map")) {
    if (args[*parameter.argument].kind != ArgumentKind::tensor)
      map->fail("only a tensor can be passed as a map");
    parameter.map = read_map(reading, *map);
  }
  return parameter;
}

std::vector<ParameterSpec> read_parameters(Reading& reading, const Json* list) {
  const auto& args = reading.result.args;
  std::vector<ParameterSpec> parameters;
  if (list == nullptr) {
    for (std::size_t i = 0; args && i < args->size(); ++i)
      parameters.push_back({i, (*args)[i].map});
    return parameters;
  }
  if (!args) list->fail("this chooses among the template's \"args\", but it has none");
  if (list->items().size() > PackedArguments::kCapacity)
    list->fail(fmt::format("over the limit of {} arguments", PackedArguments::kCapacity));
  for (const Json* item : list->items()) parameters.push_back(read_parameter(reading, *item));
  return parameters;
}

}  // namespace

void read_step_code(Reading& reading) {
  std::vector<std::string>& launch_only = reading.vocabulary.launch_only;
  for (const Json* dim : reading.root.members_of("dims")) launch_only.push_back(dim->key());
  for (const Json* arg : reading.root.items_of("args")) {
    const Json* name = arg->find("name");
    if (name && arg->find("scalar")) launch_only.push_back(name->string());
  }
  for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
    if (reading.sections[i] == nullptr) continue;
    const auto section = static_cast<Section>(i);
    reading.sections[i]->allow_keys(step_keys(section, {"params", "require", "fallback", "steps"}));
    std::vector<Step>& steps = reading.result.sections[i];
    for (const Overlay& json : steps_in(reading.sections[i])) {
      std::string name;
      if (json.base != nullptr) {
        json.own.allow_keys(step_keys(section, {"name", "if", "description"}));
        name = read_step_name(json.own.at("name"), steps);
        reading.result.stepped = section;
      }
      steps.push_back({read_code(reading, json), std::move(name)});
    }
  }
  launch_only.clear();
}

// Either section's passes count, since the two may share a scalar of that name.
void declare_pass(Reading& reading) {
  for (const std::string_view section : kSectionNames) {
    for (const Overlay& step : steps_in(reading.root.find(section))) {
      const Json* passes = step.find("passes");
      if (passes == nullptr || reading.result.pass_slot) continue;
      reading.result.pass_slot =
          reading.declare({.name = "pass", .role = Variable::Role::dim}, *passes, nullptr);
    }
  }
}

void read_step_launches(Reading& reading) {
  Template::Definition& result = reading.result;
  for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
    auto step = result.sections[i].begin();
    for (const Overlay& json : steps_in(reading.sections[i])) {
      if (result.stepped && result.symbols.find(kStepName))
        json.own.fail("a template with steps cannot also have a param, dim or scalar named 'step'");
      if (const Json* condition = json.own.find("if"))
        step->condition = reading.expression(*condition, Type::boolean);
      step->launch = read_launch(reading, json, static_cast<Section>(i));
      step->parameters = read_parameters(reading, json.find("args"));
      ++step;
    }
  }
}

}  // namespace stoker::templates

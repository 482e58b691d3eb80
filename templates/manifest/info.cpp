#include <fmt/core.h>

#include "base/text.hpp"
#include "templates/manifest/definition.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;

std::string default_of(const Definition& definition, std::size_t slot) {
  return definition.defaults[slot] ? ", default " + definition.defaults[slot]->text() : "";
}

std::string describe_param(const Definition& definition, std::size_t slot) {
  const Symbols& symbols = definition.symbols;
  const Variable& param = symbols[slot];
  std::string words = symbols.describe(param) + default_of(definition, slot);
  if (!definition.tune[slot].empty()) {
    words += ", tuned over " + join(symbols.texts(param, definition.tune[slot]), ", ");
  }
  if (is_bound(definition.fallback, slot)) {
    words += ", fallback " + symbols.text(param, definition.fallback.slots[slot]);
  }
  return words;
}

std::string describe_arg(const Definition& definition, const ArgumentSpec& spec,
                         const TemplateInfo::Arg& arg) {
  if (arg.kind == ArgumentKind::bytes) {
    return fmt::format("struct of {} bytes{}", arg.size,
                       arg.align != 0 ? fmt::format(", aligned to {}", arg.align) : "");
  }
  if (arg.kind == ArgumentKind::scalar) {
    return fmt::format("scalar {}{}", arg.dtype,
                       arg.is_implied ? ", from " + definition.symbols[spec.slot].title()
                                      : default_of(definition, spec.slot));
  }
  constexpr std::array kNouns = {"tensor", "out tensor", "inout tensor", "workspace"};
  return fmt::format("{} {}[{}]{}{}{}{}", kNouns[static_cast<int>(arg.access)], arg.dtype,
                     arg.shape ? join(*arg.shape, ", ") : "...", spec.strides ? ", strided" : "",
                     spec.map ? ", as a tensor map" : "", spec.condition ? ", if " : "",
                     arg.condition);
}

TemplateInfo::Arg arg_info(const Definition& definition, const ArgumentSpec& spec) {
  TemplateInfo::Arg arg{.name = spec.name,
                        .kind = spec.kind,
                        .access = spec.access,
                        .is_implied = spec.is_implied,
                        .size = spec.size,
                        .align = spec.align};
  if (spec.dtype) arg.dtype = spec.dtype->text();
  if (spec.condition) arg.condition = spec.condition->text();
  if (spec.shape) {
    arg.shape.emplace();
    for (const Expression& size : *spec.shape) arg.shape->push_back(size.text());
    if (spec.has_any_rank) arg.shape->front().insert(0, "*");
  }
  arg.description = describe_arg(definition, spec, arg);
  return arg;
}

}  // namespace

TemplateInfo Template::info() const {
  const Definition& definition = *definition_;
  const Symbols& symbols = definition.symbols;
  TemplateInfo info{.name = definition.name,
                    .description = definition.description,
                    .folder = is_embedded(definition.directory) ? "" : definition.directory,
                    .example = symbols.texts(definition.example, definition.example.bound)};
  for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
    if (definition.sections[i]) info.sections.emplace_back(kSectionNames[i]);
  }
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    const Variable& variable = symbols[slot];
    if (variable.role == Variable::Role::param) {
      info.params.push_back({variable.name, describe_param(definition, slot)});
    } else if (variable.role == Variable::Role::dim && slot != definition.pass_slot) {
      info.dims.push_back({variable.name, symbols.describe(variable)});
    }
  }
  if (definition.args) {
    for (const ArgumentSpec& spec : *definition.args)
      info.args.push_back(arg_info(definition, spec));
  }
  return info;
}

}  // namespace stoker::templates

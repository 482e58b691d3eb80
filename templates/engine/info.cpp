#include <fmt/core.h>

#include "base/text.hpp"
#include "templates/engine/definition.hpp"
#include "templates/engine/folder.hpp"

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

std::string describe_arg(const Definition& definition, const ArgumentSpec& spec) {
  if (spec.kind == ArgumentSpec::Kind::bytes) {
    return fmt::format("struct of {} bytes{}", spec.size,
                       spec.align != 0 ? fmt::format(", aligned to {}", spec.align) : "");
  }
  if (spec.kind == ArgumentSpec::Kind::scalar) {
    return fmt::format("scalar {}{}", spec.dtype->text(),
                       spec.is_implied ? ", from " + definition.symbols[spec.slot].title()
                                       : default_of(definition, spec.slot));
  }
  std::vector<std::string> sizes;
  if (spec.shape) {
    for (const Expression& size : *spec.shape) sizes.push_back(size.text());
  }
  return fmt::format("{}tensor {}[{}]", spec.out ? "out " : "", spec.dtype->text(),
                     spec.shape ? join(sizes, ", ") : "...");
}

}  // namespace

TemplateInfo Template::info() const {
  const Definition& definition = *definition_;
  const Symbols& symbols = definition.symbols;
  TemplateInfo info{.name = definition.name,
                    .description = definition.description,
                    .folder = is_embedded(definition.folder) ? "" : definition.folder,
                    .example = symbols.texts(definition.example, definition.example.bound)};
  for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
    if (definition.sections[i]) info.sections.emplace_back(kSectionNames[i]);
  }
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    const Variable& variable = symbols[slot];
    if (variable.role == Variable::Role::param) {
      info.params.push_back({variable.name, describe_param(definition, slot)});
    } else if (variable.role == Variable::Role::dim) {
      info.dims.push_back({variable.name, symbols.describe(variable)});
    }
  }
  if (definition.args) {
    for (const ArgumentSpec& spec : *definition.args) {
      info.args.push_back({spec.name, describe_arg(definition, spec)});
      if (spec.kind == ArgumentSpec::Kind::tensor) {
        info.tensor_dtypes.emplace_back(spec.name, spec.dtype->text());
      }
    }
  }
  return info;
}

}  // namespace stoker::templates

#include <fmt/core.h>

#include <algorithm>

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

// A param that the sections see differently is described for each that has it.
std::vector<TemplateInfo::Field> describe_params(
    std::span<const std::shared_ptr<const Definition>> by_section) {
  std::vector<TemplateInfo::Field> params;
  for (const auto& own : by_section) {
    for (std::size_t slot = 0; own && slot < own->param_count; ++slot) {
      const std::string& name = own->symbols[slot].name;
      if (std::ranges::count(params, name, &TemplateInfo::Field::name) > 0) continue;
      const std::string words = describe_param(*own, slot);
      std::vector<std::string> each;
      bool differs = false;
      for (std::size_t i = 0; i < by_section.size(); ++i) {
        if (!by_section[i]) continue;
        const auto there = by_section[i]->symbols.find(name);
        const bool is_param = there && *there < by_section[i]->param_count;
        const std::string theirs = is_param ? describe_param(*by_section[i], *there) : "";
        differs |= theirs != words;
        if (is_param) each.push_back(fmt::format("{}: {}", kSectionNames[i], theirs));
      }
      params.push_back({name, differs ? join(each, "; ") : words});
    }
  }
  return params;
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
  return fmt::format(
      "{}{} {}[{}]{}{}{}{}", spec.content == ArgumentSpec::Content::zeroed ? "zeroed " : "",
      kNouns[static_cast<int>(arg.access)], arg.dtype, arg.shape ? join(*arg.shape, ", ") : "...",
      spec.strides ? ", strided" : "", spec.map ? ", as a tensor map" : "",
      spec.condition ? ", if " : "", arg.condition);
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
    if (by_section_[i]) info.sections.emplace_back(kSectionNames[i]);
  }
  info.params = describe_params(by_section_);
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    const Variable& variable = symbols[slot];
    if (variable.role == Variable::Role::dim && slot != definition.pass_slot) {
      info.dims.push_back({variable.name, symbols.describe(variable)});
    }
  }
  if (definition.args) {
    for (const ArgumentSpec& spec : *definition.args) {
      if (!spec.is_persistent()) info.args.push_back(arg_info(definition, spec));
    }
  }
  return info;
}

}  // namespace stoker::templates

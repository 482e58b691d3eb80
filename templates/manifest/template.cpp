#include "templates/manifest/template.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "templates/manifest/definition.hpp"
#include "templates/manifest/directory.hpp"
#include "templates/manifest/winners.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;
using Fault = Expression::Fault;

[[noreturn]] void fail_for_missing(const Definition& definition, std::uint64_t missing) {
  std::vector<std::string> wanted;
  for (; missing != 0; missing &= missing - 1) {
    const Variable& param = definition.symbols[std::countr_zero(missing)];
    wanted.push_back(fmt::format("{} ({})", param.title(), definition.symbols.describe(param)));
  }
  definition.fail(fmt::format("no value for {}", join(wanted, " and ")));
}

void apply_default(const Definition& definition, Scope& scope, std::size_t slot) {
  const Symbols& symbols = definition.symbols;
  const Variable& variable = symbols[slot];
  const Expression& expression = *definition.defaults[slot];
  const Expression::Result result = expression.evaluate(scope);
  if (result.fault == Fault::unbound) {
    // Only a launch needs the scalars.
    if (slot >= definition.param_count) return;
    expression.fail(fmt::format("{}, or set {} itself", expression.explain(result, scope, symbols),
                                variable.name));
  }
  if (result.fault != Fault::none) expression.fail(expression.explain(result, scope, symbols));
  if (!variable.allows(result.value)) {
    const std::string given = symbols.text(variable, result.value);
    expression.fail(fmt::format("{}. That is what '{}' gives{}",
                                symbols.refusal(variable, std::string_view(given)),
                                expression.text(), symbols.with_values(scope, expression.uses())));
  }
  assign(scope, slot, result.value);
  scope.defaulted |= bit_of(slot);
}

void check(const Definition& definition, const Requirement& requirement, const Scope& scope) {
  const Expression& condition = requirement.condition;
  const Expression::Result result = condition.evaluate(scope);
  if (result.fault == Fault::unbound) return;
  if (result.fault != Fault::none) {
    condition.fail(condition.explain(result, scope, definition.symbols));
  }
  if (result.value == 0) {
    definition.fail(fmt::format("{} ('{}' is false{})", requirement.message, condition.text(),
                                definition.symbols.with_values(scope, condition.uses())));
  }
}

std::size_t step_named(const Definition& definition, std::string_view name) {
  const std::vector<Step>& steps = definition.sections[static_cast<int>(*definition.stepped)];
  const auto step = std::ranges::find(steps, name, &Step::name);
  if (step != steps.end()) return step - steps.begin() + 1;
  std::vector<std::string> known;
  std::ranges::transform(steps, std::back_inserter(known), &Step::name);
  definition.fail(unknown_name("step", name, known));
}

}  // namespace

void Definition::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", name, message));
}

const Step& Definition::step(const Scope& scope, Section section) const {
  const auto index = static_cast<std::size_t>(section);
  if (sections[index].empty()) {
    fail(fmt::format("the template has no \"{}\" section, which this target needs; it has \"{}\"",
                     kSectionNames[index], kSectionNames[1 - index]));
  }
  return sections[index][std::max<std::size_t>(scope.step, 1) - 1];
}

bool Definition::is_foreign(std::string_view param) const {
  return std::ranges::count(foreign_params, param) > 0;
}

std::optional<std::size_t> Definition::slot_of(Name variable) const {
  const auto slot = symbols.find(variable);
  if (!slot && !is_fact_name(variable.text()) && !is_foreign(variable.text())) {
    fail(unknown_name("param, dim or scalar", variable.text(), symbols.names()));
  }
  return slot;
}

std::int64_t Definition::accept(std::size_t slot, const Value& value) const {
  const Variable& variable = symbols[slot];
  const auto held = variable.read(value);
  if (!held || !variable.allows(*held)) fail(symbols.refusal(variable, value));
  return *held;
}

void Definition::bind(Scope& scope, std::size_t slot, const Value& value) const {
  const Variable& variable = symbols[slot];
  const std::int64_t held = accept(slot, value);
  if (is_bound(scope, slot) && scope.slots[slot] != held && variable.role != Variable::Role::fact) {
    fail(fmt::format("{} cannot be {}, because it is already {}", variable.title(),
                     symbols.text(variable, held), symbols.text(variable, scope.slots[slot])));
  }
  assign(scope, slot, held);
}

Template::Template(Definitions by_section)
    : by_section_(std::move(by_section)), definition_(by_section_[by_section_[0] ? 0 : 1]) {}

Template Template::find(std::string_view name, std::span<const std::filesystem::path> search_path) {
  return Template(Definition::read(locate_template(name, search_path)));
}

std::vector<std::string> Template::names(std::span<const std::filesystem::path> search_path) {
  return template_names(search_path);
}

const std::string& Template::name() const { return definition_->name; }

std::string Template::location() const {
  return is_embedded(definition_->directory) ? definition_->directory.filename()
                                             : definition_->manifest;
}

bool Template::has_section(Section section) const {
  return by_section_[static_cast<std::size_t>(section)] != nullptr;
}

Template Template::on(Section section) const {
  Template result = *this;
  if (has_section(section)) result.definition_ = by_section_[static_cast<std::size_t>(section)];
  return result;
}

Scope Template::scope(const Facts& facts) const {
  Scope scope;
  const Symbols& symbols = definition_->symbols;
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    if (symbols[slot].role != Variable::Role::fact) continue;
    if (const auto fact = facts.find(symbols[slot].name); fact != facts.end())
      assign(scope, slot, fact->second);
  }
  if (definition_->pass_slot) assign(scope, *definition_->pass_slot, 0);
  return scope;
}

void Template::bind(Scope& scope, Values values) const {
  for (const auto& [name, value] : values) {
    if (definition_->stepped && name.hash() == Name(kStepName).hash()) {
      const std::size_t step = step_named(*definition_, value.text());
      if (scope.step != 0 && scope.step != step) {
        definition_->fail(fmt::format("the step cannot be {}, because it is already {}",
                                      value.text(), step_name(scope)));
      }
      scope.step = step;
    } else if (const auto slot = definition_->slot_of(name)) {
      definition_->bind(scope, *slot, value);
    }
  }
}

Template Template::with_winners(std::shared_ptr<const Winners> winners) const {
  Template tuned = *this;
  tuned.winners_ = std::move(winners);
  return tuned;
}

void Template::for_each_winner(const Scope& usual,
                               const std::function<void(const Scope&)>& visit) const {
  if (winners_)
    winners_->for_each_outcome(*definition_, usual, usual.bound & ~usual.defaulted, visit, true);
}

void Template::specialize(Scope& scope) const {
  const std::uint64_t given = scope.bound;
  apply_defaults(scope);
  if (winners_) winners_->apply(*definition_, scope, given);
}

void Template::apply_defaults(Scope& scope) const {
  const Definition& definition = *definition_;
  if (const std::uint64_t missing = definition.required & ~scope.bound) {
    fail_for_missing(definition, missing);
  }
  for (const std::size_t slot : definition.default_order) {
    if (!is_bound(scope, slot)) apply_default(definition, scope, slot);
  }
  for (const Requirement& requirement : definition.requirements) {
    check(definition, requirement, scope);
  }
}

std::span<const std::int64_t> Template::params(const Scope& scope) const {
  return {scope.slots.data(), definition_->compiled_count};
}

Scope Template::with_params(const Scope& base, const Scope& specialized) const {
  const std::uint64_t compiled = bit_of(definition_->compiled_count) - 1;
  Scope scope = base;
  std::ranges::copy(params(specialized), scope.slots.begin());
  scope.bound = (base.bound & ~compiled) | (specialized.bound & compiled);
  scope.step = specialized.step;
  return scope;
}

bool Template::has_fallback() const { return definition_->fallback.bound != 0; }

Scope Template::fallback(const Scope& specialized) const {
  const Definition& definition = *definition_;
  Scope scope = specialized;
  scope.defaulted &= ~definition.fallback.bound;
  for (std::uint64_t slots = definition.fallback.bound; slots != 0; slots &= slots - 1) {
    const int slot = std::countr_zero(slots);
    assign(scope, slot, definition.fallback.slots[slot]);
  }
  for (const std::size_t slot : definition.fallback_order) {
    const Expression::Result result = definition.defaults[slot]->evaluate(scope);
    if (result.fault == Fault::none && definition.symbols[slot].allows(result.value)) {
      assign(scope, slot, result.value);
    }
  }
  return scope;
}

TextValues Template::param_texts(const Scope& scope) const {
  TextValues texts = definition_->symbols.texts(scope, bit_of(definition_->compiled_count) - 1);
  std::erase_if(texts, [](const auto& text) { return text.first.starts_with("target."); });
  return texts;
}

Source Template::render(const Scope& scope, const Dialect& dialect) const {
  const Code& code = definition_->step(steps(scope).front(), dialect.section).code;
  const auto text_of = [&](const TextTemplate& text) {
    return text.render(scope, definition_->symbols, dialect);
  };
  const auto flags_of = [&](const std::vector<TextTemplate>& texts) {
    std::vector<std::string> flags;
    for (const TextTemplate& text : texts) {
      if (std::string flag = text_of(text); !flag.empty()) flags.push_back(std::move(flag));
    }
    return flags;
  };
  Source source{.text = text_of(code.text),
                .entry = text_of(code.entry),
                .flags = flags_of(code.flags),
                .include_dirs = code.include_dirs,
                .link_flags = flags_of(code.link_flags),
                .name = code.name};
  for (const auto& [name, text] : code.defines) source.defines.emplace_back(name, text_of(text));
  return source;
}

}  // namespace stoker::templates

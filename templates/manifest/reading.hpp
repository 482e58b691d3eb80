#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/json.hpp"
#include "templates/manifest/definition.hpp"

// The parts of reading a template.json. Each call throws InputError.

namespace stoker::templates {

// What the parts share.
struct Reading {
  // An expression whose names count as used.
  Expression expression(const Json& json, Type type);
  Expression note(Expression expression);
  std::vector<Expression> axes(const Json& json, std::size_t fewest, std::size_t most);
  // `preset` is the variable's default, if it has one.
  std::size_t declare(Variable variable, const Json& place, const Json* preset);

  const Json& root;
  Template::Definition& result;
  // The sections that this definition is for. Null for the other.
  std::array<const Json*, kSectionNames.size()> sections;
  Vocabulary vocabulary{result.symbols};
  std::vector<std::pair<std::size_t, const Json*>> defaults;
  std::uint64_t used = 0;  // The slots that expressions name.
};

void read_args(Reading& reading, const Json& list);
ArgumentSpec::Map read_map(Reading& reading, const Json& json);
std::uint32_t read_struct_size(const Json& json);
// What a scalar of `dtype` is held as: a real, if the dtype may be a floating one.
Variable scalar_variable(const Symbols& symbols, std::string name, const Expression& dtype,
                         const Json* preset);

// The steps' code comes before the dims, so that the facts in it get the slots after the params.
void read_step_code(Reading& reading);
// Declares the dim `pass` if a step has `passes`.
void declare_pass(Reading& reading);
// Each step's condition, launch shape and parameters, once every name is declared.
void read_step_launches(Reading& reading);

}  // namespace stoker::templates

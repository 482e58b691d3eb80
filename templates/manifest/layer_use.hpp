#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "templates/expression/expression.hpp"
#include "templates/expression/variable.hpp"

namespace stoker::templates {

// One of a template's `layers`.
struct LayerUse {
  struct Axis {
    std::size_t slot;  // The template's.
    // Each is one value, or a range's start, end and step.
    std::vector<std::vector<Expression>> values;
  };

  // Throws InputError.
  static LayerUse read(const Json& json, const Template::Definition& definition);

  std::string_view kind;
  Symbols symbols;  // The facts that its expressions may name.
  std::optional<Expression> condition;
  std::vector<Axis> with;
};

}  // namespace stoker::templates

#pragma once

#include "runtime/action/inputs.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::compile {

struct CompilerInfo;

// The variables with which a recipe's programs run: the Runtime's own, so that wrappers and hooks
// work as in a shell, less secrets and those that the recipe has taken in.
TextMap environment_of(const Recipe& recipe, const Settings& settings);

// Where the recipe's inputs are on this machine. `compiler` is null where there is none.
action::Places places_of(const Recipe& recipe, const CompilerInfo* compiler,
                         const Settings& settings);

}  // namespace stoker::compile

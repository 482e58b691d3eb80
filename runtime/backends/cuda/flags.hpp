#pragma once

#include "runtime/compile/recipe.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// Settles a recipe's nvcc flags and variables: the defaults, the settings, and what the environment
// adds. None of the defaults changes numerics. Throws InputError for a flag that cannot be cached.
void settle_flags(compile::Recipe& recipe, const Settings& settings);

}  // namespace stoker::backends::cuda

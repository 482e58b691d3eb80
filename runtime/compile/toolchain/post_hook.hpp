#pragma once

#include <string>

#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"

namespace stoker::compile {

// Sets the recipe's post_hook_digest. Throws InputError if the hook cannot be read.
void identify_post_hook(Recipe& recipe);

// The binary as the recipe's hook leaves it. Throws CompileError.
std::string run_post_hook(const Recipe& recipe, const std::string& binary, const CompileDir& dir);

}  // namespace stoker::compile

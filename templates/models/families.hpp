#pragma once

#include <span>
#include <string_view>

namespace stoker::templates {

// What a config leaves unsaid because its loader knows it.
struct Family {
  std::string_view types;   // Each `model_type`, with spaces between.
  std::string_view parent;  // The family whose defaults apply where this one has none.
  // JSON members: transformers' defaults for missing fields, and fields for what its code fixes.
  std::string_view defaults;
};

std::span<const Family> families();

// By a `model_type` or a class's name, such as "Qwen3MoeForCausalLM". Null if there is none.
const Family* find_family(std::string_view name);

}  // namespace stoker::templates

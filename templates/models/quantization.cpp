#include "templates/models/quantization.hpp"

#include <algorithm>

#include "base/files.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"

namespace stoker::templates {
namespace {

constexpr Weights kMxFp4{DType::f4e2m1, 32, true};

std::string word_at(const Json& object, std::string_view key) {
  const Json* field = object.find(key);
  return field ? to_lower(trim(field->text())) : "";
}

// FP8 with a scale for each square of `sizes`. Any other shape counts as no blocks.
Weights fp8_in(const std::vector<const Json*>& sizes) {
  const bool is_square = sizes.size() == 2 && sizes[0]->integer() == sizes[1]->integer();
  return {DType::f8e4m3, is_square ? size_of(*sizes[0]) : 0, true};
}

}  // namespace

Quantization::Quantization(const Config& config, DType activations) : plain{activations} {
  // The order is vLLM's.
  const Json* statement = config.outer().find("quantization_config");
  if (statement == nullptr) statement = config.text().find("quantization_config");
  if (statement == nullptr) statement = config.in_either("compression_config");
  if (statement != nullptr) {
    read(*statement);
    read_experts(config.text());
    read_experts(config.outer());
    // Only ModelOpt leaves parts of its statement to its own file.
    if (!statement->find("quant_algo") &&
        !contains(word_at(*statement, "quant_method"), "modelopt"))
      return;
    if (word_at(*statement, "quant_method").ends_with("fp8")) return;
  }
  for (const char* name : {"hf_quant_config.json", "quantize_config.json", "quant_config.json",
                           "quantization_config.json"}) {
    const fs::path file = config.file().parent_path() / name;
    std::error_code ignored;
    if (!fs::exists(fs::symlink_status(file, ignored))) continue;
    const JsonDocument document(read_file(file, limits::kConfigBytes), file);
    const Weights stated = usual_;
    read(document.root());
    if (statement != nullptr && stated.is_quantized) usual_ = stated;
    return;
  }
}

void Quantization::read(const Json& statement) {
  if (const Json* inner = statement.find("quantization")) {
    if (inner->find("quant_algo")) read(*inner);  // Without one, only the KV cache is quantized.
    return;
  }
  place = statement.place();
  e8m0 = e8m0 || word_at(statement, "scale_fmt") == "ue8m0";
  const std::string method = word_at(statement, "quant_method");
  const bool is_fp8 = method.ends_with("fp8") && !contains(method, "mxfp8");
  const std::string algorithm = word_at(statement, "quant_algo");
  read_experts(statement);
  read_named_layers(statement);

  std::vector<std::string_view> skip_lists = {"modules_to_not_convert", "ignored_layers"};
  // On top of an FP8 checkpoint, ModelOpt's lists name what stays FP8.
  if (!is_fp8 || algorithm.empty())
    skip_lists.insert(skip_lists.end(), {"ignore", "exclude_modules", "exclude"});
  for (const std::string_view list : skip_lists) {
    for (const Json* module : statement.items_of(list)) skipped_.add(module->string(), *module);
  }

  const Json* quark = statement.find("global_quant_config");
  const Json* quark_weight = quark ? quark->find("weight") : nullptr;
  if (is_fp8) {
    usual_ = fp8_in(statement.items_of("weight_block_size"));
  } else if (!algorithm.empty()) {
    usual_ = of_algorithm(algorithm);
  } else if (statement.find("config_groups")) {
    read_groups(statement);
  } else if (quark_weight && word_at(*quark_weight, "dtype") == "fp8_e4m3") {
    usual_ = fp8_in(quark_weight->items_of("block_size"));
  } else {
    usual_ = of_algorithm(method);
  }
}

// The groups of compressed-tensors.
void Quantization::read_groups(const Json& statement) {
  for (const Json* group : statement.members_of("config_groups")) {
    const Json* format = group->kind() == Json::Kind::object ? group->find("weights") : nullptr;
    if (format == nullptr) continue;
    Weights weights{plain.dtype, 0, true};
    const std::string bits = word_at(*format, "type") + word_at(*format, "num_bits");
    const Json* group_size = format->find("group_size");
    if (bits == "float8") weights = fp8_in(format->items_of("block_structure"));
    if (bits == "float4") weights = {DType::f4e2m1, group_size ? size_of(*group_size) : 0, true};
    const std::vector<const Json*> targets = group->items_of("targets");
    if (targets.empty()) usual_ = weights;
    for (const Json* target : targets) {
      if (target->string() == "Linear") {
        usual_ = weights;
      } else {
        modules_with(weights).add(target->string(), *target);
      }
    }
  }
}

// ModelOpt's mixed precision.
void Quantization::read_named_layers(const Json& statement) {
  for (const Json* module : statement.members_of("quantized_layers")) {
    modules_with(of_algorithm(word_at(*module, "quant_algo"))).add(module->key(), *module);
  }
}

void Quantization::read_experts(const Json& object) {
  for (const char* key : {"expert_dtype", "store_dtype"}) {
    const std::string word = word_at(object, key);
    if (word == "mxfp4" || parse_dtype(word) == DType::f4e2m1) has_fp4_experts_ = true;
  }
}

ModuleSet& Quantization::modules_with(const Weights& weights) {
  for (auto& [known, modules] : named_) {
    if (known == weights) return modules;
  }
  return named_.emplace_back(weights, ModuleSet()).second;
}

Weights Quantization::of_algorithm(const std::string& name) const {
  if (name == "mixed_precision") return plain;
  if (name == "fp8_pb_wo" || name == "fp8_block_scales") return {DType::f8e4m3, 128, true};
  if (contains(name, "nvfp4")) return {DType::f4e2m1, 16, true};
  if (contains(name, "mxfp4")) return kMxFp4;
  if (contains(name, "mxfp8")) return {DType::f8e4m3, 32, true};
  if (name.starts_with("fp8") || name == "w8a16_fp8") return {DType::f8e4m3, 0, true};
  return {plain.dtype, 0, true};
}

Weights Quantization::of(std::span<const std::string> names, bool is_routed) const {
  const auto is_in = [&](const ModuleSet& modules) {
    return std::ranges::any_of(names, [&](const std::string& name) { return modules.has(name); });
  };
  if (is_in(skipped_)) return plain;
  for (const auto& [weights, modules] : named_) {
    if (is_in(modules)) return weights;
  }
  return is_routed && has_fp4_experts_ ? kMxFp4 : usual_;
}

}  // namespace stoker::templates

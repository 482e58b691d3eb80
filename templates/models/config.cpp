// Reads a Hugging Face config.json: which architecture it is, and in what precision.

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/manifest/layer.hpp"
#include "templates/models/architectures.hpp"

namespace stoker::templates {
namespace {

// A multimodal config keeps the language model's fields in `text_config`, and some beside it.
struct Config {
  const Json& outer;
  const Json& text;

  const Json* find(std::string_view key) const {
    const Json* inner = text.find(key);
    return inner ? inner : outer.find(key);
  }
};

void check_options(const Plan::Model& model) {
  const auto check = [](std::string_view name, std::int64_t value, std::int64_t most) {
    if (value >= 1 && value <= most) return;
    throw InputError(fmt::format("a model's {} cannot be {}; expected 1 to {}", name, value, most));
  };
  constexpr std::int64_t kMostRanks = 1024;
  check("tp", model.tp, kMostRanks);
  check("ep", model.ep, kMostRanks);
  check("dp", model.dp, kMostRanks);
  check("max_tokens", model.max_tokens, kLargestSize);
  if (model.max_context != 0) check("max_context", model.max_context, kLongestContext);
  if (model.tp % model.dp != 0) {
    throw InputError(fmt::format("dp is {}, which does not divide tp, {}", model.dp, model.tp));
  }
  if (model.tp % model.ep != 0 && model.ep % model.tp != 0) {
    throw InputError(fmt::format("tp is {} and ep is {}, but one of them must divide the other",
                                 model.tp, model.ep));
  }
}

// As in the engines, a class's name counts for more than the model's type.
const Architecture& architecture_of(const Config& config) {
  for (const Json* part : {&config.text, &config.outer}) {
    const auto classes = part->items_of("architectures");
    const Json* name = classes.empty() ? part->find("model_type") : classes.front();
    if (name == nullptr) continue;
    std::vector<std::string> known;
    for (const Architecture& each : architectures()) {
      known.emplace_back(classes.empty() ? each.model_type : each.class_name);
      if (name->string() == known.back() || name->string() == known.back() + "_text") return each;
    }
    name->fail(unknown_name("architecture", name->string(), known) +
               ". For another model, list its shapes in a plan");
  }
  config.outer.fail("not a model's config: it has neither \"architectures\" nor \"model_type\"");
}

DType activations_of(const Config& config, const std::string& override) {
  const Json* field = config.find("dtype") ? config.find("dtype") : config.find("torch_dtype");
  // Without either, transformers runs a model in f32.
  const std::string name = !override.empty() ? override : field ? field->string() : "f32";
  const auto dtype = parse_dtype(name);
  if (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16) return *dtype;
  const std::string message =
      fmt::format("a model's dtype cannot be '{}'; expected f32, f16 or bf16", name);
  if (override.empty()) field->fail(message);
  throw InputError(message);
}

std::string text_of(const Json& object, std::string_view key) {
  const Json* field = object.find(key);
  return field ? to_lower(trim(field->text())) : "";
}

// The side of the square blocks that share a scale, or 0 if `sizes` gives no such thing.
std::int64_t block_of(const std::vector<const Json*>& sizes) {
  const bool is_square = sizes.size() == 2 && sizes[0]->integer() == sizes[1]->integer();
  return is_square ? std::max<std::int64_t>(0, sizes[0]->integer()) : 0;
}

std::int64_t fp8_block_of(const Json& quantization) {
  const std::string method = text_of(quantization, "quant_method");
  if (method.ends_with("fp8")) return block_of(quantization.items_of("weight_block_size"));
  if (method != "compressed-tensors") return 0;
  for (const Json* group : quantization.members_of("config_groups")) {
    const Json* weights = group->find("weights");
    if (weights && text_of(*weights, "type") == "float" &&
        read_integer(text_of(*weights, "num_bits")) == 8) {
      return block_of(weights->items_of("block_structure"));
    }
  }
  return 0;
}

Precision precision_of(const Config& config, const Plan::Model& model,
                       std::vector<std::string>& warnings) {
  const DType activations = activations_of(config, model.dtype);
  Precision precision{activations, {activations}, {activations}};
  const Json* quantization = config.find("quantization_config");
  if (quantization == nullptr) return precision;

  precision.e8m0 = text_of(*quantization, "scale_fmt") == "ue8m0";
  if (const std::int64_t block = fp8_block_of(*quantization)) {
    precision.weights = precision.experts = {DType::f8e4m3, block};
  }
  const Json* experts = quantization->find("expert_dtype");
  if (experts == nullptr) experts = config.find("expert_dtype");
  if (experts && parse_dtype(experts->text()) == DType::f4e2m1)
    precision.experts = {DType::f4e2m1, 32};
  if (!precision.weights.is_fp8() || !precision.experts.is_fp8()) {
    warnings.push_back(fmt::format(
        "{}: the {} are quantized, but not as FP8 with 128x128 scales; a template that knows only "
        "that format covers their products in {}",
        quantization->place(), precision.weights.is_fp8() ? "experts" : "weights",
        name_of(activations)));
  }
  return precision;
}

}  // namespace

std::vector<Layer> read_model(const Plan::Model& model, std::vector<std::string>& warnings) {
  check_options(model);
  std::error_code ignored;
  const fs::path given = model.config;
  const fs::path file = fs::is_directory(given, ignored) ? given / "config.json" : given;
  const JsonDocument document(read_file(file, limits::kConfigBytes), file);
  const Json* text = document.root().find("text_config");
  const Config config{document.root(), text ? *text : document.root()};

  const Architecture& architecture = architecture_of(config);
  Rank rank(config.text, model, precision_of(config, model, warnings));
  architecture.describe(rank);
  std::vector<Layer> layers = rank.take();
  if (model.ep > 1 && std::ranges::count(layers, "moe", &Layer::kind) == 0) {
    config.text.fail(fmt::format("ep is {}, but the model has no experts to split", model.ep));
  }
  return layers;
}

}  // namespace stoker::templates

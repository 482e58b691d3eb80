#include "templates/models/rank.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace stoker::templates {

Rank::Rank(const Config& config, const Plan::Model& options, const Quantization& quantization)
    : config(config),
      options(options),
      quantization_(quantization),
      blocks_(config.word("layers_module", "model.layers") + "|model.layers"),
      tokens_(options.max_tokens) {
  if (&config.text() != &config.outer())
    blocks_ += "|model.language_model.layers|language_model.model.layers";
}

Size Rank::share(std::string_view field, Size whole, Size ways, std::string_view option) const {
  if (whole % ways == 0) return whole / ways;
  config.fail(field,
              fmt::format("{} cannot be split evenly among {} ranks ({})", whole, ways, option));
}

Size Rank::attention_share(std::string_view field) const {
  return share(field, config.size(field), attention_ranks(), options.dp > 1 ? "tp / dp" : "tp");
}

Size Rank::replicated_share(std::string_view field, Size heads) const {
  return attention_ranks() % heads == 0 ? 1 : share(field, heads, attention_ranks(), "tp");
}

Size Rank::context() const {
  if (options.max_context != 0) return options.max_context;
  const Json* longest = config.find("max_position_embeddings");
  return longest ? size_of(*longest, kLongestContext) : options.max_tokens;
}

Weights Rank::weights_of(std::string_view module, bool is_routed) {
  std::set<std::string> names;
  if (quantization_.names_modules()) {
    for (const std::string_view blocks : split(blocks_, '|')) {
      for (const std::string_view parent : split(parent_, '|')) {
        for (const std::string_view own : split(module, '|')) {
          names.insert(fmt::format("{}.{}.{}{}{}", blocks, config.block(), parent,
                                   parent.empty() ? "" : ".", own));
        }
      }
    }
  }
  const Weights weights = quantization_.of(std::vector(names.begin(), names.end()), is_routed);
  if (weights.is_quantized && !weights.is_fp8())
    (is_routed ? has_other_experts_ : has_other_weights_) = true;
  return weights;
}

void Rank::add(std::string_view kind, std::string name, Facts facts, Size rows) {
  facts.insert(facts.end(), {{"dtype", static_cast<Size>(plain().dtype)},
                             {"tokens", tokens_},
                             {"rows", tokens_ * rows},
                             {"e8m0", quantization_.e8m0}});
  if (known_.emplace(kind, facts).second)
    layers_.push_back({kind, std::move(name), std::move(facts)});
}

void Rank::uncovered(std::string name) {
  if (uncovered_.insert(name).second) layers_.push_back({.name = std::move(name)});
}

void Rank::norm(std::string name, Size cols, Size rows, bool adds_residual) {
  const bool is_fp8 = quantization_.of({}, false).is_fp8();
  add("norm", std::move(name), {{"cols", cols}, {"residual", adds_residual}, {"fp8", is_fp8}},
      rows);
}

void Rank::linear(std::string_view module, Size n, Size k) {
  linear(std::string(split(module, '|').front()), n, k, weights_of(module));
}

void Rank::linear(std::string name, Size n, Size k, const Weights& weights) {
  product("linear", std::move(name), n, k, weights, {{"router", false}, {"head", false}});
}

void Rank::fused(std::string name, const std::vector<Part>& parts, Size k, Size alignment) {
  std::vector<Weights> weights;
  Size n = 0;
  for (const Part& part : parts) {
    weights.push_back(weights_of(part.module));
    n += part.n;
  }
  // Weights of different formats cannot be fused.
  if (std::ranges::count(weights, weights.front()) == std::ssize(weights))
    linear(std::move(name), (n + alignment - 1) / alignment * alignment, k, weights.front());
  for (std::size_t i = 0; i < parts.size(); ++i)
    linear(std::string(split(parts[i].module, '|').front()), parts[i].n, k, weights[i]);
}

void Rank::product(std::string_view kind, std::string name, Size n, Size k, const Weights& weights,
                   Facts facts, Size rows) {
  if (weights.is_fp8()) {
    // Each head of a token is a row of its own to quantize.
    const auto groups = std::ranges::find(facts, "groups", &Layer::Fact::first);
    add("quantize", name + " input", {{"cols", k}},
        kind == "batched_linear" ? rows * groups->second : rows);
  }
  facts.insert(facts.end(), {{"n", n},
                             {"k", k},
                             {"fp8", weights.is_fp8()},
                             {"weight", static_cast<Size>(weights.dtype)},
                             {"block", weights.block}});
  add(kind, std::move(name), std::move(facts), rows);
}

std::vector<Layer> Rank::take(std::vector<std::string>& warnings) {
  if (has_other_weights_ || has_other_experts_) {
    warnings.push_back(fmt::format(
        "{}: the {} are quantized, but not as FP8 with 128x128 scales; a template that knows only "
        "that format covers their products in {}",
        quantization_.place, has_other_weights_ ? "weights" : "experts", name_of(plain().dtype)));
  }
  return std::move(layers_);
}

}  // namespace stoker::templates

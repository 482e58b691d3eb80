#include "templates/models/rank.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::templates {
namespace {

std::int64_t within(const Json& json, std::int64_t most) {
  const std::int64_t value = json.integer();
  if (value < 1 || value > most) json.fail(fmt::format("expected 1 to {}, found {}", most, value));
  return value;
}

}  // namespace

Rank::Rank(const Json& config, const Plan::Model& options, const Precision& precision)
    : config(config), options(options), precision(precision), tokens_(options.max_tokens) {}

std::int64_t Rank::size(std::string_view field) const {
  if (const Json* given = config.find(field)) return within(*given, kLargestSize);
  // A config has many keys that mean nothing here, so a misspelt one shows only as a missing one.
  std::string similar;
  for (const Json* member : config.members()) {
    if (member->key() == field || did_you_mean(member->key(), {std::string(field)}).empty())
      continue;
    similar += fmt::format("; line {} has \"{}\"", member->line(), member->key());
  }
  config.fail(fmt::format("\"{}\" is missing{}", field, similar));
}

std::int64_t Rank::size(std::string_view field, std::int64_t otherwise) const {
  const Json* given = config.find(field);
  return given && given->integer() != 0 ? size(field) : otherwise;
}

bool Rank::flag(std::string_view field, bool otherwise) const {
  const Json* given = config.find(field);
  return given ? given->boolean() : otherwise;
}

std::string Rank::word(std::string_view field, std::string_view otherwise,
                       const std::vector<std::string>& known) const {
  const Json* given = config.find(field);
  if (given == nullptr) return std::string(otherwise);
  std::string word = to_lower(trim(given->string()));
  if (std::ranges::count(known, word) == 0) given->fail(unknown_name("value", word, known));
  return word;
}

std::int64_t Rank::share(std::string_view field, std::int64_t whole, std::int64_t ways,
                         std::string_view option) const {
  if (whole % ways == 0) return whole / ways;
  const Json* given = config.find(field);
  (given ? *given : config)
      .fail(fmt::format("{} cannot be split evenly among {} ranks ({})", whole, ways, option));
}

std::int64_t Rank::attention_share(std::string_view field) const {
  return share(field, size(field), attention_ranks(), options.dp > 1 ? "tp / dp" : "tp");
}

std::int64_t Rank::context() const {
  if (options.max_context != 0) return options.max_context;
  const Json* given = config.find("max_position_embeddings");
  return given ? within(*given, kLongestContext) : options.max_tokens;
}

void Rank::add(std::string_view kind, std::string name, Facts facts, std::int64_t rows) {
  facts.insert(facts.end(), {{"dtype", static_cast<std::int64_t>(precision.activations)},
                             {"tokens", tokens_},
                             {"rows", tokens_ * rows},
                             {"e8m0", precision.e8m0}});
  const auto is_same = [&](const Layer& known) {
    return known.kind == kind && known.facts == facts;
  };
  if (std::ranges::none_of(layers_, is_same)) {
    layers_.push_back({kind, std::move(name), std::move(facts)});
  }
}

void Rank::norm(std::string name, std::int64_t cols, std::int64_t rows) {
  add("norm", std::move(name), {{"cols", cols}, {"residual", false}}, rows);
}

void Rank::linear(std::string name, std::int64_t n, std::int64_t k) {
  linear(std::move(name), n, k, precision.weights);
}

void Rank::linear(std::string name, std::int64_t n, std::int64_t k, const Weights& weights) {
  product("linear", std::move(name), n, k, weights, {{"router", false}, {"head", false}});
}

void Rank::product(std::string_view kind, std::string name, std::int64_t n, std::int64_t k,
                   const Weights& weights, Facts facts, std::int64_t rows) {
  if (weights.is_fp8()) {
    // Each head of a token is a row of its own to quantize.
    const auto groups = std::ranges::find(facts, "groups", &Layer::Fact::first);
    add("quantize", name + " input", {{"cols", k}},
        kind == "batched_linear" ? rows * groups->second : rows);
  }
  facts.insert(facts.end(), {{"n", n},
                             {"k", k},
                             {"fp8", weights.is_fp8()},
                             {"weight", static_cast<std::int64_t>(weights.dtype)},
                             {"block", weights.block}});
  add(kind, std::move(name), std::move(facts), rows);
}

}  // namespace stoker::templates

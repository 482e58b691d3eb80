#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "templates/models/blocks.hpp"

namespace stoker::templates {
namespace {

constexpr std::string_view kGateNames = "gate_proj|w1|gate_up_proj";
constexpr std::string_view kUpNames = "up_proj|w3|gate_up_proj";
constexpr std::string_view kDownNames = "down_proj|w2";

// Gemma keeps its experts directly in the block, which the empty name stands for.
std::string feed_forward_module(const Config& config) {
  return config.word("mlp_module", "mlp") + (config.has("enable_moe_block") ? "|mlp|" : "|mlp");
}

// Each of `outer` with each of `inner` below it.
std::string nested(std::string_view outer, std::string_view inner) {
  std::vector<std::string> names;
  for (const std::string_view above : split(outer, '|')) {
    for (const std::string_view below : split(inner, '|'))
      names.push_back(fmt::format("{}{}{}", above, above.empty() ? "" : ".", below));
  }
  return join(names, "|");
}

// The first of the two fields that the config has.
std::string_view either(const Config& config, std::string_view first, std::string_view second) {
  return config.has(first) ? first : second;
}

// Engines pad FP4 weights, but refuse to cut through FP8 blocks.
bool splits_blocks(Size width, Size ways, const Weights& weights) {
  return ways > 1 && weights.dtype == DType::f8e4m3 && weights.block != 0 &&
         width / ways % weights.block != 0;
}

// One rank's part of a feed-forward's width.
Size split_width(const Rank& rank, std::string_view field, Size width, Size ways,
                 const Weights& weights, std::string_view option) {
  const Size part = rank.share(field, width, ways, option);
  if (splits_blocks(width, ways, weights)) {
    rank.config.fail(field, fmt::format("{} split among {} ranks ({}) gives {}, which would cut "
                                        "through the weights' blocks of {}",
                                        width, ways, option, part, weights.block));
  }
  return part;
}

// `down` is the weight that follows. `top_k` is 0 but for routed experts.
void add_activation(Rank& rank, const std::string& name, Size width, const Weights& down,
                    Size top_k) {
  const Config& config = rank.config;
  const std::string function =
      config.has("swiglu_alpha") ? "swigluoai" : config.word("hidden_act", "silu");
  if ((function != "silu" && function != "swish") || !config.flag("gated_mlp", true))
    return rank.uncovered(function + " activation");
  rank.add("swiglu", name + " activation",
           {{"cols", width}, {"fp8", down.is_fp8()}, {"routed", top_k != 0}},
           std::max<Size>(1, top_k));
}

void add_unit(Rank& rank, const std::string& name, Size width) {
  const Size hidden = rank.config.size("hidden_size");
  if (rank.config.flag("gated_mlp", true)) {
    rank.fused(name + " gate_up_proj", {{kGateNames, width}, {kUpNames, width}}, hidden);
  } else {
    rank.linear(name + " up_proj", width, hidden, rank.weights_of(kUpNames));
  }
  const Weights down = rank.weights_of(kDownNames);
  add_activation(rank, name, width, down, 0);
  rank.linear(name + " down_proj", hidden, width, down);
}

void add_shared_experts(Rank& rank, std::string_view expert_field) {
  const Config& config = rank.config;
  const std::string_view field = either(config, "shared_expert_intermediate_size", expert_field);
  const Size width =
      config.size(field, 0) * (field == expert_field ? config.size("n_shared_experts", 0) : 1);
  if (width == 0) return;
  const Size tp = rank.options.tp;
  rank.enter(nested(feed_forward_module(config), "shared_experts|shared_expert") + "|share_expert");
  if (config.flag("shared_expert_gate"))
    rank.linear("shared_expert_gate", 1, config.size("hidden_size"), rank.plain());
  const Weights weights = rank.weights_of(kDownNames);
  // Under expert parallelism, some engines keep them whole on each rank and some split them.
  if (rank.options.ep > 1) add_unit(rank, "whole shared expert", width);
  if (rank.options.ep > 1 && (width % tp != 0 || splits_blocks(width, tp, weights))) return;
  add_unit(rank, "shared expert", split_width(rank, field, width, tp, weights, "tp"));
}

void add_routing(Rank& rank, Size hidden, Size local_experts, const Weights& weights) {
  const Config& config = rank.config;
  const std::string scoring =
      config.word("scoring_func", "softmax", {"softmax", "sigmoid", "sqrtsoftplus"});
  const std::string method =
      config.word("topk_method", scoring == "softmax" ? "greedy" : "noaux_tc",
                  {"greedy", "group_limited_greedy", "noaux_tc"});
  const bool has_groups = method != "greedy";
  rank.add("moe", "routing",
           {{"hidden", hidden},
            {"experts", config.size("num_experts")},
            {"local_experts", local_experts},
            {"ranks", rank.options.ep},
            {"top_k", config.size("num_experts_per_tok")},
            {"groups", has_groups ? config.size("n_group", 1) : 1},
            {"top_groups", has_groups ? config.size("topk_group", 1) : 1},
            {"softmax", scoring == "softmax"},
            {"sigmoid", scoring == "sigmoid"},
            {"bias", method == "noaux_tc"},
            {"normalize", config.flag("norm_topk_prob")},
            {"fp8", weights.is_fp8()}});
}

}  // namespace

void add_dense_feed_forward(Rank& rank) {
  const Config& config = rank.config;
  const std::string_view field = either(config, "dense_intermediate_size", "intermediate_size");
  Size width = 0;
  if (const Json* block = config.entry("block_configs");
      block && block->at("ffn").find("ffn_mult")) {
    const double factor = 2 * real_of(block->at("ffn").at("ffn_mult"));
    const auto exact =
        static_cast<Size>(factor * static_cast<double>(config.size("hidden_size")) / 3);
    width = (exact + 255) / 256 * 256;
  } else if (block && block->at("ffn").find("intermediate_size")) {
    width = size_of(block->at("ffn").at("intermediate_size"));
  } else {
    width = config.entry(field) ? size_of(*config.entry(field)) : config.size(field);
  }
  // Gemma's last blocks reuse earlier keys, and may be wider for it.
  const Size blocks = config.size("num_hidden_layers", 1);
  if (config.flag("use_double_wide_mlp") &&
      config.block() >= blocks - config.size("num_kv_shared_layers", 0)) {
    width *= 2;
  }
  rank.enter(config.word("mlp_module", "mlp") + "|mlp");
  add_unit(rank, "dense",
           split_width(rank, field, width, rank.options.tp, rank.weights_of(kDownNames), "tp"));
}

void add_experts(Rank& rank) {
  const Config& config = rank.config;
  const Plan::Model& options = rank.options;
  const std::string_view field = either(config, "moe_intermediate_size", "intermediate_size");
  add_shared_experts(rank, field);

  const Size hidden = config.size("hidden_size");
  const Size latent = config.size("moe_latent_size", hidden);  // The experts may work in less.
  const Size experts = config.size("num_experts");
  const Size local_experts = rank.share("num_experts", experts, options.ep, "ep");
  const Size top_k = config.size("num_experts_per_tok");
  rank.enter(feed_forward_module(config));
  rank.product("linear", "router", experts, hidden, rank.plain(),
               {{"router", true}, {"head", false}});
  if (config.has("moe_latent_size")) {
    rank.linear("fc1_latent_proj|routed_expert_down_proj", latent, hidden);
    if (config.flag("latent_moe_use_norm")) rank.norm("routed_expert_norm", latent);
    rank.linear("fc2_latent_proj|routed_expert_up_proj", hidden, latent);
  }

  // Engines give all of a block's experts one format, so the first stands for them.
  const Weights up = rank.weights_of(nested("experts.0|experts", kUpNames), true);
  const Weights down = rank.weights_of(nested("experts.0|experts", kDownNames), true);
  const Size width = split_width(rank, field, config.size(field),
                                 std::max<Size>(1, options.tp / options.ep), down, "tp / ep");
  // With more expert ranks than tp, several copies of the model send their tokens to one rank.
  rank.gather(options.dp * std::max<Size>(1, options.ep / options.tp));
  add_routing(rank, latent, local_experts, up);
  const Rank::Facts grouping = {{"groups", local_experts}, {"top_k", top_k}};
  const bool is_gated = config.flag("gated_mlp", true);
  rank.product("grouped_linear", is_gated ? "routed gate_up_proj" : "routed up_proj",
               is_gated ? 2 * width : width, latent, up, grouping, top_k);
  add_activation(rank, "routed", width, down, top_k);
  rank.product("grouped_linear", "routed down_proj", latent, width, down, grouping, top_k);
  rank.gather(options.dp);
}

}  // namespace stoker::templates

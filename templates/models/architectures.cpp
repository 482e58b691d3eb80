// The layers of each architecture, split among ranks as vLLM and SGLang split them.

#include "templates/models/architectures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

namespace stoker::templates {
namespace {

using Size = std::int64_t;

// Attention

void add_rope(Rank& rank, std::string name, Size heads, Size kv_heads, Size head_dim,
              Size rotary_dim, bool interleaved) {
  rank.add("rope", std::move(name),
           {{"heads", heads},
            {"kv_heads", kv_heads},
            {"head_dim", head_dim},
            {"rotary_dim", rotary_dim},
            {"interleaved", interleaved}});
}

void add_grouped_query_attention(Rank& rank, bool norms_heads) {
  const Size hidden = rank.size("hidden_size");
  const Size all_heads = rank.size("num_attention_heads");
  const Size all_kv_heads = rank.size("num_key_value_heads", all_heads);
  const Size heads = rank.attention_share("num_attention_heads");
  const Size ranks = rank.attention_ranks();
  // With more ranks than KV heads, several ranks hold the same one.
  const Size kv_heads =
      ranks % all_kv_heads == 0 ? 1 : rank.share("num_key_value_heads", all_kv_heads, ranks, "tp");
  // Qwen3's heads are 128 wide unless its config says otherwise, whatever the hidden size.
  const Size head_dim =
      rank.size("head_dim", norms_heads ? 128 : std::max<Size>(1, hidden / all_heads));

  rank.linear("qkv", (heads + 2 * kv_heads) * head_dim, hidden);
  rank.linear("q", heads * head_dim, hidden);
  rank.linear("k and v", kv_heads * head_dim, hidden);
  if (norms_heads) {
    rank.norm("q_norm", head_dim, heads);
    rank.norm("k_norm", head_dim, kv_heads);
  }
  add_rope(rank, "rope", heads, kv_heads, head_dim, head_dim, false);
  rank.add("attention", "attention",
           {{"heads", heads},
            {"kv_heads", kv_heads},
            {"head_dim", head_dim},
            {"context", rank.context()}});
  rank.linear("o_proj", hidden, heads * head_dim);
}

void add_llama_attention(Rank& rank) { add_grouped_query_attention(rank, false); }
void add_qwen_attention(Rank& rank) { add_grouped_query_attention(rank, true); }

// Every rank runs the whole indexer, since all must pick the same keys.
void add_indexer(Rank& rank, Size context, bool interleaved) {
  const Size heads = rank.size("index_n_heads");
  const Size head_dim = rank.size("index_head_dim");
  rank.linear("indexer q_b", heads * head_dim, rank.size("q_lora_rank"));
  rank.linear("indexer weights", heads, rank.size("hidden_size"), rank.plain());
  add_rope(rank, "indexer rope", heads, 1, head_dim, rank.size("qk_rope_head_dim"), interleaved);
  rank.add("quantize", "indexer queries", {{"cols", head_dim}}, heads);
  rank.add("indexer", "indexer",
           {{"heads", heads},
            {"head_dim", head_dim},
            {"top_k", rank.size("index_topk")},
            {"context", context}});
}

// DeepSeek-V2 to V3.2.
void add_latent_attention(Rank& rank) {
  const Size hidden = rank.size("hidden_size");
  const Size heads = rank.attention_share("num_attention_heads");
  const Size q_rank = rank.size("q_lora_rank", 0);
  const Size kv_rank = rank.size("kv_lora_rank");
  const Size still = rank.size("qk_nope_head_dim");
  const Size rotary = rank.size("qk_rope_head_dim");
  const Size value_dim = rank.size("v_head_dim");
  const Size top_k = rank.size("index_topk", 0);

  if (q_rank != 0) {
    rank.linear("q_a and kv_a", q_rank + kv_rank + rotary, hidden);
    rank.linear("q_a", q_rank, hidden);
    rank.norm("q_a_norm", q_rank);
  }
  rank.linear("kv_a", kv_rank + rotary, hidden);
  rank.norm("kv_a_norm", kv_rank);
  rank.linear(q_rank != 0 ? "q_b" : "q", heads * (still + rotary), q_rank != 0 ? q_rank : hidden);
  rank.linear("kv_b", heads * (still + value_dim), kv_rank);
  add_rope(rank, "rope", heads, 1, rotary, rotary, rank.flag("rope_interleave", true));
  if (top_k != 0) {
    rank.linear("indexer k", rank.size("index_head_dim"), hidden);
    add_indexer(rank, rank.context(), false);
  }
  const Weights& weights = rank.precision.weights;
  rank.product("batched_linear", "absorbed key", kv_rank, still, weights, {{"groups", heads}});
  rank.add("latent_attention", "attention",
           {{"heads", heads},
            {"head_dim", kv_rank + rotary},
            {"rotary_dim", rotary},
            {"value_dim", kv_rank},
            {"top_k", top_k},
            {"window", 0},
            {"context", rank.context()}});
  rank.product("batched_linear", "absorbed value", value_dim, kv_rank, weights,
               {{"groups", heads}});
  rank.linear("o_proj", hidden, heads * value_dim);
}

// Pools each run of tokens into one key, by a learned gate.
void add_compressor(Rank& rank, const std::string& name, Size width, Size head_dim) {
  const Size hidden = rank.size("hidden_size");
  rank.linear(name + " kv and gate", 2 * width, hidden, rank.plain());
  rank.linear(name + " kv", width, hidden, rank.plain());
  rank.norm(name + " norm", head_dim);
}

// DeepSeek-V4: a window of recent keys, and beyond it keys that are compressed by a ratio which
// differs from block to block.
void add_compressed_attention(Rank& rank) {
  const Size hidden = rank.size("hidden_size");
  const Size heads = rank.attention_share("num_attention_heads");
  const Size groups = rank.attention_share("o_groups");
  const Size head_dim = rank.size("head_dim");
  const Size rotary = rank.size("qk_rope_head_dim");
  const Size q_rank = rank.size("q_lora_rank");
  const Size o_rank = rank.size("o_lora_rank");
  // In V4.1 every ratio has an indexer, whose keys come from the compressed ones.
  const bool shares_keys = rank.config.find("index_source_layer_ids") != nullptr;

  rank.linear("q_a and kv", q_rank + head_dim, hidden);
  rank.linear("q_a", q_rank, hidden);
  rank.linear("kv", head_dim, hidden);
  rank.norm("q_a_norm", q_rank);
  rank.linear("q_b", heads * head_dim, q_rank);
  rank.norm("q_norm and kv_norm", head_dim, heads);
  add_rope(rank, "rope", heads, 1, head_dim, rotary, true);

  std::set<Size> ratios;
  for (const Json* ratio : rank.config.items_of("compress_ratios")) {
    if (ratio->integer() < 0) ratio->fail("expected 0 or more");
    ratios.insert(ratio->integer());
  }
  for (const Size ratio : ratios.empty() ? std::set<Size>{0, 4, 128} : ratios) {
    const Size keys = ratio == 0 ? 0 : std::max<Size>(1, rank.context() / ratio);
    const bool overlaps = ratio == 4 && !shares_keys;
    const bool picks = ratio != 0 && (overlaps || shares_keys);
    if (ratio != 0) add_compressor(rank, "compressor", (1 + overlaps) * head_dim, head_dim);
    if (picks) {
      const Size index_dim = rank.size("index_head_dim");
      if (shares_keys) {
        rank.linear("indexer k", index_dim, head_dim, rank.plain());
        rank.norm("indexer k_norm", index_dim);
      } else {
        add_compressor(rank, "indexer compressor", 2 * index_dim, index_dim);
      }
      add_indexer(rank, keys, true);
    }
    const Size window = rank.size("sliding_window");
    rank.add("latent_attention", fmt::format("attention at ratio {}", ratio),
             {{"heads", heads},
              {"head_dim", head_dim},
              {"rotary_dim", rotary},
              {"value_dim", head_dim},
              {"top_k", window + (picks ? rank.size("index_topk") : keys)},
              {"window", window},
              {"context", rank.context()}});
  }
  rank.product("batched_linear", "o_a", o_rank, heads * head_dim / groups, rank.precision.weights,
               {{"groups", groups}});
  rank.linear("o_b", hidden, groups * o_rank);
}

// Feed-forward

bool splits_blocks(Size width, Size ways, const Weights& weights) {
  return ways > 1 && weights.block != 0 && width / ways % weights.block != 0;
}

// One rank's part of a feed-forward's width.
Size split_width(Rank& rank, std::string_view field, Size width, Size ways, const Weights& weights,
                 std::string_view option) {
  const Size part = rank.share(field, width, ways, option);
  if (splits_blocks(width, ways, weights)) {
    rank.config.at(field).fail(
        fmt::format("{} split among {} ranks ({}) gives {}, which would cut through the weights' "
                    "blocks of {}",
                    width, ways, option, part, weights.block));
  }
  return part;
}

void add_gated_unit(Rank& rank, const std::string& name, Size width) {
  const Size hidden = rank.size("hidden_size");
  rank.linear(name + " gate and up", 2 * width, hidden);
  rank.linear(name + " gate", width, hidden);
  rank.add("swiglu", name + " activation",
           {{"cols", width}, {"fp8", rank.precision.weights.is_fp8()}, {"routed", false}});
  rank.linear(name + " down", hidden, width);
}

void add_dense(Rank& rank) {
  add_gated_unit(rank, "dense",
                 split_width(rank, "intermediate_size", rank.size("intermediate_size"),
                             rank.options.tp, rank.precision.weights, "tp"));
}

void add_shared_experts(Rank& rank) {
  const Size width = rank.size("n_shared_experts", 0) * rank.size("moe_intermediate_size");
  const Size tp = rank.options.tp;
  const Weights& weights = rank.precision.weights;
  if (width == 0) return;
  // Under expert parallelism, some engines keep them whole on each rank and some split them.
  if (rank.options.ep > 1) add_gated_unit(rank, "whole shared expert", width);
  if (rank.options.ep > 1 && (width % tp != 0 || splits_blocks(width, tp, weights))) return;
  add_gated_unit(rank, "shared expert",
                 split_width(rank, "moe_intermediate_size", width, tp, weights, "tp"));
}

// `field` counts the experts.
void add_routed_experts(Rank& rank, std::string_view field, std::string_view usual_scoring,
                        bool usually_normalizes) {
  const Plan::Model& options = rank.options;
  const Weights& weights = rank.precision.experts;
  const Size hidden = rank.size("hidden_size");
  const Size experts = rank.size(field);
  const Size local_experts = rank.share(field, experts, options.ep, "ep");
  const Size top_k = rank.size("num_experts_per_tok");
  const Size width = split_width(rank, "moe_intermediate_size", rank.size("moe_intermediate_size"),
                                 std::max<Size>(1, options.tp / options.ep), weights, "tp / ep");
  const std::string scoring =
      rank.word("scoring_func", usual_scoring, {"softmax", "sigmoid", "sqrtsoftplus"});
  const std::string method = rank.word("topk_method", scoring == "softmax" ? "greedy" : "noaux_tc",
                                       {"greedy", "group_limited_greedy", "noaux_tc"});
  const bool has_groups = method != "greedy";

  rank.product("linear", "router", experts, hidden, rank.plain(),
               {{"router", true}, {"head", false}});
  // With more expert ranks than tp, several copies of the model send their tokens to one rank.
  rank.gather(options.dp * std::max<Size>(1, options.ep / options.tp));
  rank.add("moe", "routing",
           {{"hidden", hidden},
            {"experts", experts},
            {"local_experts", local_experts},
            {"ranks", options.ep},
            {"top_k", top_k},
            {"groups", has_groups ? rank.size("n_group", 1) : 1},
            {"top_groups", has_groups ? rank.size("topk_group", 1) : 1},
            {"softmax", scoring == "softmax"},
            {"sigmoid", scoring == "sigmoid"},
            {"bias", method == "noaux_tc"},
            {"normalize", rank.flag("norm_topk_prob", usually_normalizes)},
            {"fp8", weights.is_fp8()}});
  const Rank::Facts grouping = {{"groups", local_experts}, {"top_k", top_k}};
  rank.product("grouped_linear", "routed gate and up", 2 * width, hidden, weights, grouping, top_k);
  rank.add("swiglu", "routed activation",
           {{"cols", width}, {"fp8", weights.is_fp8()}, {"routed", true}}, top_k);
  rank.product("grouped_linear", "routed down", hidden, width, weights, grouping, top_k);
  rank.gather(options.dp);
}

void add_qwen_experts(Rank& rank) {
  if (!rank.config.items_of("mlp_only_layers").empty() || rank.size("decoder_sparse_step", 1) > 1) {
    add_dense(rank);
  }
  const bool is_renamed = !rank.config.find("num_experts") && rank.config.find("num_local_experts");
  add_routed_experts(rank, is_renamed ? "num_local_experts" : "num_experts", "softmax", false);
}

void add_deepseek_feed_forward(Rank& rank, std::string_view usual_scoring,
                               bool usually_normalizes) {
  const bool has_experts = rank.size("n_routed_experts", 0) != 0;
  if (!has_experts || rank.size("first_k_dense_replace", 0) != 0 ||
      rank.size("moe_layer_freq", 1) > 1) {
    add_dense(rank);
  }
  if (!has_experts) return;
  add_shared_experts(rank);
  add_routed_experts(rank, "n_routed_experts", usual_scoring, usually_normalizes);
}

void add_deepseek_v2_experts(Rank& rank) { add_deepseek_feed_forward(rank, "softmax", false); }
void add_deepseek_experts(Rank& rank) { add_deepseek_feed_forward(rank, "sigmoid", true); }

constexpr std::array<Architecture, 11> kArchitectures = {{
    {"DeepseekV2ForCausalLM", "deepseek_v2", add_latent_attention, add_deepseek_v2_experts},
    {"DeepseekV3ForCausalLM", "deepseek_v3", add_latent_attention, add_deepseek_experts},
    {"DeepseekV32ForCausalLM", "deepseek_v32", add_latent_attention, add_deepseek_experts},
    {"DeepseekV4ForCausalLM", "deepseek_v4", add_compressed_attention, add_deepseek_experts},
    {"DeepseekV41ForCausalLM", "deepseek_v41", add_compressed_attention, add_deepseek_experts},
    {"KimiK25ForConditionalGeneration", "kimi_k2", add_latent_attention, add_deepseek_experts},
    {"LlamaForCausalLM", "llama", add_llama_attention, add_dense},
    {"Qwen3ForCausalLM", "qwen3", add_qwen_attention, add_dense},
    {"Qwen3MoeForCausalLM", "qwen3_moe", add_qwen_attention, add_qwen_experts},
    {"Qwen3VLForConditionalGeneration", "qwen3_vl", add_qwen_attention, add_dense},
    {"Qwen3VLMoeForConditionalGeneration", "qwen3_vl_moe", add_qwen_attention, add_qwen_experts},
}};

}  // namespace

void Architecture::describe(Rank& rank) const {
  const Size hidden = rank.size("hidden_size");
  const Size vocab = rank.size("vocab_size");
  const Size tp = rank.options.tp;
  // Engines pad a vocabulary that does not divide.
  const Size padded = vocab % tp == 0 ? vocab : (vocab + 63) / 64 * 64;

  rank.norm("input_norm", hidden);
  attention(rank);
  // The other layers see the tokens of all of attention's replicas.
  rank.gather(rank.options.dp);
  rank.add("norm", "residual norm", {{"cols", hidden}, {"residual", true}});
  feed_forward(rank);
  const Size vocab_share = rank.share("vocab_size", padded % tp == 0 ? padded : vocab, tp, "tp");
  rank.add("embedding", "embedding", {{"vocab", vocab_share}, {"hidden", hidden}});
  rank.product("linear", "head", vocab_share, hidden, rank.plain(),
               {{"router", false}, {"head", true}});
  rank.add("sampler", "sampler", {{"vocab", vocab}});
}

std::span<const Architecture> architectures() { return kArchitectures; }

}  // namespace stoker::templates

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "templates/models/blocks.hpp"

namespace stoker::templates {
namespace {

void add_rope(Rank& rank, std::string name, Size heads, Size kv_heads, Size head_dim,
              Size rotary_dim, bool interleaved) {
  if (rank.config.flag("use_nope") || rotary_dim == 0) return;
  rank.add("rope", std::move(name),
           {{"heads", heads},
            {"kv_heads", kv_heads},
            {"head_dim", head_dim},
            {"rotary_dim", rotary_dim},
            {"interleaved", interleaved}});
}

Size rotary_dim_of(const Config& config, Reach reach, Size head_dim) {
  const std::string own = fmt::format(
      "rope_parameters.{}.", reach == Reach::window ? "sliding_attention" : "full_attention");
  // That kind turns a whole head, and leaves part of it still by angles of zero.
  if (config.word(own + "rope_type", "") == "proportional") return head_dim;
  if (config.has("rotary_dim")) return config.size("rotary_dim");
  for (const Json* factor :
       {config.entry("partial_rotary_factors"), config.find(own + "partial_rotary_factor"),
        config.find("rope_parameters.partial_rotary_factor"),
        config.find("partial_rotary_factor")}) {
    if (factor) return static_cast<Size>(static_cast<double>(head_dim) * real_of(*factor));
  }
  return head_dim;
}

// One rank's part of attention with grouped queries.
struct Heads {
  Size queries;
  Size keys;
  Size key_dim;
  Size value_dim;
};

// Blocks with a window and blocks without may differ in size.
Heads heads_of(const Rank& rank, Reach reach) {
  const Config& config = rank.config;
  const auto own = [&](const std::string& field) {
    return reach == Reach::window && config.has("swa_" + field) ? "swa_" + field : field;
  };
  const Size all_queries = config.size(own("num_attention_heads"));
  Size all_keys = config.size(own("num_key_value_heads"), all_queries);
  Size key_dim =
      config.size(own("head_dim"), std::max<Size>(1, config.size("hidden_size") / all_queries));
  if (reach == Reach::window) {
    if (!config.has("swa_num_key_value_heads")) all_keys *= config.size("swa_key_value_factor", 1);
  } else if (!config.has("per_layer_config")) {
    key_dim = config.size("global_head_dim", key_dim);
    if (config.flag("attention_k_eq_v"))
      all_keys = config.size("num_global_key_value_heads", all_keys);
  }
  if (const Json* block = config.entry("block_configs")) {
    all_keys = all_queries / size_of(block->at("attention").at("n_heads_in_group"), all_queries);
  }
  return {rank.attention_share(own("num_attention_heads")),
          rank.replicated_share(own("num_key_value_heads"), all_keys), key_dim,
          config.size(own("v_head_dim"), key_dim)};
}

void add_query_and_key_norms(Rank& rank, const Heads& heads) {
  const std::string type = rank.config.word(
      "qk_norm_type", rank.config.flag("use_qk_norm") ? "per_head" : "", {"per_head", "per_layer"});
  if (type == "per_head") {
    rank.norm("q_norm", heads.key_dim, heads.queries);
    rank.norm("k_norm", heads.key_dim, heads.keys);
  } else if (type == "per_layer" && rank.attention_ranks() == 1) {
    rank.norm("q_norm", heads.queries * heads.key_dim);
    rank.norm("k_norm", heads.keys * heads.key_dim);
  } else if (type == "per_layer") {
    rank.uncovered("norm across the heads of all ranks");
  }
}

// What the kind `attention` lacks for this block. Empty if it fits.
std::string_view unusual_attention(const Config& config, Reach reach, const Heads& heads) {
  if (reach == Reach::window) return "attention within a window";
  if (reach == Reach::chosen_blocks) return "attention over chosen blocks";
  if (heads.key_dim != heads.value_dim) return "attention whose keys and values differ in width";
  if (config.flag("attention_sinks")) return "attention with sinks";
  return config.has("attn_logit_softcapping") ? "attention with capped scores" : "";
}

void add_grouped_query_attention(Rank& rank, Reach reach) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Heads heads = heads_of(rank, reach);
  // A gate for each output comes out of the queries' product.
  const bool has_gate = config.flag("attn_output_gate");
  const bool has_head_gate = config.flag("use_head_wise_attn_gate");

  std::vector<Rank::Part> inputs = {
      {"q_proj|qkv_proj", heads.queries * heads.key_dim * (has_gate ? 2 : 1)},
      {"k_proj|qkv_proj", heads.keys * heads.key_dim},
      {"v_proj|qkv_proj", heads.keys * heads.value_dim}};
  rank.fused("qkv_proj", inputs, hidden);
  if (reach == Reach::chosen_blocks) {
    const Size index_heads = rank.replicated_share("index_n_heads", config.size("index_n_heads"));
    const Size index_dim = config.size("index_head_dim");
    inputs.push_back({"index_q_proj|indexer.q_proj", index_heads * index_dim});
    inputs.push_back({"index_k_proj|indexer.k_proj", index_dim});
    rank.fused("qkv_proj with the indexer's", inputs, hidden);
    rank.norm("index_q_norm", index_dim, index_heads);
    rank.uncovered("indexer of blocks");
  }
  add_query_and_key_norms(rank, heads);
  add_rope(rank, "rope", heads.queries, heads.keys, heads.key_dim,
           rotary_dim_of(config, reach, heads.key_dim), config.flag("rope_interleave"));
  if (const std::string_view unusual = unusual_attention(config, reach, heads); !unusual.empty()) {
    rank.uncovered(std::string(unusual));
  } else {
    rank.add("attention", "attention",
             {{"heads", heads.queries},
              {"kv_heads", heads.keys},
              {"head_dim", heads.key_dim},
              {"context", rank.context()}});
  }
  if (has_head_gate) rank.linear("g_proj", heads.queries, hidden);
  if (has_gate || has_head_gate) rank.uncovered("gate on attention's output");
  rank.linear("o_proj", hidden, heads.queries * heads.value_dim);
}

// Every rank runs the whole indexer, since all must pick the same keys.
void add_indexer(Rank& rank, Size context, bool interleaved) {
  const Config& config = rank.config;
  const Size heads = config.size("index_n_heads");
  const Size head_dim = config.size("index_head_dim");
  rank.linear("indexer.wq_b", heads * head_dim, config.size("q_lora_rank"));
  rank.linear("indexer.weights_proj", heads, config.size("hidden_size"), rank.plain());
  add_rope(rank, "indexer rope", heads, 1, head_dim, config.size("qk_rope_head_dim"), interleaved);
  rank.add("quantize", "indexer queries", {{"cols", head_dim}}, heads);
  rank.add("indexer", "indexer",
           {{"heads", heads},
            {"head_dim", head_dim},
            {"top_k", config.size("index_topk")},
            {"context", context}});
}

// DeepSeek-V2 to V3.2, and the models that follow them.
void add_latent_attention(Rank& rank) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size heads = rank.attention_share("num_attention_heads");
  const Size q_rank = config.size("q_lora_rank", 0);
  const Size kv_rank = config.size("kv_lora_rank");
  const Size still = config.size("qk_nope_head_dim");
  const Size rotary = config.size("qk_rope_head_dim");
  const Size value_dim = config.size("v_head_dim");
  const Size top_k = config.size("index_topk", 0);

  std::vector<Rank::Part> inputs = {{"kv_a_proj_with_mqa|fused_qkv_a_proj", kv_rank + rotary}};
  if (q_rank != 0) inputs.insert(inputs.begin(), {"q_a_proj|fused_qkv_a_proj", q_rank});
  if (config.flag("attn_output_gate")) {
    inputs.push_back({"g_proj", heads * value_dim});
    rank.uncovered("gate on attention's output");
  }
  rank.fused(q_rank != 0 ? "fused_qkv_a_proj" : "kv_a_proj_with_mqa", inputs, hidden);
  if (q_rank != 0) rank.norm("q_a_norm", q_rank);
  rank.norm("kv_a_norm", kv_rank);
  rank.linear(q_rank != 0 ? "q_b_proj" : "q_proj", heads * (still + rotary),
              q_rank != 0 ? q_rank : hidden);
  rank.linear("kv_b_proj", heads * (still + value_dim), kv_rank);
  add_rope(rank, "rope", heads, 1, rotary, rotary, config.flag("rope_interleave", true));
  if (top_k != 0) {
    rank.linear("indexer.wk", config.size("index_head_dim"), hidden);
    rank.uncovered("layer norm of the indexer's keys");
    add_indexer(rank, rank.context(), config.flag("indexer_rope_interleave"));
  }
  const Weights weights = rank.weights_of("kv_b_proj");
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
  const Size hidden = rank.config.size("hidden_size");
  rank.linear(name + " kv and gate", 2 * width, hidden, rank.plain());
  rank.linear(name + " kv", width, hidden, rank.plain());
  rank.uncovered("pooling of compressed keys");
  rank.norm(name + " norm", head_dim);
}

// Those of all blocks. 0 means a window alone.
std::set<Size> compression_ratios(const Config& config) {
  std::vector<const Json*> stated = config.text().items_of("compress_ratios");
  std::set<Size> ratios;
  if (stated.empty()) {
    stated = config.text().members_of("compress_rates");
    ratios = stated.empty() ? std::set<Size>{0, 4, 128} : std::set<Size>{0};
  }
  for (const Json* ratio : stated) ratios.insert(ratio->integer() == 0 ? 0 : size_of(*ratio));
  return ratios;
}

// DeepSeek-V4: a window of recent keys, and beyond it keys that are compressed by a ratio which
// differs from block to block.
void add_compressed_attention(Rank& rank) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size heads = rank.attention_share("num_attention_heads");
  const Size groups = rank.attention_share("o_groups");
  const Size head_dim = config.size("head_dim");
  const Size rotary = config.size("qk_rope_head_dim");
  const Size q_rank = config.size("q_lora_rank");
  const Size o_rank = config.size("o_lora_rank");
  // In V4.1 every ratio has an indexer, whose keys come from the compressed ones.
  const bool shares_keys = config.has("index_source_layer_ids");

  rank.fused("fused_wqa_wkv", {{"wq_a|q_a_proj", q_rank}, {"wkv|kv_proj", head_dim}}, hidden);
  rank.norm("q_a_norm", q_rank);
  rank.linear("wq_b|q_b_proj", heads * head_dim, q_rank);
  rank.norm("q_norm and kv_norm", head_dim, heads);
  add_rope(rank, "rope", heads, 1, head_dim, rotary, true);

  for (const Size ratio : compression_ratios(config)) {
    const Size keys = ratio == 0 ? 0 : std::max<Size>(1, rank.context() / ratio);
    const bool overlaps = ratio == 4 && !shares_keys;
    const bool picks = ratio != 0 && (overlaps || shares_keys);
    if (ratio != 0) add_compressor(rank, "compressor", (overlaps ? 2 : 1) * head_dim, head_dim);
    if (picks) {
      const Size index_dim = config.size("index_head_dim");
      if (shares_keys) {
        rank.linear("indexer.wk", index_dim, head_dim, rank.plain());
        rank.norm("indexer.k_norm", index_dim);
      } else {
        add_compressor(rank, "indexer compressor", 2 * index_dim, index_dim);
      }
      add_indexer(rank, keys, true);
    }
    const Size window = config.size("sliding_window");
    rank.add("latent_attention", fmt::format("attention at ratio {}", ratio),
             {{"heads", heads},
              {"head_dim", head_dim},
              {"rotary_dim", rotary},
              {"value_dim", head_dim},
              {"top_k", window + (picks ? config.size("index_topk") : keys)},
              {"window", window},
              {"context", rank.context()}});
  }
  rank.product("batched_linear", "wo_a", o_rank, heads * head_dim / groups,
               rank.weights_of("wo_a|o_a_proj"), {{"groups", groups}});
  rank.linear("wo_b|o_b_proj", hidden, groups * o_rank);
}

}  // namespace

void add_attention(Rank& rank, Reach reach) {
  const Config& config = rank.config;
  rank.enter(config.word("attention_module", "self_attn") + "|self_attn");
  if (config.has("o_groups")) return add_compressed_attention(rank);
  if (config.has("qk_nope_head_dim")) return add_latent_attention(rank);
  add_grouped_query_attention(rank, reach);
}

}  // namespace stoker::templates

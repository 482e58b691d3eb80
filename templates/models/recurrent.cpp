// The layers that keep a state in place of a KV cache. Only their products have a kind.

#include "templates/models/blocks.hpp"

namespace stoker::templates {
namespace {

void add_mamba(Rank& rank) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size heads = rank.attention_share("mamba_num_heads");
  const Size width = heads * config.size("mamba_head_dim");
  const Size states =
      rank.replicated_share("n_groups", config.size("n_groups")) * config.size("ssm_state_size");
  rank.enter("mixer|mamba");
  rank.linear("in_proj", 2 * width + 2 * states + heads, hidden);
  rank.uncovered("Mamba-2 scan");
  rank.linear("out_proj", hidden, width);
}

// Qwen3-Next and Qwen3.5.
void add_gated_delta_net(Rank& rank) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size heads = rank.attention_share("linear_num_value_heads");
  const Size values = heads * config.size("linear_value_head_dim");
  const Size keys =
      rank.attention_share("linear_num_key_heads") * config.size("linear_key_head_dim");
  rank.enter("linear_attn");
  rank.fused("in_proj_qkvz",
             {{"in_proj_qkv|in_proj_qkvz", 2 * keys + values}, {"in_proj_z|in_proj_qkvz", values}},
             hidden);
  rank.fused("in_proj_ba", {{"in_proj_b|in_proj_ba", heads}, {"in_proj_a|in_proj_ba", heads}},
             hidden);
  rank.uncovered("gated delta rule");
  rank.linear("out_proj", hidden, values);
}

// Kimi Linear and K3.
void add_kimi_delta_attention(Rank& rank) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size heads = rank.attention_share("linear_num_heads");
  const Size head_dim = config.size("linear_head_dim");
  const Size width = heads * head_dim;
  const bool has_full_gate = config.flag("linear_attn_config.use_full_rank_gate");
  rank.enter("self_attn");
  std::vector<Rank::Part> inputs = {{"q_proj", width},
                                    {"k_proj", width},
                                    {"v_proj", width},
                                    {"b_proj", heads},
                                    {"f_a_proj", head_dim}};
  if (has_full_gate) inputs.push_back({"g_proj", width});
  rank.fused("in_proj", inputs, hidden, has_full_gate ? 16 : 1);
  rank.linear("f_b_proj", width, head_dim);
  if (!has_full_gate) {
    rank.linear("g_a_proj", head_dim, hidden);
    rank.linear("g_b_proj", width, head_dim);
  }
  rank.uncovered("gated delta rule");
  rank.linear("o_proj", hidden, width);
}

}  // namespace

void add_recurrent_mixer(Rank& rank) {
  if (rank.config.has("mamba_num_heads")) {
    add_mamba(rank);
  } else if (rank.config.has("linear_num_heads")) {
    add_kimi_delta_attention(rank);
  } else {
    add_gated_delta_net(rank);
  }
  rank.uncovered("causal convolution");
  rank.uncovered("gated norm");
}

}  // namespace stoker::templates

// tests/models/test_transformers.py holds this table against transformers itself.

#include "templates/models/families.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/text.hpp"

namespace stoker::templates {
namespace {

constexpr auto kFamilies = std::to_array<Family>({
    {"llama", "", R"(
      "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
      "num_attention_heads": 32, "max_position_embeddings": 2048, "use_sliding_window": false)"},
    {"nemotron-nas DeciLM", "llama", ""},
    {"phi3", "llama", R"(
      "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
      "max_position_embeddings": 4096, "use_sliding_window": true)"},
    {"mistral", "llama", R"(
      "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
      "use_sliding_window": true, "sliding_window": 4096)"},
    {"mixtral", "mistral", R"(
      "sliding_window": null, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true,
      "mlp_module": "block_sparse_moe")"},
    {"llama4", "llama", R"(
      "vocab_size": 202048, "hidden_size": 5120, "intermediate_size": 8192, "num_hidden_layers": 48,
      "dense_intermediate_size": 16384, "num_attention_heads": 40, "num_key_value_heads": 8,
      "head_dim": 128, "max_position_embeddings": 131072, "use_qk_norm": true,
      "rope_interleave": true, "full_attention_interval": 4, "num_experts": 16,
      "num_experts_per_tok": 1, "n_shared_experts": 1, "scoring_func": "sigmoid",
      "topk_method": "greedy", "mlp_module": "feed_forward")"},

    {"qwen2 mimo", "llama", R"(
      "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
      "max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28)"},
    {"qwen2_moe", "qwen2", R"(
      "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
      "num_attention_heads": 16, "num_key_value_heads": 16, "num_experts": 60,
      "num_experts_per_tok": 4, "moe_intermediate_size": 1408,
      "shared_expert_intermediate_size": 5632, "shared_expert_gate": true)"},
    {"qwen3", "qwen2", R"("head_dim": 128, "qk_norm_type": "per_head")"},
    {"qwen3_vl", "qwen3", R"("max_position_embeddings": 128000)"},
    {"qwen3_moe", "qwen3", R"(
      "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24, "head_dim": null,
      "num_key_value_heads": 4, "max_window_layers": 0, "num_experts": 128,
      "num_experts_per_tok": 8, "moe_intermediate_size": 768)"},
    {"qwen3_vl_moe", "qwen2_moe", R"(
      "max_position_embeddings": 128000, "qk_norm_type": "per_head", "norm_topk_prob": true,
      "shared_expert_intermediate_size": 0)"},
    {"qwen3_5", "qwen3", R"(
      "vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16,
      "num_key_value_heads": 4, "head_dim": 256, "partial_rotary_factor": 0.25,
      "attn_output_gate": true, "full_attention_interval": 4, "linear_key_head_dim": 128,
      "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32)"},
    {"qwen3_5_moe", "qwen3_5", R"(
      "hidden_size": 2048, "num_hidden_layers": 40, "num_key_value_heads": 2, "num_experts": 256,
      "num_experts_per_tok": 8, "moe_intermediate_size": 512, "norm_topk_prob": true,
      "shared_expert_intermediate_size": 512, "shared_expert_gate": true)"},
    {"qwen3_next", "qwen3_5_moe", R"(
      "vocab_size": 151936, "intermediate_size": 5632, "num_hidden_layers": 48, "num_experts": 512,
      "num_experts_per_tok": 10)"},

    {"deepseek_v2", "llama", R"(
      "vocab_size": 102400, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
      "qk_rope_head_dim": 64, "v_head_dim": 128, "rope_interleave": true, "num_experts": 64,
      "n_shared_experts": 2, "moe_intermediate_size": 1407)"},
    {"deepseek_v3 kimi_k2 kimi_k25", "deepseek_v2", R"(
      "vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432,
      "num_hidden_layers": 61, "num_attention_heads": 128, "max_position_embeddings": 4096,
      "first_k_dense_replace": 3, "num_experts": 256, "num_experts_per_tok": 8,
      "n_shared_experts": 1, "moe_intermediate_size": 2048, "n_group": 8, "topk_group": 4,
      "scoring_func": "sigmoid", "norm_topk_prob": true)"},
    {"deepseek_v32", "deepseek_v3", R"(
      "max_position_embeddings": 163840, "index_topk": 2048, "index_head_dim": 128,
      "index_n_heads": 64)"},
    {"deepseek_v4 deepseek_v41", "deepseek_v32", R"(
      "hidden_size": 4096, "num_hidden_layers": 43, "num_attention_heads": 64, "head_dim": 512,
      "max_position_embeddings": 1048576, "q_lora_rank": 1024, "o_groups": 8, "o_lora_rank": 1024,
      "sliding_window": 128, "index_topk": 512, "hc_mult": 4, "first_k_dense_replace": 0,
      "num_experts_per_tok": 6, "n_group": 1, "topk_group": 1, "scoring_func": "sqrtsoftplus",
      "layers_module": "layers", "attention_module": "attn", "mlp_module": "ffn")"},
    {"glm_moe_dsa", "deepseek_v32", R"(
      "vocab_size": 154880, "hidden_size": 6144, "intermediate_size": 12288,
      "num_hidden_layers": 78, "num_attention_heads": 64, "max_position_embeddings": 202752,
      "q_lora_rank": 2048, "qk_nope_head_dim": 192, "v_head_dim": 256, "index_n_heads": 32,
      "indexer_rope_interleave": true, "n_group": 1, "topk_group": 1)"},
    {"kimi_linear kimi_k3", "deepseek_v3", R"(
      "vocab_size": 163840, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 27,
      "num_attention_heads": 32, "max_position_embeddings": 1048576, "q_lora_rank": null,
      "use_nope": true, "full_attention_interval": 4, "linear_head_dim": 128,
      "linear_num_heads": 32, "first_k_dense_replace": 1, "moe_intermediate_size": 1024,
      "n_group": 1, "topk_group": 1, "mlp_module": "block_sparse_moe")"},

    {"glm4_moe", "llama", R"(
      "vocab_size": 151552, "intermediate_size": 10944, "num_hidden_layers": 46,
      "num_attention_heads": 96, "num_key_value_heads": 8, "max_position_embeddings": 131072,
      "partial_rotary_factor": 0.5, "first_k_dense_replace": 1, "num_experts": 128,
      "num_experts_per_tok": 8, "n_shared_experts": 1, "moe_intermediate_size": 1408,
      "scoring_func": "sigmoid", "norm_topk_prob": true)"},
    {"minimax_m2", "mixtral", R"(
      "vocab_size": 200064, "hidden_size": 3072, "intermediate_size": 1536, "num_hidden_layers": 62,
      "num_attention_heads": 48, "head_dim": 128, "max_position_embeddings": 196608,
      "qk_norm_type": "per_layer", "num_experts": 256, "num_experts_per_tok": 8,
      "scoring_func": "sigmoid")"},
    {"minimax_m3 minimax_m3_vl MiniMaxM3Sparse", "minimax_m2", R"(
      "hidden_size": 6144, "intermediate_size": 3072, "dense_intermediate_size": 12288,
      "num_hidden_layers": 60, "num_attention_heads": 64, "num_key_value_heads": 4,
      "max_position_embeddings": 524288, "qk_norm_type": "per_head", "rotary_dim": 64,
      "index_n_heads": 4, "index_head_dim": 128, "num_experts": 128, "num_experts_per_tok": 4,
      "shared_expert_intermediate_size": 3072, "swiglu_alpha": 1.702)"},
    {"mimo_v2_flash", "glm4_moe", R"(
      "vocab_size": 152576, "intermediate_size": 16384, "num_hidden_layers": 48,
      "num_attention_heads": 64, "num_key_value_heads": 4, "swa_key_value_factor": 2,
      "head_dim": 192, "v_head_dim": 128, "partial_rotary_factor": 0.334,
      "full_attention_interval": 6, "num_experts": 256, "n_shared_experts": 0,
      "moe_intermediate_size": 2048)"},
    {"step3p5 step3p7 Step3p7Flash", "glm4_moe", R"(
      "vocab_size": 128815, "intermediate_size": 11264, "num_hidden_layers": 45,
      "num_attention_heads": 64, "head_dim": 128, "max_position_embeddings": 128000,
      "partial_rotary_factor": 1, "qk_norm_type": "per_head", "use_head_wise_attn_gate": true,
      "first_k_dense_replace": 3, "num_experts": 288, "moe_intermediate_size": 1280,
      "shared_expert_intermediate_size": 1280, "mlp_module": "moe")"},
    {"gpt_oss", "mixtral", R"(
      "vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
      "num_attention_heads": 64, "head_dim": 64, "full_attention_interval": 2,
      "attention_sinks": true, "num_experts": 128, "num_experts_per_tok": 4, "swiglu_alpha": 1.702,
      "mlp_module": "mlp")"},
    {"nemotron_h", "llama", R"(
      "vocab_size": 131072, "intermediate_size": 21504, "num_key_value_heads": 8, "head_dim": 128,
      "max_position_embeddings": 4096, "use_nope": true, "hybrid_override_pattern": "ME*-",
      "hidden_act": "relu2", "gated_mlp": false, "mamba_num_heads": 128, "mamba_head_dim": 64,
      "ssm_state_size": 128, "n_groups": 8, "num_experts": 8, "num_experts_per_tok": 2,
      "moe_intermediate_size": 7688, "shared_expert_intermediate_size": 7688,
      "scoring_func": "sigmoid", "norm_topk_prob": true, "layers_module": "backbone.layers",
      "attention_module": "mixer", "mlp_module": "mixer")"},

    {"gemma2", "", R"(
      "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
      "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 8192, "hidden_act": "gelu_pytorch_tanh",
      "full_attention_interval": 2, "attn_logit_softcapping": 50)"},
    {"gemma3", "gemma2", R"(
      "vocab_size": 262208, "max_position_embeddings": 131072, "qk_norm_type": "per_head",
      "full_attention_interval": 6, "attn_logit_softcapping": null)"},
    {"gemma4", "gemma3", R"(
      "vocab_size": 262144, "num_hidden_layers": 30, "global_head_dim": 512,
      "hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144,
      "enable_moe_block": false, "norm_topk_prob": true)"},
});

// "Qwen3_5MoeForCausalLM" and "qwen3_5_moe_text" both give "qwen35moe".
std::string stem_of(std::string_view name) {
  std::string stem = to_lower(trim(name.substr(0, name.find("For"))));
  std::erase_if(stem, [](char c) { return c == '_' || c == '-'; });
  if (stem.ends_with("text")) stem.erase(stem.rfind("text"));
  return stem;
}

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Family* find_family(std::string_view name) {
  const std::string stem = stem_of(name);
  for (const Family& family : kFamilies) {
    if (std::ranges::count(split(family.types, ' '), stem, stem_of) != 0) return &family;
  }
  return nullptr;
}

}  // namespace stoker::templates

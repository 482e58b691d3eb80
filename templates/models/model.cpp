// Walks a model block by block, since its blocks may differ in form and in precision.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "templates/manifest/layer.hpp"
#include "templates/models/blocks.hpp"

namespace stoker::templates {
namespace {

constexpr Size kMostBlocks = 1024;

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

DType activations_of(const Config& config, const std::string& override) {
  const Json* field = config.in_either("dtype");
  if (field == nullptr) field = config.in_either("torch_dtype");
  // Without either, transformers runs a model in f32.
  const std::string name = !override.empty() ? override : field ? field->string() : "f32";
  const auto dtype = parse_dtype(name);
  if (dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16) return *dtype;
  const std::string message =
      fmt::format("a model's dtype cannot be '{}'; expected f32, f16 or bf16", name);
  if (override.empty()) field->fail(message);
  throw InputError(message);
}

// The parts of a block. In a hybrid such as Nemotron-H, each block is just one.
enum class Part { attention, window, chosen_blocks, recurrent, dense, experts };

// Each word of `layer_types`, and each letter of `hybrid_override_pattern`.
constexpr auto kPartNames = std::to_array<std::pair<Part, std::string_view>>({
    {Part::attention, "* attention full_attention deepseek_sparse_attention"},
    {Part::attention, "compressed_sparse_attention heavily_compressed_attention"},
    {Part::window, "sliding_attention chunked_attention"},
    {Part::chosen_blocks, "indexed_attention"},
    {Part::recurrent, "M mamba linear_attention"},
    {Part::dense, "- mlp"},
    {Part::experts, "E moe"},
});

Part part_named(std::string_view name, const Json& place) {
  std::vector<std::string> known;
  for (const auto& [part, names] : kPartNames) {
    for (const std::string_view each : split(names, ' ')) {
      if (known.emplace_back(each) == name) return part;
    }
  }
  place.fail(unknown_name("type of layer", name, known));
}

Part first_part(const Rank& rank) {
  const Config& config = rank.config;
  const Size block = config.block();
  if (const Json* type = config.entry("layer_types")) return part_named(type->string(), *type);
  if (const Json* pattern = config.find("hybrid_override_pattern"))
    return part_named(pattern->string().substr(block, 1), *pattern);
  if (const Json* slides = config.entry("hybrid_layer_pattern"))
    return slides->integer() != 0 ? Part::window : Part::attention;
  if (const Json* chooses = config.entry("sparse_attention_config.sparse_attention_freq"))
    return chooses->integer() != 0 ? Part::chosen_blocks : Part::attention;
  if (config.has("linear_attn_config.kda_layers")) {  // That list counts from 1.
    return config.lists("linear_attn_config.kda_layers", block + 1) ? Part::recurrent
                                                                    : Part::attention;
  }
  if (const Size interval = config.size("full_attention_interval", 0)) {
    if ((block + 1) % interval == 0) return Part::attention;
    const bool recurs = config.has("linear_num_value_heads") || config.has("linear_num_heads");
    return recurs ? Part::recurrent : Part::window;
  }
  const bool slides = config.flag("use_sliding_window", true) && config.has("sliding_window") &&
                      config.find("sliding_window")->integer() < rank.context() &&
                      block >= config.size("max_window_layers", 0);
  return slides ? Part::window : Part::attention;
}

bool has_experts(const Config& config) {
  const Size block = config.block();
  if (config.size("num_experts", 0) == 0 || !config.flag("enable_moe_block", true)) return false;
  if (const Json* type = config.entry("mlp_layer_types")) return type->string() != "dense";
  if (const Json* is_sparse = config.entry("moe_layer_freq")) return is_sparse->integer() != 0;
  if (config.has("moe_layers")) return config.lists("moe_layers", block);
  return block >= config.size("first_k_dense_replace", 0) &&
         block % config.size("moe_layer_freq", 1) == 0 &&
         (block + 1) % config.size("decoder_sparse_step", 1) == 0 &&
         !config.lists("mlp_only_layers", block);
}

void add_part(Rank& rank, Part part) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const bool mixes_tokens = part != Part::dense && part != Part::experts;
  // The other layers see the tokens of all of attention's replicas.
  rank.gather(mixes_tokens ? 1 : rank.options.dp);
  if (!mixes_tokens) rank.norm("residual norm", hidden, 1, true);

  // A search for a smaller model has dropped some parts, and made others one product.
  if (const Json* block = config.entry("block_configs")) {
    const Json& own = block->at(mixes_tokens ? "attention" : "ffn");
    const auto says = [&](const char* key) { return own.find(key) && own.at(key).boolean(); };
    if (says("no_op")) return;
    if (says("replace_with_linear")) {
      rank.enter(mixes_tokens ? "self_attn" : "mlp");
      return rank.linear(mixes_tokens ? "linear_attn" : "linear_mlp", hidden, hidden);
    }
  }
  switch (part) {
    case Part::attention:
      return add_attention(rank, Reach::all);
    case Part::window:
      return add_attention(rank, Reach::window);
    case Part::chosen_blocks:
      return add_attention(rank, Reach::chosen_blocks);
    case Part::recurrent:
      return add_recurrent_mixer(rank);
    case Part::dense:
      return add_dense_feed_forward(rank);
    case Part::experts:
      return add_experts(rank);
  }
}

Size block_count(const Config& config) {
  const Json* pattern = config.find("hybrid_override_pattern");
  const Json* stated = config.find("num_hidden_layers");
  if (pattern == nullptr) return stated ? size_of(*stated, kMostBlocks) : kMostBlocks;
  const Json* types = config.find("layer_types");
  const Size count = types ? std::ssize(types->items()) : std::ssize(pattern->string());
  if (count < 1 || count > kMostBlocks)
    (types ? types : pattern)->fail(fmt::format("expected 1 to {} layers", kMostBlocks));
  return count;
}

void add_block(Rank& rank) {
  const Config& config = rank.config;
  add_part(rank, first_part(rank));
  if (config.has("hybrid_override_pattern")) return;
  // Gemma's experts work beside its dense feed-forward.
  const bool is_sparse = has_experts(config);
  if (!is_sparse || config.has("enable_moe_block")) add_part(rank, Part::dense);
  if (is_sparse) add_part(rank, Part::experts);

  if (const Size width = config.size("hidden_size_per_layer_input", 0)) {
    const Size hidden = config.size("hidden_size");
    rank.enter("");
    rank.linear("per_layer_input_gate", width, hidden);
    rank.linear("per_layer_projection", hidden, width);
  }
}

Size vocabulary_share(const Rank& rank, std::string_view field) {
  const Size vocab = rank.config.size(field);
  const Size tp = rank.options.tp;
  // Engines pad a vocabulary that does not divide.
  const Size padded = vocab % tp == 0 ? vocab : (vocab + 63) / 64 * 64;
  return rank.share(field, padded % tp == 0 ? padded : vocab, tp, "tp");
}

void add_residual_streams(Rank& rank) {
  const Config& config = rank.config;
  const Rank::Facts streams = {{"streams", config.size("hc_mult")},
                               {"hidden", config.size("hidden_size")}};
  rank.add("hyper_connection", "hyper-connections", streams);
  rank.uncovered("last sum of the residual streams");
  if (config.text().items_of("engram_layer_ids").empty()) return;
  rank.add("engram", "Engram", streams);
  rank.uncovered("Engram's tables and their projection");
}

void add_ends(Rank& rank, Size blocks) {
  const Config& config = rank.config;
  const Size hidden = config.size("hidden_size");
  const Size vocab = vocabulary_share(rank, "vocab_size");
  rank.gather(rank.options.dp);
  rank.add("embedding", "embedding", {{"vocab", vocab}, {"hidden", hidden}});
  if (const Size width = config.size("hidden_size_per_layer_input", 0)) {
    rank.add("embedding", "embedding for each layer",
             {{"vocab", vocabulary_share(rank, "vocab_size_per_layer_input")},
              {"hidden", blocks * width}});
    rank.linear("per_layer_model_projection", blocks * width, hidden, rank.plain());
    rank.norm("per_layer_projection_norm", width, blocks);
  }
  if (config.has("hc_mult")) add_residual_streams(rank);
  rank.product("linear", "lm_head", vocab, hidden, rank.plain(),
               {{"router", false}, {"head", true}});
  rank.add("sampler", "sampler", {{"vocab", config.size("vocab_size")}});

  if (config.in_either("vision_config")) rank.uncovered("vision tower");
  if (config.in_either("audio_config")) rank.uncovered("audio tower");
  if (config.size("num_nextn_predict_layers", 0) != 0) rank.uncovered("speculative draft layers");
  if (config.has("attn_res_block_size")) rank.uncovered("attention over residuals");
}

}  // namespace

std::vector<Layer> read_model(const Plan::Model& model, std::vector<std::string>& warnings) {
  check_options(model);
  Config config(model.config, warnings);
  const Quantization quantization(config, activations_of(config, model.dtype));
  Rank rank(config, model, quantization);
  rank.norm("input_norm", config.size("hidden_size"));
  const Size blocks = block_count(config);
  for (Size block = 0; block < blocks; ++block) {
    config.enter_block(block);
    add_block(rank);
  }
  add_ends(rank, blocks);

  std::vector<Layer> layers = rank.take(warnings);
  if (model.ep > 1 && std::ranges::count(layers, "moe", &Layer::kind) == 0) {
    config.text().fail(fmt::format("ep is {}, but the model has no experts to split", model.ep));
  }
  return layers;
}

}  // namespace stoker::templates

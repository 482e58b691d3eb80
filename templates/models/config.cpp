#include "templates/models/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/models/families.hpp"

namespace stoker::templates {
namespace {

// Each field that has several spellings, first with the one that Stoker's code uses.
constexpr auto kSpellings = std::to_array<std::string_view>({
    "attn_output_gate attention_output_gate mla_use_output_gate",
    "decoder_sparse_step interleave_moe_layer_step",
    "dense_intermediate_size intermediate_size_mlp",
    "full_attention_interval sliding_window_pattern",
    "head_dim attention_head_dim",
    "hidden_act hidden_activation mlp_hidden_act",
    "index_head_dim sparse_attention_config.sparse_index_dim",
    "index_n_heads sparse_attention_config.sparse_num_index_heads",
    "layer_types layers_block_type",
    "linear_head_dim linear_attn_config.head_dim",
    "linear_num_heads linear_attn_config.num_heads",
    "max_position_embeddings model_max_length",
    "moe_intermediate_size expert_intermediate_size",
    "moe_latent_size routed_expert_hidden_size",
    "moe_layers moe_layers_enum",
    "n_group num_expert_group",
    "n_groups mamba_n_groups",
    "n_shared_experts num_shared_experts",
    "norm_topk_prob moe_renormalize",
    "num_experts n_routed_experts moe_num_experts num_local_experts",
    "num_experts_per_tok num_experts_per_token top_k_experts moe_top_k",
    "num_key_value_heads num_attention_groups",
    "num_nextn_predict_layers num_mtp_layers num_mtp_modules mtp_num_hidden_layers",
    "scoring_func moe_router_activation_func moe_router_activation",
    ("shared_expert_intermediate_size moe_shared_expert_intermediate_size shared_intermediate_size "
     "share_expert_dim share_expert_dims"),
    ("swa_num_attention_heads num_sliding_attention_heads "
     "attention_other_setting.num_attention_heads"),
    "use_nope mla_use_nope",
});

std::vector<std::string_view> spellings_of(std::string_view field) {
  for (const std::string_view line : kSpellings) {
    if (line.starts_with(field) && line.substr(field.size()).starts_with(' '))
      return split(line, ' ');
  }
  return {field};
}

// Unlike Json::find(), this finds a null too.
const Json* member_at(const Json& object, std::string_view path) {
  if (object.kind() != Json::Kind::object) return nullptr;
  const std::size_t dot = path.find('.');
  const auto& members = object.members();
  const auto found = std::ranges::find(members, path.substr(0, dot), &Json::key);
  if (found == members.end()) return nullptr;
  return dot == std::string_view::npos ? *found : member_at(**found, path.substr(dot + 1));
}

bool has_value(const Json* json) { return json != nullptr && json->kind() != Json::Kind::null; }

fs::path config_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? path / "config.json" : path;
}

// As in the engines, a class's name counts for more than the model's type.
const Family* family_of(const Config& config, std::vector<std::string>& warnings) {
  std::vector<const Json*> names;
  for (const Json* part : {&config.text(), &config.outer()}) {
    const auto classes = part->items_of("architectures");
    if (!classes.empty()) names.push_back(classes.front());
    if (const Json* type = part->find("model_type")) names.push_back(type);
  }
  if (names.empty()) {
    config.outer().fail(R"(not a model's config: it has neither "architectures" nor "model_type")");
  }
  for (const Json* name : names) {
    if (const Family* family = find_family(name->string())) return family;
  }

  std::vector<std::string> known;
  for (const Family& family : families()) known.emplace_back(split(family.types, ' ').front());
  const Json& name = *names.front();
  const std::string unknown = unknown_name("architecture", name.string(), known);
  if (!config.has("hidden_size") || !config.has("num_attention_heads")) {
    name.fail(unknown + ". For another model, list its shapes in a plan");
  }
  warnings.push_back(fmt::format(
      "{}: {}. Its layers are derived from its fields alone, so any that only its code has are "
      "left out",
      name.place(), unknown));
  return nullptr;
}

}  // namespace

Size size_of(const Json& json, Size most) {
  const Size value = json.integer();
  if (value < 1 || value > most) json.fail(fmt::format("expected 1 to {}, found {}", most, value));
  return value;
}

double real_of(const Json& json) {
  const double value = read_real(json.text()).value_or(-1);
  if (!(value >= 0 && value <= 1024)) json.fail("expected a number from 0 to 1024");
  return value;
}

Config::Config(const fs::path& path, std::vector<std::string>& warnings)
    : file_(config_file(path)),
      document_(read_file(file_, limits::kConfigBytes), file_),
      text_(outer().find("text_config") ? outer().find("text_config") : &outer()) {
  for (const Family* family = family_of(*this, warnings); family != nullptr;
       family = find_family(family->parent)) {
    defaults_.emplace_back(fmt::format("{{{}}}", family->defaults), "the model's defaults");
  }
}

const Json* Config::in_either(std::string_view key) const {
  const Json* inner = text().find(key);
  return inner ? inner : outer().find(key);
}

void Config::enter_block(Size block) {
  block_ = block;
  block_config_ = nullptr;
  for (const Json* own : text().members_of("per_layer_config")) {
    if (read_real(own->key()) == static_cast<double>(block)) block_config_ = own;
  }
}

const Json* Config::given(std::string_view field) const {
  const Json* null = nullptr;
  for (const Json* part : {block_config_, text_}) {
    for (const std::string_view spelling : spellings_of(field)) {
      const Json* found = part ? member_at(*part, spelling) : nullptr;
      if (has_value(found)) return found;
      if (found != nullptr) null = found;
    }
  }
  return null;
}

const Json* Config::usual(std::string_view field) const {
  for (const JsonDocument& defaults : defaults_) {
    if (const Json* found = member_at(defaults.root(), field)) return found;
  }
  return nullptr;
}

const Json* Config::find(std::string_view field) const {
  const Json* found = given(field);
  if (found == nullptr) found = usual(field);
  return has_value(found) ? found : nullptr;
}

const Json* Config::entry(std::string_view field) const {
  const Json* list = find(field);
  if (list == nullptr || list->kind() != Json::Kind::list) return nullptr;
  const std::vector<const Json*> items = list->items();
  return items.empty() ? nullptr : items[block_ % items.size()];
}

bool Config::lists(std::string_view field, Size number) const {
  const Json* list = find(field);
  return list != nullptr && std::ranges::any_of(list->items(), [&](const Json* item) {
           return std::ranges::count(split(item->text(), ','), std::to_string(number), trim) != 0;
         });
}

Size Config::size(std::string_view field) const {
  if (const Json* found = find(field)) return size_of(*found);
  // A config has many keys that mean nothing here, so a misspelt one shows only as a missing one.
  std::string similar;
  for (const Json* member : text().members()) {
    if (member->key() == field || did_you_mean(member->key(), {std::string(field)}).empty())
      continue;
    similar += fmt::format("; line {} has \"{}\"", member->line(), member->key());
  }
  text().fail(fmt::format("\"{}\" is missing{}", field, similar));
}

Size Config::size(std::string_view field, Size otherwise) const {
  const Json* found = find(field);
  return found && found->integer() != 0 ? size_of(*found) : otherwise;
}

bool Config::flag(std::string_view field, bool otherwise) const {
  const Json* found = find(field);
  return found ? found->boolean() : otherwise;
}

std::string Config::word(std::string_view field, std::string_view otherwise,
                         const std::vector<std::string>& known) const {
  const Json* found = has(field) ? find(field) : usual(field);
  if (!has_value(found)) return std::string(otherwise);
  std::string word = to_lower(trim(found->string()));
  if (!known.empty() && std::ranges::count(known, word) == 0)
    found->fail(unknown_name("value", word, known));
  return word;
}

void Config::fail(std::string_view field, std::string_view message) const {
  if (const Json* found = given(field)) found->fail(message);
  text().fail(fmt::format("{}: {}", field, message));
}

}  // namespace stoker::templates

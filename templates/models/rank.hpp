#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <stoker/plan.hpp>

#include "templates/manifest/layer.hpp"
#include "templates/models/config.hpp"
#include "templates/models/quantization.hpp"

namespace stoker::templates {

// Collects the distinct layers of one rank. Calls throw InputError.
class Rank {
 public:
  using Facts = std::vector<Layer::Fact>;

  // One weight of a fused product.
  struct Part {
    std::string_view module;
    Size n;
  };

  Rank(const Config& config, const Plan::Model& options, const Quantization& quantization);

  // One rank's part of `whole`, which is the value of `field`. `option` says who splits it.
  Size share(std::string_view field, Size whole, Size ways, std::string_view option) const;
  // The same for a field that attention's ranks split.
  Size attention_share(std::string_view field) const;
  // The same for heads that several ranks may hold, when there are more ranks than heads.
  Size replicated_share(std::string_view field, Size heads) const;
  Size attention_ranks() const { return options.tp / options.dp; }
  Size context() const;

  // Sets the tokens in a step for the layers that follow, as a multiple of the option.
  void gather(Size replicas) { tokens_ = options.max_tokens * replicas; }
  // Sets the part of a block that holds the modules that follow. Here and below, | separates the
  // names that a module has in different checkpoints and loaders.
  void enter(std::string module) { parent_ = std::move(module); }
  Weights weights_of(std::string_view module, bool is_routed = false);
  const Weights& plain() const { return quantization_.plain; }

  // `rows` are for each token.
  void add(std::string_view kind, std::string name, Facts facts, Size rows = 1);
  // An operation that no kind of layer covers.
  void uncovered(std::string name);
  void norm(std::string name, Size cols, Size rows = 1, bool adds_residual = false);
  // These also add the quantizing of the input. The first is named after its module.
  void linear(std::string_view module, Size n, Size k);
  void linear(std::string name, Size n, Size k, const Weights& weights);
  // Products of one input, both apart and as the one that engines make of them, which they pad to
  // a multiple of `alignment` outputs.
  void fused(std::string name, const std::vector<Part>& parts, Size k, Size alignment = 1);
  void product(std::string_view kind, std::string name, Size n, Size k, const Weights& weights,
               Facts facts, Size rows = 1);

  // Adds a warning if the built-ins do not know the format of some weights.
  std::vector<Layer> take(std::vector<std::string>& warnings);

  const Config& config;
  const Plan::Model& options;

 private:
  const Quantization& quantization_;
  std::string blocks_;  // The module that holds them.
  std::string parent_;
  Size tokens_;
  std::vector<Layer> layers_;
  std::set<std::pair<std::string_view, Facts>> known_;
  std::set<std::string> uncovered_;
  bool has_other_weights_ = false;
  bool has_other_experts_ = false;
};

}  // namespace stoker::templates

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/dtype.hpp>
#include <stoker/plan.hpp>

#include "base/json.hpp"
#include "templates/manifest/layer.hpp"

namespace stoker::templates {

// How a weight is stored.
struct Weights {
  DType dtype;
  std::int64_t block = 0;  // The inputs that share a scale, or 0 without scales.

  bool is_fp8() const { return dtype == DType::f8e4m3 && block == 128; }
};

struct Precision {
  DType activations;
  Weights weights;
  Weights experts;
  bool e8m0 = false;
};

// Collects one rank's layers. An architecture describes itself through this. Calls throw
// InputError.
class Rank {
 public:
  using Facts = std::vector<Layer::Fact>;

  Rank(const Json& config, const Plan::Model& options, const Precision& precision);

  // A field of the config, from 1. With a default, it may be absent, null or 0.
  std::int64_t size(std::string_view field) const;
  std::int64_t size(std::string_view field, std::int64_t otherwise) const;
  bool flag(std::string_view field, bool otherwise) const;
  std::string word(std::string_view field, std::string_view otherwise,
                   const std::vector<std::string>& known) const;

  // One rank's part of `whole`, which is the value of `field`. `option` says who splits it.
  std::int64_t share(std::string_view field, std::int64_t whole, std::int64_t ways,
                     std::string_view option) const;
  // The same for a field that attention's ranks split.
  std::int64_t attention_share(std::string_view field) const;
  std::int64_t attention_ranks() const { return options.tp / options.dp; }
  std::int64_t context() const;
  // Unquantized.
  Weights plain() const { return {precision.activations}; }

  // Sets the tokens in a step for the layers that follow, as a multiple of the option.
  void gather(std::int64_t replicas) { tokens_ = options.max_tokens * replicas; }
  // `rows` are for each token.
  void add(std::string_view kind, std::string name, Facts facts, std::int64_t rows = 1);
  void norm(std::string name, std::int64_t cols, std::int64_t rows = 1);
  // These also add the quantizing of the input.
  void linear(std::string name, std::int64_t n, std::int64_t k);
  void linear(std::string name, std::int64_t n, std::int64_t k, const Weights& weights);
  void product(std::string_view kind, std::string name, std::int64_t n, std::int64_t k,
               const Weights& weights, Facts facts, std::int64_t rows = 1);

  std::vector<Layer> take() { return std::move(layers_); }

  const Json& config;
  const Plan::Model& options;
  const Precision precision;

 private:
  std::int64_t tokens_;
  std::vector<Layer> layers_;
};

// The most that a size, a token count or a number of ranks may be. No product of three overflows.
inline constexpr std::int64_t kLargestSize = 1 << 20;
inline constexpr std::int64_t kLongestContext = 1 << 30;

}  // namespace stoker::templates

#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include <stoker/dtype.hpp>

#include "templates/models/config.hpp"
#include "templates/models/module_set.hpp"

namespace stoker::templates {

// How a weight is stored.
struct Weights {
  // The activations' dtype for a format that has none, such as int4.
  DType dtype;
  Size block = 0;  // The inputs that share a scale, or 0 if all do or there are no scales.
  bool is_quantized = false;

  bool is_fp8() const { return dtype == DType::f8e4m3 && block == 128; }
  bool operator==(const Weights&) const = default;
};

// What a checkpoint says of its weights, in its config or in a file beside that.
class Quantization {
 public:
  // Throws InputError.
  Quantization(const Config& config, DType activations);

  // `names` are the spellings of one module's full name.
  Weights of(std::span<const std::string> names, bool is_routed) const;
  // Whether any module may differ from the others, so that names matter.
  bool names_modules() const { return !skipped_.empty() || !named_.empty(); }

  const Weights plain;
  bool e8m0 = false;
  std::string place;  // Where it is stated.

 private:
  void read(const Json& statement);
  void read_groups(const Json& statement);
  void read_named_layers(const Json& statement);
  void read_experts(const Json& object);
  ModuleSet& modules_with(const Weights& weights);
  Weights of_algorithm(const std::string& name) const;

  Weights usual_ = plain;
  bool has_fp4_experts_ = false;
  ModuleSet skipped_;
  std::vector<std::pair<Weights, ModuleSet>> named_;
};

}  // namespace stoker::templates

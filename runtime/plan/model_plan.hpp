#pragma once

#include <string>
#include <vector>

#include <stoker/plan.hpp>
#include <stoker/reports.hpp>

#include "runtime/launch/runtime_state.hpp"
#include "templates/manifest/layer.hpp"

namespace stoker::core {

// A model's layers, with the templates that are to serve them. Calls throw InputError.
class ModelPlan {
 public:
  ModelPlan(const Plan::Model& model, KernelCompiler& compiler);

  // Each distinct sweep once. Unless the model names its templates, `unserved` gets the layers that
  // none is for.
  std::vector<Plan::Sweep> sweeps(const Destination& destination,
                                  std::vector<PrewarmReport::Failure>& unserved) const;

 private:
  void add_named(const std::string& name, KernelCompiler& compiler);

  const Plan::Model model_;
  std::vector<templates::Layer> layers_;
  std::vector<std::pair<std::string, templates::Template>>
      templates_;  // By the name that a plan uses.
};

}  // namespace stoker::core

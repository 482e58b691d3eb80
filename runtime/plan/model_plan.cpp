#include "runtime/plan/model_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::core {
namespace {

// The templates directly below `directory`. Empty if the directory is itself a template.
std::set<fs::path> templates_in(const fs::path& directory) {
  std::set<fs::path> found;
  if (templates::is_file(directory / "template.json")) return found;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (templates::is_file(entry->path() / "template.json")) found.insert(entry->path());
  }
  return found;
}

}  // namespace

ModelPlan::ModelPlan(const Plan::Model& model, KernelCompiler& compiler) : model_(model) {
  std::vector<std::string> warnings;
  layers_ = templates::read_model(model, warnings);
  for (const std::string& warning : warnings) compiler.log.warn(warning);

  for (const std::string& name : model.templates) add_named(name, compiler);
  if (!model.templates.empty()) return;
  for (const std::string& name : templates::Template::names(compiler.settings.template_path)) {
    templates_.emplace_back(name, compiler.find_template(name));
  }
}

void ModelPlan::add_named(const std::string& name, KernelCompiler& compiler) {
  const bool is_path = templates::is_template_path(name) || !templates::is_builtin(name);
  std::set<fs::path> names = is_path ? templates_in(name) : std::set<fs::path>();
  if (names.empty()) names = {name};
  bool declares_layers = false;
  for (const fs::path& each : names) {
    const templates::Template definition = compiler.find_template(each.native());
    declares_layers |= definition.declares_layers();
    const fs::path location = definition.location();
    templates_.emplace_back(
        location.filename() == "template.json" ? location.parent_path() : location, definition);
  }
  if (!declares_layers) {
    throw InputError(fmt::format(
        "the template {} has no \"layers\" field, so no kernels can be planned from it for a model",
        name));
  }
}

std::vector<Plan::Sweep> ModelPlan::sweeps(const Destination& destination,
                                           std::vector<PrewarmReport::Failure>& unserved) const {
  const std::string& target = destination.target;
  const templates::Section section = backends::backend_for(target).dialect(target).section;
  std::vector<Plan::Sweep> sweeps;
  for (const templates::Layer& layer : layers_) {
    bool is_served = false;
    for (const auto& [name, definition] : templates_) {
      if (!definition.has_section(section)) continue;
      for (Plan::Sweep& sweep : definition.on(section).serve(layer, destination.facts)) {
        is_served = true;
        sweep.template_name = name;
        sweep.origin = fmt::format("the model's {}", layer.name);
        const auto is_same = [&](const Plan::Sweep& known) {
          return known.template_name == sweep.template_name && known.with == sweep.with;
        };
        if (std::ranges::none_of(sweeps, is_same)) sweeps.push_back(std::move(sweep));
      }
    }
    if (!is_served && model_.templates.empty()) {
      unserved.push_back({fmt::format("the model's {}", layer.name), target,
                          layer.kind.empty()
                              ? "no kind of layer covers it; list its kernels in a plan"
                              : fmt::format("no template serves this {} layer", layer.kind)});
    }
  }
  if (sweeps.empty()) {
    throw InputError(
        fmt::format("no template serves any layer of {} on {}", model_.config, target));
  }
  return sweeps;
}

}  // namespace stoker::core

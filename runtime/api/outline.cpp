// Runtime::outline().

#include <set>

#include <stoker/outline.hpp>
#include <stoker/runtime.hpp>

#include "base/encoding.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "runtime/plan/expansion.hpp"

namespace stoker {
namespace {

// The distinct kernels of one target.
class Outlines {
 public:
  Outlines(core::RuntimeState& runtime, std::string_view target)
      : destination(runtime.destination(target)),
        compiler_(runtime.compiler),
        backend_(backends::backend_for(destination.target)),
        dialect_(backend_.dialect(destination.target)) {
    try {
      compiler_path_ = backend_.find_toolchain(compiler_.settings)->programs().front();
    } catch (const ToolchainError&) {
      compiler_path_.clear();  // Reading source needs none.
    }
  }

  void add(const Source& source) { add({}, source, compiler_.request(source, destination.target)); }

  void add(const templates::Template& definition, const templates::Scope& specialized,
           const templates::Scope& given) {
    for (const bool is_general : {false, true}) {
      if (is_general && (compiler_.policy() != OnMiss::fallback || !definition.has_fallback()))
        break;
      for (const templates::Scope& step :
           definition.steps(is_general ? definition.fallback(specialized) : specialized)) {
        templates::Scope requested = specialized;
        requested.step = step.step;
        add(definition.outline(requested, given, dialect_.section, is_general),
            definition.render(step, dialect_),
            compiler_.request(definition, step, destination.target));
      }
    }
  }

  core::Destination destination;
  std::vector<KernelOutline> all;

 private:
  void add(KernelOutline outline, const Source& written, const compile::Request& request) {
    // Two specializations may share their code, and differ in their launch.
    outline.name = request.name();
    if (!seen_.emplace(request.local_key(), outline.name).second) return;
    outline.target = destination.target;
    outline.section = dialect_.section == templates::Section::cuda ? "cuda" : "ascend";
    outline.facts = backend_.facts(destination.target);
    outline.compiler = compiler_path_;
    outline.source = static_cast<const Source&>(request.recipe);
    outline.source.text = normalize_text(written.text);
    for (const std::string& directory : request.recipe.system_include_dirs)
      outline.source.flags.insert(outline.source.flags.end(), {"-isystem", directory});
    all.push_back(std::move(outline));
  }

  core::KernelCompiler& compiler_;
  const backends::Backend& backend_;
  const templates::Dialect dialect_;
  std::string compiler_path_;
  std::set<std::pair<Digest, std::string>> seen_;
};

}  // namespace

std::vector<KernelOutline> Runtime::outline(Name template_name, Values values,
                                            std::string_view target) {
  Outlines outlines(*state_, target);
  const templates::Template definition =
      state_->compiler.find_template(template_name.text(), outlines.destination.target);
  templates::Scope given = definition.scope(outlines.destination.facts);
  definition.bind(given, values);
  templates::Scope scope = given;
  definition.bind_example(scope);
  definition.specialize(scope);
  outlines.add(definition, scope, given);
  return std::move(outlines.all);
}

std::vector<KernelOutline> Runtime::outline(const Plan& plan, std::string_view target) {
  Outlines outlines(*state_, target);
  for (const auto& [fact, value] : plan.facts) outlines.destination.facts[fact] = value;
  Plan here = plan;
  here.facts = outlines.destination.facts;
  for (const Plan::Item& item : derive_plan(here, {outlines.destination.target}).items) {
    if (std::holds_alternative<Plan::History>(item)) {
      throw InputError("a history cannot be outlined; name its templates or sources in the plan");
    }
    const auto* sweep = std::get_if<Plan::Sweep>(&item);
    if (sweep == nullptr) {
      outlines.add(std::get<Source>(item));
      continue;
    }
    const core::ItemFacts own(here.facts, item.facts);
    const templates::Template definition =
        state_->compiler.find_template(sweep->template_name, outlines.destination.target);
    const templates::Scope given = definition.scope(here.facts);
    definition.enumerate(*sweep, here.facts, [&](const templates::Scope& scope) {
      outlines.add(definition, scope, given);
    });
  }
  return std::move(outlines.all);
}

}  // namespace stoker

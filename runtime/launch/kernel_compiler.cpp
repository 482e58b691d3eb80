#include "runtime/launch/kernel_compiler.hpp"

#include <fmt/core.h>

#include <array>
#include <exception>
#include <utility>

#include "base/files.hpp"
#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/compile/toolchain/post_hook.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::core {
namespace {

std::unique_ptr<compile::Toolchain> find_toolchain(std::string_view target,
                                                   const Settings& settings) {
  return backends::backend_for(target).find_toolchain(settings);
}

std::vector<KernelInfo> inspect(std::string_view target, std::string_view binary) {
  return backends::backend_for(target).inspect(binary);
}

compile::Request with_origin(compile::Request request, const templates::Template& definition,
                             const templates::Scope& scope) {
  request.template_name = definition.name();
  request.values = definition.param_texts(scope);
  request.provenance.template_location = definition.location();
  request.provenance.inputs = definition.inputs(scope);
  return request;
}

}  // namespace

Miss describe_miss(const compile::Request& request, compile::MissReason reason) {
  constexpr std::array kReasons = {"new", "toolchain", "headers", "damaged"};
  return {request.name(),    request.template_name, request.values,
          request.key.hex(), request.recipe.target, kReasons[static_cast<std::size_t>(reason)]};
}

KernelCompiler::KernelCompiler(const RuntimeOptions& options)
    : settings(options),
      context(settings, {find_toolchain, inspect}, options.log),
      lookup(context),
      options_(options),
      policy_(settings.on_miss) {
  for (const std::string& warning : settings.warnings) context.log(LogLevel::warning, warning);
}

templates::Template KernelCompiler::find_template(std::string_view name) {
  const Lock lock(mutex_);
  const auto known = templates_.find(name);
  if (known != templates_.end()) return known->second;
  const auto pinned = pinned_paths_.find(name);
  const std::string manifest = templates::locate_template(
      pinned != pinned_paths_.end() ? pinned->second : name, settings.template_path);
  if (templates::is_template_path(name)) pinned_paths_.emplace(name, manifest);
  // Every spelling of a template gets the same version of it.
  if (!templates_.contains(manifest))
    templates_.emplace(manifest, templates::Template::find(manifest, {}));
  return templates_.emplace(name, templates_.at(manifest)).first->second;
}

compile::Request KernelCompiler::request(const Source& source, const std::string& target) const {
  compile::Request request{.recipe = {source, target}};
  compile::Recipe& recipe = request.recipe;
  compile::normalize(recipe);  // So that the source's own -I flags come before INCLUDE_PATH.
  recipe.include_dirs.insert(recipe.include_dirs.end(), settings.include_path.begin(),
                             settings.include_path.end());
  request.provenance = {.flags = recipe.flags,
                        .link_flags = recipe.link_flags,
                        .defines = recipe.defines,
                        .include_dirs = recipe.include_dirs,
                        .system_include_dirs = recipe.system_include_dirs,
                        .signature = recipe.signature,
                        .post_hook = recipe.post_hook};
  backends::backend_for(target).complete(recipe, settings);
  compile::normalize(recipe);
  if (recipe.signature.empty()) recipe.signature = options_.signature;
  if (recipe.post_hook.empty()) recipe.post_hook = options_.post_hook;
  compile::identify_post_hook(recipe);
  request.key = compile::key_of(recipe);
  return request;
}

compile::Request KernelCompiler::request(const templates::Template& definition,
                                         const templates::Scope& scope, const std::string& target,
                                         const std::function<void(Source&)>& amend) const {
  Source source = definition.render(scope, backends::backend_for(target).dialect(target));
  if (amend) amend(source);
  return with_origin(request(source, target), definition, scope);
}

compile::Request KernelCompiler::Series::request(const templates::Template& definition,
                                                 const templates::Scope& scope,
                                                 const std::string& target) {
  Source source = definition.render(scope, backends::backend_for(target).dialect(target));
  const std::string entry = std::exchange(source.entry, {});
  if (source != last_source_ || target != last_request_.recipe.target) {
    last_request_ = compiler_.request(source, target);
    last_source_ = std::move(source);
  }
  // Text that instantiates a kernel itself is reduced or not, depending on the entry.
  if (!last_request_.recipe.entry.empty()) return compiler_.request(definition, scope, target);
  compile::Request result = last_request_;
  result.recipe.entry = compile::normal_entry(entry);
  result.key = compile::key_of(result.recipe);
  return with_origin(std::move(result), definition, scope);
}

compile::Batch KernelCompiler::look_up(std::span<const compile::Request> requests,
                                       const compile::BuildOptions& options) {
  const auto missed = lookup.look_up(requests, options.with_log || settings.ptxas_verbose,
                                     [&](std::size_t index, compile::Artifact artifact) {
                                       options.on_outcome(index, std::move(artifact));
                                     });
  compile::Batch misses;
  for (const auto& [index, reason] : missed) {
    misses.push_back(index);
    if (const auto hook = miss_hook()) (*hook)(describe_miss(requests[index], reason));
  }
  return misses;
}

Binary KernelCompiler::accept(const compile::Request& request, compile::Outcome outcome) const {
  if (const auto* failure = std::get_if<std::string>(&outcome)) throw CompileError(*failure);
  auto& artifact = std::get<compile::Artifact>(outcome);
  const std::string& target = request.recipe.target;
  std::vector<KernelInfo> kernels = inspect(target, artifact.binary);
  if (settings.ptxas_verbose && !trim(artifact.log).empty())
    context.log(LogLevel::info, std::string(trim(artifact.log)));
  for (const KernelInfo& kernel : kernels) {
    if (settings.ptxas_verbose && kernel.registers > 0) {
      context.log(LogLevel::info, fmt::format("{}: {} registers, {} spill instructions, {} bytes "
                                              "of local memory, {} bytes of static shared memory",
                                              request.name(), kernel.registers, kernel.spills,
                                              kernel.local_bytes, kernel.static_shared_bytes));
    }
    if (settings.check_no_spills && kernel.spills > 0) {
      throw CompileError(fmt::format(
          "{} for {} spills registers in {} instructions, which CHECK_NO_SPILLS forbids",
          request.name(), target, kernel.spills));
    }
    if (settings.check_no_local_memory && kernel.local_bytes > 0) {
      throw CompileError(
          fmt::format("{} for {} uses {} bytes of local memory, which CHECK_NO_LOCAL_MEMORY and "
                      "PTXAS_CHECK forbid",
                      request.name(), target, kernel.local_bytes));
    }
  }
  return {.key = request.key.hex(),
          .target = target,
          .was_compiled = artifact.was_compiled,
          .symbol = std::move(artifact.symbol),
          .bytes = std::move(artifact.binary),
          .kernels = std::move(kernels),
          .log = std::move(artifact.log)};
}

void KernelCompiler::may_wait(const std::function<void(const std::stop_token&)>& work) const {
  if (!options_.around_wait) return work({});
  std::exception_ptr error = std::make_exception_ptr(Cancelled());  // In case it is never run.
  options_.around_wait([&](const std::stop_token& stop) {
    try {
      work(stop);
      error = nullptr;
    } catch (...) {
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

void KernelCompiler::seal(OnMiss policy, std::function<void(const Miss&)> hook) {
  // The earlier hook is destroyed after the lock is gone.
  auto other = hook ? std::make_shared<const decltype(hook)>(std::move(hook)) : nullptr;
  const Lock lock(mutex_);
  miss_hook_.swap(other);
  policy_ = policy;
}

std::shared_ptr<const std::function<void(const Miss&)>> KernelCompiler::miss_hook() {
  const Lock lock(mutex_);
  return miss_hook_;
}

void KernelCompiler::refresh() {
  context.store.refresh();
  lookup.look_again();
  lookup.forget_kept();
  const Lock lock(mutex_);
  templates_.clear();
  ++generation_;
}

}  // namespace stoker::core

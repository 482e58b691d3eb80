#include <stoker/store.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <unordered_set>

#include "base/text.hpp"
#include "cache/local/format.hpp"
#include "runtime/compile/header_list.hpp"
#include "runtime/jits/cache_directory.hpp"
#include "runtime/jits/caller.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "runtime/plan/expansion.hpp"

namespace stoker {
namespace {

cache::Cache& cache_of(core::RuntimeState* runtime) { return runtime->compiler.store; }

std::string kind_of(const cache::Entry& entry) {
  if (!entry.has_binary()) return "history";
  if (entry.kind == cache::EntryKind::kernel) return "kernel";
  return entry.kind == cache::EntryKind::action ? "action" : "artifact";
}

StoredKernel summary_of(const cache::Entry& entry) {
  return {entry.key.hex(),      entry.name,         entry.target,
          entry.symbol,         entry.binary_bytes, entry.created,
          entry.used,           kind_of(entry),     std::string(cache::jit_of(entry)),
          entry.compile_seconds};
}

StoredDetails details_of(const cache::Entry& entry, cache::Cache& store) {
  if (entry.kind != cache::EntryKind::kernel) return {.summary = summary_of(entry)};
  const auto blob = [&](const Digest& digest) {
    auto bytes = store.read(digest);
    if (!bytes)
      throw StoreError(fmt::format(
          "the entry {} is damaged; it will be compiled again when it is needed", entry.key.hex()));
    return std::move(*bytes);
  };
  const compile::Details details = compile::Details::parse(blob(entry.metadata));
  const compile::Request& request = details.request;
  StoredDetails shown{.summary = summary_of(entry),
                      .template_name = request.template_name,
                      .values = request.values,
                      .source = static_cast<const Source&>(request.recipe),
                      .environment = request.recipe.environment,
                      .toolchain = details.toolchain,
                      .log = details.log,
                      .versions = details.versions};
  if (!entry.has_binary()) return shown;
  shown.kernels = backends::backend_for(entry.target).inspect(blob(entry.binary));
  shown.headers = compile::headers_named_in(blob(entry.headers));
  return shown;
}

// History is shown only until it has been compiled. Tuning records have a listing of their own.
std::vector<cache::Entry> entries_to_show(cache::Cache& store) {
  std::vector<cache::Entry> entries = store.list();
  std::unordered_set<Digest> compiled;
  for (const cache::Entry& entry : entries) {
    if (entry.has_binary()) compiled.insert(entry.key);
  }
  std::erase_if(entries, [&](const cache::Entry& entry) {
    return entry.kind == cache::EntryKind::tuning ||
           (!entry.has_binary() && compiled.contains(entry.key));
  });
  return entries;
}

std::vector<cache::Entry> entries_for(const Plan& plan, const std::vector<std::string>& targets,
                                      core::RuntimeState& runtime) {
  const auto checker = runtime.compiler.lookup.new_checker();
  std::vector<cache::Entry> entries;
  std::vector<std::string> missing;
  const core::ExpandedPlan expanded = core::expand(plan, targets, runtime);
  for (const compile::Request& request : expanded.requests) {
    // A hit does not read the details, but a bundle takes only whole entries.
    if (auto hit = checker->find(request); hit && cache_of(&runtime).read(hit->entry.metadata)) {
      entries.push_back(std::move(hit->entry));
    } else {
      missing.push_back(fmt::format("{} for {}", request.name(), request.recipe.target));
    }
  }
  if (!missing.empty()) {
    throw StoreError(fmt::format(
        "the store lacks {} of the plan's {} kernels, such as {}; prewarm the plan first",
        missing.size(), missing.size() + entries.size(), missing.front()));
  }
  // Without its winners, a call would not ask for the tuned kernels.
  for (const auto& [name, target, model] : expanded.tuned) {
    std::ranges::move(runtime.compiler.tunings.notes(name, target, model),
                      std::back_inserter(entries));
  }
  return entries;
}

// Other JITs spell one device as sm_90 or sm_90a, and one compiler call may name several, with
// commas between them.
bool is_for(const cache::Entry& entry, const std::set<std::string>& targets) {
  if (entry.kind == cache::EntryKind::kernel || entry.kind == cache::EntryKind::tuning) {
    return targets.contains(entry.target);
  }
  const auto device = [](std::string_view target) {
    return target.substr(0, target.find_last_of("0123456789") + 1);
  };
  return std::ranges::any_of(split(entry.target, ','), [&](std::string_view own) {
    return !device(own).empty() && std::ranges::count(targets, device(trim(own)), device) > 0;
  });
}

// With no targets, those of all. What was compiled for no device, such as C++, is always included.
std::vector<cache::Entry> entries_for(const std::vector<std::string>& targets,
                                      core::RuntimeState& runtime) {
  std::vector<cache::Entry> entries = entries_to_show(cache_of(&runtime));
  std::ranges::move(cache_of(&runtime).list(cache::EntryKind::tuning), std::back_inserter(entries));
  if (targets.empty()) return entries;

  std::set<std::string> wanted;
  for (const std::string& target : targets) wanted.insert(runtime.destination(target).target);
  std::set<std::string> held;
  bool matches = false;
  std::erase_if(entries, [&](const cache::Entry& entry) {
    if (entry.target.empty()) return false;
    held.insert(entry.target);
    const bool is_wanted = is_for(entry, wanted);
    matches |= is_wanted;
    return !is_wanted;
  });
  if (!matches && !held.empty()) {
    throw StoreError(fmt::format("the store has no kernel for {}, only for {}",
                                 join(targets, " or "),
                                 join(std::vector(held.begin(), held.end()), ", ")));
  }
  return entries;
}

// What a registry shows about an image.
std::map<std::string, std::string> annotations_for(const std::vector<cache::Entry>& entries,
                                                   cache::Cache& store) {
  std::map<std::string, std::set<std::string>> lists;
  std::map<std::string, std::uint64_t> counts;
  std::unordered_set<Digest> toolchains;
  for (const cache::Entry& entry : entries) {
    ++counts[entry.kind == cache::EntryKind::tuning ? "tuning" : kind_of(entry)];
    if (!entry.has_binary() || !cache::is_counted(entry)) continue;
    lists["jits"].emplace(cache::jit_of(entry));
    if (!entry.target.empty()) lists["targets"].insert(entry.target);
    if (entry.kind == cache::EntryKind::kernel && toolchains.insert(entry.toolchain).second) {
      lists["toolchains"].insert(
          compile::Details::parse(store.read(entry.metadata).value_or("")).toolchain);
    }
  }
  std::map<std::string, std::string> annotations{
      {"stoker.format", std::to_string(cache::kFormatVersion)}};
  for (const auto& [name, values] : lists)
    annotations["stoker." + name] = join({values.begin(), values.end()}, ", ");
  for (const auto& [kind, count] : counts)
    annotations["stoker.count." + kind] = std::to_string(count);
  return annotations;
}

// Has `write` make a bundle of the entries that `options` choose.
TransferReport export_with(
    const ExportOptions& options, core::RuntimeState& runtime,
    const std::function<TransferReport(const std::vector<cache::Entry>&)>& write) {
  const auto entries = options.plan ? entries_for(*options.plan, options.targets, runtime)
                                    : entries_for(options.targets, runtime);
  const std::uint64_t refused = options.plan ? 0 : cache_of(&runtime).count_refused();
  TransferReport report = write(entries);
  report.refused = refused;
  if (entries.empty()) runtime.compiler.log.warn("the bundle is empty");
  return report;
}

}  // namespace

std::vector<StoredKernel> Store::list() const {
  std::vector<StoredKernel> kernels;
  for (const cache::Entry& entry : entries_to_show(cache_of(runtime_)))
    kernels.push_back(summary_of(entry));
  return kernels;
}

std::vector<StoredDetails> Store::show(std::string_view key) const {
  const std::string start = to_lower(trim(key));
  std::vector<cache::Entry> entries = entries_to_show(cache_of(runtime_));
  std::erase_if(entries,
                [&](const cache::Entry& entry) { return !entry.key.hex().starts_with(start); });
  if (entries.empty())
    throw InputError(fmt::format("the store has no key that starts with '{}'", key));
  std::vector<StoredDetails> shown;
  for (const cache::Entry& entry : entries) {
    if (entry.key != entries.front().key) {
      throw InputError(fmt::format("several keys start with '{}', such as {} and {}", key,
                                   entries.front().key.hex(), entry.key.hex()));
    }
    shown.push_back(details_of(entry, cache_of(runtime_)));
  }
  return shown;
}

std::vector<Tuning> Store::tunings() const { return runtime_->compiler.tunings.list(); }

std::uint64_t Store::forget_tunings(std::string_view template_name) const {
  return runtime_->compiler.tunings.forget(template_name);
}

StoreStats Store::stats() const { return cache_of(runtime_).stats(); }
std::optional<RemoteStatus> Store::remote() const { return cache_of(runtime_).remote_status(); }
VerifyReport Store::verify() const { return cache_of(runtime_).verify(); }
RemovalReport Store::clear() const { return cache_of(runtime_).clear(); }

RemovalReport Store::collect_garbage() const {
  return cache_of(runtime_).collect_garbage(runtime_->compiler.settings.cache_max_size);
}

TransferReport Store::export_bundle(const std::filesystem::path& file,
                                    const ExportOptions& options) const {
  return export_with(options, *runtime_, [&](const auto& entries) {
    return cache_of(runtime_).export_bundle(file, entries);
  });
}

TransferReport Store::push(std::string_view reference, const ExportOptions& options,
                           const Progress& progress) const {
  cache::Cache& store = cache_of(runtime_);
  return export_with(options, *runtime_, [&](const auto& entries) {
    return store.push(reference, entries, annotations_for(entries, store), progress);
  });
}

TransferReport Store::pull(std::string_view reference, const Progress& progress) const {
  return cache_of(runtime_).pull(reference, progress);
}

TransferReport Store::import_bundle(const std::filesystem::path& file) const {
  return cache_of(runtime_).import_bundle(file);
}

TransferReport Store::import_sources(const std::filesystem::path& directory) const {
  core::KernelCompiler& compiler = runtime_->compiler;
  cache::Cache& store = cache_of(runtime_);
  std::unordered_set<Digest> known;
  for (const cache::Entry& entry : store.list()) known.insert(entry.key);

  TransferReport report;
  std::vector<cache::Record> records;
  for (const fs::path& kernel : jits::kernels_in(directory)) {
    try {
      const jits::CompilerCall call = jits::read_kernel(kernel, compiler.settings.target);
      const compile::Request request =
          compiler.request_of_jit(call.source, call.target, jits::calling_jit({call.source.text}));
      report.bytes += call.source.text.size();
      if (!known.insert(request.key).second) {
        ++report.already_there;
        continue;
      }
      records.push_back(compile::history_record(request));
    } catch (const InputError& error) {
      ++report.damaged;
      compiler.log.warn(fmt::format("{} is left out: {}", kernel.string(), error.what()));
    }
  }
  if (!store.put(records))
    throw StoreError(
        fmt::format("cannot import {}: the store cannot be written", directory.string()));
  store.publish();
  report.entries = records.size();
  return report;
}

}  // namespace stoker

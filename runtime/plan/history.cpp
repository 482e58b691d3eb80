#include "runtime/plan/history.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cache/local/file_names.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::core {
namespace {

using Answer = std::variant<std::vector<PlannedKernel>, std::string>;

// The newest entry of each request comes first, and knows best where its headers are.
class HistoryReader {
 public:
  void add_all(cache::Cache& store) {
    for (const cache::Entry& entry : store.list()) {
      if (!is_new(entry)) continue;
      // The store warns of metadata that is damaged.
      if (const auto metadata = store.read(entry.metadata)) add(entry, *metadata);
    }
  }

  void add_remote(cache::Cache& store) {
    for (const auto& [entry, metadata] : store.list_remote()) {
      if (is_new(entry)) add(entry, metadata);
    }
  }

  bool is_empty() const { return seen_.empty(); }

  History history;

 private:
  // Calls under one key may differ in their generated headers.
  static Digest identity_of(const cache::Entry& entry) {
    return entry.kind == cache::EntryKind::action ? entry.metadata : entry.key;
  }

  bool is_new(const cache::Entry& entry) const {
    return (entry.kind == cache::EntryKind::kernel || entry.kind == cache::EntryKind::action) &&
           !seen_.contains(identity_of(entry));
  }

  void add(const cache::Entry& entry, std::string_view metadata) {
    seen_.insert(identity_of(entry));
    if (entry.kind == cache::EntryKind::action) {
      history.calls.push_back({entry, jits::SavedCall::parse(metadata)});
    } else {
      history.kernels.push_back(compile::Details::parse(metadata).request);
    }
  }

  std::unordered_set<Digest> seen_;
};

// A mistyped path must not pass for a store that has seen nothing.
void check_is_store(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw StoreError(fmt::format("no history at {}: {}", path.string(), error.message()));
  // `--history plan.json` reads the plan as the store.
  if (path.extension() == ".json" || path.extension() == ".jsonl") {
    throw InputError(
        fmt::format("{} is not a store or a bundle. If it is a plan, put it before --history on "
                    "the command line",
                    path.string()));
  }
  if (!fs::is_directory(status)) return;
  const cache::Listing listing = cache::list_directory(path);
  if (listing.generations.empty() && listing.old_stores.empty() && listing.bundles.empty()) {
    throw StoreError(
        fmt::format("no history at {}: the directory holds no store and no bundle", path.string()));
  }
}

// Today's directories come first, since an upgrade may have left the old headers in place. Those
// that are gone would only keep kernels from sharing a batch.
void add_directories(const compile::Provenance& earlier, const Settings& settings, Source& source) {
  const auto is_there = [](const std::string& directory) {
    std::error_code ignored;
    return templates::is_embedded(directory) || fs::is_directory(directory, ignored);
  };
  std::vector<std::string>& directories = source.include_dirs;
  directories.insert(directories.end(), settings.include_path.begin(), settings.include_path.end());
  std::ranges::copy_if(earlier.include_dirs, std::back_inserter(directories), is_there);
}

// What the caller gave stays. What its library added gives way to what this one would add.
void add_signature_and_hook(const compile::Request& earlier, const RuntimeOptions& today,
                            Source& source) {
  source.signature =
      today.signature.empty() ? earlier.recipe.signature : earlier.provenance.signature;
  source.post_hook =
      today.post_hook.empty() ? earlier.recipe.post_hook : earlier.provenance.post_hook;
}

// An engine's own command line names its target, as "-arch=sm_90a" or in two words.
std::vector<std::string> without_target(const std::vector<std::string>& flags,
                                        const std::string& target) {
  std::vector<std::string> kept;
  for (const std::string& flag : flags) {
    if (flag == target && !kept.empty()) {
      kept.pop_back();
    } else if (!flag.ends_with("=" + target) && !flag.ends_with(" " + target)) {
      kept.push_back(flag);
    }
  }
  return kept;
}

templates::Section section_of(const std::string& target) {
  return backends::backend_for(target).dialect(target).section;
}

Answer ask_for_source(const compile::Request& earlier, const std::string& target,
                      KernelCompiler& compiler) {
  const compile::Recipe& recipe = earlier.recipe;
  const compile::Provenance& given = earlier.provenance;
  if (section_of(recipe.target) != section_of(target)) {
    return fmt::format("it is source for {}, with no template to render it again", recipe.target);
  }
  Source source = static_cast<const Source&>(recipe);
  source.flags = target == recipe.target ? given.flags : without_target(given.flags, recipe.target);
  for (const std::string& directory : given.system_include_dirs) {
    source.flags.insert(source.flags.end(), {"-isystem", directory});
  }
  source.link_flags = given.link_flags;
  source.defines = given.defines;
  source.include_dirs.clear();
  add_directories(given, compiler.settings, source);
  add_signature_and_hook(earlier, compiler.options(), source);
  if (!given.jit.empty() && compiler.settings.use_nvrtc && target.starts_with("sm_")) {
    return fmt::format("its engine calls nvcc, and would miss what NVRTC makes. Unset {}",
                       compiler.settings.spelling("USE_NVRTC"));
  }
  try {
    return std::vector{PlannedKernel{given.jit.empty()
                                         ? compiler.request(source, target)
                                         : compiler.request_of_jit(source, target, given.jit)}};
  } catch (const InputError& error) {
    return error.what();
  }
}

// An upgrade may have moved a template, so TEMPLATE_PATH is asked first.
std::string present_location(const std::string& location, const Settings& settings) {
  const fs::path path = location;
  if (path.filename() != "template.json") return location;
  for (const fs::path& directory : settings.template_path) {
    const fs::path moved = directory / path.parent_path().filename() / "template.json";
    if (templates::is_file(moved)) return absolute_path(moved);
  }
  return location;
}

Answer ask_for_template(const compile::Request& earlier, const Destination& destination,
                        KernelCompiler& compiler) {
  const std::string name =
      present_location(earlier.provenance.template_location, compiler.settings);
  std::optional<templates::Template> definition;
  try {
    definition = compiler.find_template(name, destination.target);
  } catch (const InputError& error) {
    return fmt::format("{}. If the template has moved, set {}", error.what(),
                       compiler.settings.spelling("TEMPLATE_PATH"));
  }
  if (!definition->has_section(section_of(destination.target))) {
    return "its template has no source for this target";
  }

  TextValues inputs = earlier.provenance.inputs;
  TextValues params = earlier.values;
  if (destination.target != earlier.recipe.target) {
    const auto is_of_device = [](const auto& value) { return value.first.starts_with("device."); };
    std::erase_if(inputs, is_of_device);
    std::erase_if(params, is_of_device);
  }
  const auto replayed = definition->replay(inputs, params, destination.facts);
  if (const auto* refusal = std::get_if<std::string>(&replayed)) return *refusal;

  const auto& scope = std::get<templates::Scope>(replayed);
  const auto amend = [&](Source& source) {
    add_directories(earlier.provenance, compiler.settings, source);
    add_signature_and_hook(earlier, compiler.options(), source);
  };
  try {
    std::vector<PlannedKernel> kernels;
    const auto add = [&](const templates::Scope& call) {
      for (const templates::Scope& step : definition->steps(call))
        kernels.push_back(
            {compiler.request(*definition, step, destination.target, amend), name, step, true});
    };
    add(scope);
    // An entry keeps only the first dims that asked for it, so any of its winners may be in use.
    for (const templates::Template& tuned :
         compiler.tunings.variants(name, destination.target, destination.model)) {
      tuned.for_each_winner(scope, add);
    }
    return kernels;
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace

History read_history(const Plan::History& history, KernelCompiler& compiler, bool with_remote) {
  HistoryReader reader;
  if (history.store.empty()) {
    compiler.store.refresh();
    reader.add_all(compiler.store);
    try {
      if (with_remote && compiler.store.has_remote()) reader.add_remote(compiler.store);
    } catch (const StoreError& error) {
      if (reader.is_empty()) throw;
      compiler.log.warn(fmt::format("the remote tier's history is left out: {}", error.what()));
    }
    return std::move(reader.history);
  }
  check_is_store(history.store);
  // Only the first of a cache's locations is ever changed.
  const TempDirectory scratch;
  std::vector<std::string> warnings;
  cache::Cache store({.locations = {scratch.path(), history.store},
                      .temp_directory = scratch.path(),
                      .warn = [&](const std::string& text) { warnings.push_back(text); },
                      .keys = compiler.settings.keys});
  reader.add_all(store);
  if (reader.is_empty() && !warnings.empty()) throw StoreError(join(warnings, "; "));
  for (const std::string& warning : warnings) compiler.log.warn(warning);
  return std::move(reader.history);
}

std::string with_advice_on_history(std::string_view errors) {
  return fmt::format(
      "{}\nThis source comes from the history, and no longer compiles against today's headers. If "
      "its library was upgraded, run the new engine once under 'stoker exec' to get a new history. "
      "If the headers have only moved, name their directory with -I",
      trim(errors));
}

Answer ask_again(const compile::Request& earlier, const Destination& destination,
                 KernelCompiler& compiler) {
  return earlier.provenance.template_location.empty()
             ? ask_for_source(earlier, destination.target, compiler)
             : ask_for_template(earlier, destination, compiler);
}

}  // namespace stoker::core

#include "runtime/compile/stages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/text.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/compile/dumps.hpp"
#include "runtime/compile/headers/header_scan.hpp"
#include "runtime/compile/toolchain/post_hook.hpp"

namespace stoker::compile {
namespace {

constexpr std::size_t kLongestStoredLog = 32 << 10;

// The same code gives the same binary, whichever header has changed meanwhile.
Digest assembly_key(const Recipe& recipe, const CompilerIdentity& identity, const std::string& code,
                    const Settings& settings) {
  return KeyBuilder("assembly/1")
      .add("toolchain", identity.digest)
      .add("options", identity_key_of(recipe))
      .add("verbose", settings.ptxas_verbose ? "yes" : "no")
      .add("code", digest_of(code))
      .finish();
}

std::optional<Assembly> recall_assembly(const Digest& key, cache::Cache& store) {
  const std::string memo = store.recall(key).value_or("");
  action::FieldReader fields(memo);
  std::string digest;
  Assembly assembly;
  fields("binary", digest);
  fields("log", assembly.log);
  const auto blob = Digest::from_hex(digest);
  auto binary = blob ? store.read(*blob) : std::nullopt;
  if (!binary) return std::nullopt;
  assembly.binary = std::move(*binary);
  return assembly;
}

void remember_assembly(const Digest& key, const Assembly& assembly, cache::Cache& store) {
  action::FieldWriter fields;
  fields("binary", digest_of(assembly.binary).hex());
  fields("log", assembly.log);
  store.remember(key, fields.text());
}

Digest warm_key(const Recipe& recipe, const CompilerIdentity& identity) {
  return KeyBuilder("warm directory/1")
      .add("toolchain", identity.digest)
      .add("search", join(identity.probe.search_path, "\n"))
      .add("batch", batch_key_of(recipe))
      .add("name", recipe.name)
      .finish();
}

std::optional<std::vector<action::Stamp>> stamps_if_fresh(const HeaderList& headers,
                                                          const Recipe& recipe,
                                                          const CompilerIdentity& identity,
                                                          action::StampCache& stamps) {
  action::FileView view(stamps);
  HeaderCheck result = check(headers, SearchPath(recipe, &identity.probe, view), view);
  if (!result.differences.empty()) return std::nullopt;
  return std::move(result.stamps);
}

// A compiler's exit status is no proof. Returns the symbol to store.
std::string checked_symbol(const std::vector<KernelInfo>& kernels, const std::string& symbol) {
  if (kernels.empty()) {
    throw CompileError(
        "the source defines no kernel. A template needs an entry that instantiates it, such as "
        "name<float, 128>");
  }
  if (symbol.empty()) return kernels.size() == 1 ? kernels[0].symbol : "";
  if (std::ranges::find(kernels, symbol, &KernelInfo::symbol) == kernels.end()) {
    throw CompileError(fmt::format("the compiler's output lacks the kernel {}", symbol));
  }
  return symbol;
}

}  // namespace

Translated Stages::translate(const Recipe& recipe, std::span<const std::string> entries,
                             const std::shared_ptr<FreshnessChecker>& checker,
                             const ProcessEnv& env) {
  const CompilerIdentity& identity = checker->identity(recipe);
  const auto translate_in = [&](const std::shared_ptr<CompileDir::Directory>& directory) {
    CompileDir dir(env, recipe, directory);
    ++metrics_.batches;
    return identity.toolchain->translate(recipe, entries, identity.probe, dir);
  };
  const bool keeps_directory = identity.toolchain->precompiles_headers() && !entries[0].empty();
  const Digest key = warm_key(recipe, identity);

  if (auto warm = keeps_directory ? warm_directories_.take(key) : std::nullopt) {
    const auto look = [&] { return stamps_if_fresh(warm->headers, recipe, identity, stamps_); };
    if (const auto before = look()) {
      Translated result{checker, &identity, translate_in(warm->directory),
                        warm->headers.serialize()};
      if (look() == before) {
        warm_directories_.put(std::move(*warm));
        return result;
      }
    }
  }

  const auto directory = std::make_shared<CompileDir::Directory>(env.settings);
  HeaderScan scan(recipe, identity.probe, stamps_);
  Translation translation = translate_in(directory);
  HeaderScan::Result headers = scan.finish(translation);
  if (keeps_directory && headers.problem.empty())
    warm_directories_.put({key, directory, headers.list});
  return {checker, &identity, std::move(translation), headers.list.serialize(),
          std::move(headers.problem)};
}

Artifact Stages::finish(const Request& request, const Translated& batch,
                        const Translation::Part& part, const ProcessEnv& env) {
  const Recipe& recipe = request.recipe;
  const CompilerIdentity& identity = *batch.identity;
  std::optional<Digest> to_remember;
  std::optional<Assembly> assembly = Assembly{part.code};
  if (identity.toolchain->has_second_stage()) {
    const Digest key = assembly_key(recipe, identity, part.code, env.settings);
    assembly = recall_assembly(key, store_);
    if (!assembly) {
      const action::Span span(metrics_.trace, "assemble", request.name(),
                              &metrics_.compile_seconds);
      CompileDir dir(env, recipe);
      ++metrics_.assembled;
      assembly = identity.toolchain->assemble(recipe, part.code, identity.probe, dir);
      to_remember = key;
    }
  }

  const std::string binary =
      recipe.post_hook.empty() ? assembly->binary : run_post_hook(recipe, assembly->binary, env);
  Artifact artifact{
      .binary = binary,
      .symbol = checked_symbol(backend_for_(recipe.target).inspect(binary), part.symbol),
      .log = batch.translation.log.substr(0, kLongestStoredLog) + assembly->log,
      .was_compiled = true,
      .why_not_stored = batch.why_not_stored};
  if (const std::string program = identity.changed_program(); !program.empty()) {
    artifact.why_not_stored = fmt::format("{} changed during the compile", program);
  }
  if (artifact.why_not_stored.empty()) {
    const cache::Record record{
        .key = request.key,
        .toolchain = identity.digest,
        .headers = batch.headers,
        .binary = artifact.binary,
        .metadata = Details{request, identity.probe.version, identity.fingerprints, artifact.log,
                            identity.probe.versions}
                        .serialize(),
        .symbol = artifact.symbol,
        .name = request.name(),
        .target = recipe.target,
        .jit = request.provenance.jit};
    const action::Span span(metrics_.trace, "store", record.name);
    artifact.store_failed = !store_.put({&record, 1});
    if (artifact.store_failed) artifact.why_not_stored = "the store cannot be written";
    if (to_remember) remember_assembly(*to_remember, *assembly, store_);
  } else {
    log_.warn(fmt::format("{} is not stored: {}", request.name(), artifact.why_not_stored));
  }
  write_dump(request, part.code, artifact.binary, identity, env, log_);
  return artifact;
}

}  // namespace stoker::compile

#include "runtime/compile/toolchain/identity.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/compile/toolchain/places.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::compile {
namespace {

// What a script will start, and with which flags, can only be learnt by running it.
bool is_script(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 2> start{};
  return ::read(file.get(), start.data(), start.size()) == 2 && start == std::array{'#', '!'};
}

// The memo of a probe, the identity that it led to, and what its programs read.
template <typename Archive>
void transfer(Archive& fields, CompilerInfo& probe, std::string& digest, std::string& inputs) {
  fields("identity", digest);
  fields("inputs", inputs);
  fields("version", probe.version);
  fields("options", probe.options);
  fields("program", probe.programs);
  fields("search", probe.search_path);
  fields("root", probe.roots);
  fields("note", probe.notes);
  fields("answer", probe.versions);
}

CompilerIdentity fingerprint(const Toolchain& toolchain, CompilerInfo probe,
                             action::StampCache& stamps) {
  CompilerIdentity identity{.toolchain = &toolchain, .probe = std::move(probe)};
  KeyBuilder contents("toolchain/1");
  contents.add("version", identity.probe.version).add("options", identity.probe.options);
  for (const auto& [role, path] : identity.probe.programs) {
    const auto& stamp = identity.stamps.emplace_back(action::stamp_of(path));
    const auto digest = stamp && !stamp->is_directory ? stamps.digest(path, *stamp) : std::nullopt;
    identity.fingerprints.emplace_back(role, digest ? digest->hex() : "missing");
    contents.add(role, identity.fingerprints.back().second);
  }
  identity.digest = contents.finish();
  return identity;
}

}  // namespace

std::string CompilerIdentity::changed_program() const {
  for (std::size_t i = 0; i < stamps.size(); ++i) {
    if (action::stamp_of(probe.programs[i].second) != stamps[i]) return probe.programs[i].second;
  }
  return {};
}

Digest identity_key_of(const Recipe& recipe) {
  Recipe options;
  options.target = recipe.target;
  options.flags = recipe.flags;
  options.link_flags = recipe.link_flags;
  options.environment = recipe.environment;
  return key_of(options);
}

CompilerIdentity identify(const Toolchain& toolchain, const Recipe& recipe, const ProcessEnv& host,
                          cache::Cache& store, action::StampCache& stamps) {
  const std::vector<std::string> programs = toolchain.programs();
  KeyBuilder key("programs/1");
  for (const std::string& program : programs) key.add("program", program);
  stamps.load("");

  const Digest memo_key = key.add("stoker", version())
                              .add("options", identity_key_of(recipe))
                              .add("path", action::program_path(host.settings))
                              .add("libraries", host.settings.variable("LD_LIBRARY_PATH"))
                              .add("home", host.settings.variable("HOME"))
                              .finish();
  const action::Places places{.environment = environment_of(recipe, host.settings)};
  std::optional<CompilerIdentity> identity;
  if (const auto memo = store.recall(memo_key)) {
    action::FieldReader reader(*memo);
    CompilerInfo probe;
    std::string digest;
    std::string text;
    transfer(reader, probe, digest, text);
    const auto inputs = action::Inputs::parse(text);
    if (inputs && inputs->differences(places, stamps).empty())
      identity = fingerprint(toolchain, std::move(probe), stamps);
    if (identity && identity->digest.hex() != digest) identity.reset();
  }
  if (!identity) {
    CompileDir dir(host, recipe);
    identity = fingerprint(toolchain, toolchain.probe(recipe, dir), stamps);
    const action::Recording recording = dir.inputs(places, stamps);
    action::FieldWriter writer;
    std::string digest = identity->digest.hex();
    std::string inputs = recording.inputs.serialize();
    transfer(writer, identity->probe, digest, inputs);
    if (recording.problem.empty() && std::ranges::none_of(programs, is_script))
      store.remember(memo_key, writer.text());
  }

  stamps.save();
  return std::move(*identity);
}

}  // namespace stoker::compile

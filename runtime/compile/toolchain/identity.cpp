#include "runtime/compile/toolchain/identity.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::compile {
namespace {

// What a script will start, and with which flags, can only be learnt by running it.
bool is_script(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 2> start{};
  return ::read(file.get(), start.data(), start.size()) == 2 && start == std::array{'#', '!'};
}

// The memo of a probe, and the identity that it led to.
template <typename Archive>
void transfer(Archive& fields, Probe& probe, std::string& identity) {
  fields("identity", identity);
  fields("version", probe.version);
  fields("options", probe.options);
  fields("program", probe.programs);
  fields("search", probe.search_path);
  fields("implicit", probe.implicit_headers);
  fields("note", probe.notes);
  fields("answer", probe.versions);
}

Installation identify(const Toolchain& toolchain, Probe probe, StampCache& stamps) {
  Installation installation{.toolchain = &toolchain, .probe = std::move(probe)};
  cache::KeyBuilder identity("toolchain/1");
  identity.add("version", installation.probe.version).add("options", installation.probe.options);
  for (const auto& [role, path] : installation.probe.programs) {
    const auto& stamp = installation.stamps.emplace_back(stamp_of(path));
    const auto digest = stamp && !stamp->is_folder ? stamps.digest(path, *stamp) : std::nullopt;
    installation.fingerprints.emplace_back(role, digest ? digest->hex() : "missing");
    identity.add(role, installation.fingerprints.back().second);
  }
  installation.identity = identity.finish();
  return installation;
}

}  // namespace

std::string Installation::changed_program() const {
  for (std::size_t i = 0; i < stamps.size(); ++i) {
    if (stamp_of(probe.programs[i].second) != stamps[i]) return probe.programs[i].second;
  }
  return {};
}

cache::Digest installation_key_of(const Recipe& recipe) {
  Recipe options;
  options.target = recipe.target;
  options.flags = recipe.flags;
  options.link_flags = recipe.link_flags;
  options.environment = recipe.environment;
  return key_of(options);
}

Installation examine(const Toolchain& toolchain, const Recipe& recipe, const Workspace::Host& host,
                     cache::Cache& store, StampCache& stamps) {
  const std::vector<std::string> programs = toolchain.programs();
  cache::KeyBuilder key("programs/1");
  for (const std::string& program : programs) key.add("program", program);
  const cache::Digest stamp_group = key.finish();
  stamps.load(stamp_group);

  const cache::Digest memo_key = key.add("stoker", version())
                                     .add("options", installation_key_of(recipe))
                                     .add("path", program_path(host.settings))
                                     .finish();
  const bool may_remember = std::ranges::none_of(programs, is_script);
  std::optional<Installation> installation;
  if (const auto memo = may_remember ? store.recall(memo_key) : std::nullopt) {
    FieldReader reader(*memo);
    Probe probe;
    std::string identity;
    transfer(reader, probe, identity);
    installation = identify(toolchain, std::move(probe), stamps);
    if (installation->identity.hex() != identity) installation.reset();
  }
  if (!installation) {
    Workspace workspace(host, recipe);
    installation = identify(toolchain, toolchain.probe(recipe, workspace), stamps);
    FieldWriter writer;
    std::string identity = installation->identity.hex();
    transfer(writer, installation->probe, identity);
    if (may_remember) store.remember(memo_key, writer.text());
  }

  std::vector<Stamp> seen;
  for (const auto& stamp : installation->stamps) seen.push_back(stamp.value_or(Stamp()));
  stamps.save(stamp_group, seen);
  return std::move(*installation);
}

}  // namespace stoker::compile

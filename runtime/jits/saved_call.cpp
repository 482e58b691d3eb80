#include "runtime/jits/saved_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/backends/cuda/toolkit.hpp"

namespace stoker::jits {
namespace {

// An include directory from which a compile reads more than this is taken for a library.
constexpr std::uint64_t kMostGeneratedBytes = 64 << 10;

void transfer_call(auto& fields, auto& call) {
  fields("compiler", call.compiler);
  fields("version", call.version);
  fields("word", call.pattern);
  fields("directory", call.directory);
  fields("private-directories", call.private_directories);
  fields("source", call.source);
  fields("variable", call.variables);
  fields("root", call.roots);
  fields("toolkit-root", call.toolkit_roots);
  fields("file", call.files);
}

std::string normal_path(const fs::path& path) { return absolute_path(path.lexically_normal()); }

bool lies_in(const std::string& path, const std::string& directory) {
  return !directory.empty() && (path + "/").starts_with((fs::path(directory) / "").native());
}

bool is_installed(std::string_view path) {
  return contains(path, "-packages/") || path.starts_with("/usr/include/") ||
         path.starts_with("/usr/lib/");
}

bool is_present(const fs::path& path) { return action::stamp_of(path).has_value(); }

// Where a saved call's directories are today.
class Restorer {
 public:
  Restorer(const SavedCall& saved, const fs::path& mirror, const Settings& settings)
      : saved_(saved), mirror_(mirror), settings_(settings) {
    const auto copy = std::ranges::find(saved.files, saved.source, &TextValues::value_type::first);
    // A JIT may have written another source under the same name since.
    source_is_in_place_ = copy == saved.files.end() ||
                          (is_present(saved.source) && read_file(saved.source) == copy->second);
  }

  std::string directory() const {
    return source_is_in_place_ && is_present(saved_.directory) ? saved_.directory
                                                               : copy_of(saved_.directory);
  }

  std::string place_of(const std::string& spelt, const std::string& sample) const {
    const std::string path = normal_path(fs::path(saved_.directory) / spelt);
    if (fs::path(saved_.source).parent_path() == path && (!source_is_in_place_ || is_present(path)))
      return source_is_in_place_ ? path : copy_of(path);
    // An upgrade may have left the old headers in place.
    for (const fs::path& moved : settings_.include_path) {
      if (!sample.empty() && is_present(moved / sample)) return moved;
    }
    if (std::ranges::count(saved_.toolkit_roots, spelt) > 0 && !is_present(path)) {
      for (const fs::path& toolkit : backends::cuda::toolkit_roots(settings_)) {
        const fs::path headers = toolkit / (path.ends_with("/cccl") ? "include/cccl" : "include");
        if (is_present(headers)) return headers;
      }
    }
    const bool is_gone = !is_present(path) || (!sample.empty() && !is_present(path + "/" + sample));
    const bool is_stale = !source_is_in_place_ && is_private(path, saved_.private_directories);
    return is_gone || is_stale ? copy_of(path) : path;
  }

  // A history's paths come from elsewhere, and must not climb out of the mirror.
  std::string copy_of(const std::string& path) const {
    return absolute_path(mirror_ / (fs::path("/") / path).lexically_normal().relative_path());
  }

 private:
  const SavedCall& saved_;
  const fs::path mirror_;
  const Settings& settings_;
  bool source_is_in_place_ = false;
};

}  // namespace

std::string SavedCall::serialize() const {
  action::FieldWriter fields;
  transfer_call(fields, *this);
  return fields.text();
}

SavedCall SavedCall::parse(std::string_view text) {
  action::FieldReader fields(text);
  SavedCall call;
  transfer_call(fields, call);
  return call;
}

SavedCall save_call(const CompileCommand& command, const Words& files) {
  SavedCall saved{.compiler = command.compiler,
                  .pattern = command.pattern,
                  .directory = command.directory,
                  .source = normal_path(command.directory / command.source)};
  for (const auto& [name, value] : command.environment) {
    if (name == kPrivateDirectoryVariable) saved.private_directories = value;
    if (std::ranges::count(CompileCommand::keyed_variables(), name) > 0)
      saved.variables.emplace_back(name, value);
  }

  // Each file belongs to the deepest root that holds it.
  Words directories;
  for (const action::Root& root : command.roots)
    directories.push_back(normal_path(command.directory / root.path));
  std::vector<std::set<std::string>> contents(directories.size());
  for (const std::string& given : files) {
    const std::string file = normal_path(given);
    const auto depth = [&](const std::string& root) {
      return lies_in(file, root) ? root.size() : 0;
    };
    const auto deepest = std::ranges::max_element(directories, {}, depth);
    if (depth(*deepest) > 0 && is_present(file))
      contents[deepest - directories.begin()].insert(file);
  }

  for (std::size_t i = 0; i < directories.size(); ++i) {
    const action::Root& root = command.roots[i];
    const std::set<std::string>& own = contents[i];
    const fs::path sample = own.empty() ? "" : *own.begin();
    saved.roots.emplace_back(root.path, sample.lexically_relative(directories[i]));
    if (root.kind == action::Root::Kind::toolkit) {
      saved.toolkit_roots.push_back(root.path);
      continue;
    }
    std::uint64_t bytes = 0;
    for (const std::string& file : own)
      bytes += action::stamp_of(file).value_or(action::Stamp()).size;
    if (!root.is_private && !own.contains(saved.source) && bytes > kMostGeneratedBytes) continue;
    for (const std::string& file : own) {
      if (!is_installed(file)) saved.files.emplace_back(file, read_file(file));
    }
  }
  return saved;
}

RestoredCall restore_call(const SavedCall& saved, const fs::path& scratch,
                          const Settings& settings) {
  const fs::path mirror = scratch / "files";
  const Restorer restorer(saved, mirror, settings);
  Invocation call{.compiler = saved.compiler, .directory = restorer.directory()};
  if (lies_in(call.directory, mirror)) fs::create_directories(call.directory);
  for (const auto& [path, text] : saved.files) write_file(restorer.copy_of(path), text);

  KeyBuilder identity("restored call/1");
  SavedCall updated = saved;
  Words roots;
  for (const auto& [spelt, sample] : saved.roots) {
    const bool is_working = roots.size() + 1 == saved.roots.size();
    const std::string place =
        is_working ? call.directory.string() : restorer.place_of(spelt, sample);
    // __FILE__ keeps a path as the command spells it.
    roots.push_back(normal_path(call.directory / spelt) == place ? spelt : place);
    if (!lies_in(place, mirror)) {
      identity.add("in place", place);
      if (!is_private(spelt, saved.private_directories))
        updated.roots[roots.size() - 1].first = roots.back();
      continue;
    }
    for (const auto& [path, text] : saved.files) {
      if (lies_in(restorer.copy_of(path), place)) identity.add("copy", text);
    }
  }
  call.arguments = CompileCommand::fill(saved.pattern, roots, scratch);

  for (const auto& [name, value] : settings.environment) {
    if (!may_hold_secret(name) && std::ranges::count(CompileCommand::keyed_variables(), name) == 0)
      call.environment.emplace(name, value);
  }
  call.environment.insert(saved.variables.begin(), saved.variables.end());
  std::string& private_directories = call.environment[kPrivateDirectoryVariable];
  private_directories = saved.private_directories;
  for (const std::string_view directory : split(saved.private_directories, ':')) {
    if (!directory.empty()) private_directories += ":" + restorer.copy_of(std::string(directory));
  }
  fs::path program;
  try {
    program = find_real_compiler(saved.compiler, settings);
    call.environment[action::kCalledVariable] = action::called_with(program, settings);
  } catch (const action::NoToolchain&) {  // NOLINT(bugprone-empty-catch): the store may have it.
  }

  try {
    RestoredCall restored{CompileCommand(call, program)};
    restored.command.redirect(scratch, mirror);
    restored.command.replayed = updated.serialize();
    restored.identity = identity.add("key", restored.command.key).finish();
    return restored;
  } catch (const PassOn& error) {
    throw InputError(
        fmt::format("{} cannot be compiled here: {}. If its package has moved, name "
                    "the new directory with -I",
                    saved.source, error.what()));
  }
}

}  // namespace stoker::jits

// record(): sorts what was observed into inputs and the rest, and gives each input its place.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/embedded.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/action/facts.hpp"
#include "runtime/action/inputs.hpp"
#include "runtime/action/overlay_name.hpp"
#include "runtime/action/preload/event.hpp"
#include "runtime/action/script_variables.hpp"

namespace stoker::action {
namespace {

using Access = Observation::Access;
using GroupKind = Inputs::Group::Kind;
using State = Inputs::Fact::State;

// `path` relative to `root`, if it is at or below it.
std::optional<std::string_view> name_below(std::string_view root, std::string_view path) {
  if (root.empty() || !path.starts_with(root)) return std::nullopt;
  path.remove_prefix(root.size());
  if (path.empty() || root == "/") return path;
  return path[0] == '/' ? std::optional(path.substr(1)) : std::nullopt;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
std::string_view parent_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

// What differs between machines that compile alike, and decides nothing about the code: the
// kernel's files, the language of messages, the shell that joins a compiler's steps, and the C and
// C++ runtimes and compressors that its programs are linked with.
bool is_incidental(const std::string& path, const Access& access) {
  if (starts_with_any(path, {"/proc/", "/sys/", "/usr/share/locale", "/usr/lib/locale",
                             "/etc/localtime", "/usr/share/zoneinfo", "/etc/ld.so."}) ||
      (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) ||
      contains(path, "/__pycache__") || contains(path, "/gconv/") || contains(path, "/terminfo")) {
    return true;
  }
  const std::string_view name = file_name(path);
  const bool is_system_program = parent_of(path) == "/bin" || parent_of(path) == "/usr/bin";
  return (is_system_program && (name == "sh" || name == "dash" || name == "bash")) ||
         (access.ran && !access.opened &&
          starts_with_any(name, {"ld-linux", "libc.so", "libm.so", "libdl.so", "librt.so",
                                 "libpthread.so", "libutil.so", "libgcc_s.so", "libstdc++.so",
                                 "libz.so", "libzstd.so", "liblzma.so", "libtinfo.so"}));
}

// The directives of a source that hold an absolute path.
std::string lines_with_full_paths(std::string_view source) {
  std::string lines;
  for (const std::string_view opening : {"\"/", "</"}) {
    for (std::size_t at = 0; (at = source.find(opening, at)) != std::string_view::npos;) {
      const std::size_t start = source.rfind('\n', at) + 1;
      at = source.find('\n', at);
      const std::string_view line = trim(source.substr(start, at - start));
      if (line.starts_with('#') && (contains(line, "include") || contains(line, "define")))
        lines.append(line).append("\n");
    }
  }
  return lines;
}

class Recorder {
 public:
  Recorder(const Observation& seen, const Places& places, StampCache& stamps,
           const std::vector<std::string>& ignored, std::string_view fixed_text)
      : seen_(seen),
        places_(places),
        view_(stamps),
        path_(program_directories(places)),
        variables_(seen.variables) {
    for (const std::string_view line : split(fixed_text, '\n')) {
      if (contains(line, "/") && !trim(line).starts_with("//")) full_names_.append(line) += '\n';
    }
    for (const auto& directory : searched_directories(places, view_))
      add_root(GroupKind::include, {directory.kind}, directory.path);
    for (const auto& [label, path] : places.named) add_root(GroupKind::named, label, path);
    for (const auto& [label, path] : places.toolchain) add_root(GroupKind::toolchain, label, path);
    for (const GroupKind kind : {GroupKind::working, GroupKind::absolute, GroupKind::system,
                                 GroupKind::program, GroupKind::variable, GroupKind::once}) {
      roots_.push_back({kind});
    }
    for (const std::string& path : ignored) {
      for (std::string& spelling : spellings_of(path)) ignored_.push_back(std::move(spelling));
    }
    for (const auto& directory : places.includes) given_.insert(absolute_path(directory.path));
  }

  Recording run() && {
    if (!seen_.gap.empty()) return {.problem = seen_.gap};
    std::vector<const Observed*> inputs;
    const std::string overlay = fmt::format("/{}/", kOverlayDirectory);
    for (const Observed& item : seen_.files) {
      const std::size_t at = item.first.find(overlay);
      const std::string path =
          item.first.substr(at == std::string::npos ? 0 : at + overlay.size() - 1);
      if (!is_input(path, item.second)) continue;
      if (at != std::string::npos)
        return {.problem =
                    fmt::format("the virtual GPU has set {} aside, as it is not --writable", path)};
      inputs.push_back(&item);
    }
    for (const Observed* item : inputs) {
      if (!item->second.stamp && is_on_path(item->first)) sought_.emplace(file_name(item->first));
    }
    find_files_named_in_full(inputs);
    for (const Observed* item : inputs) add(item->first, item->second);
    add_headers_included_once(inputs);
    for (const std::string& name : variables_) {
      if (!is_incidental_variable(name))
        root_of(GroupKind::variable).facts[name] = variable_fact(name, places_);
    }

    Recording result{.problem = problem_};
    for (Root& root : roots_) {
      if (root.spellings.empty() && root.facts.empty()) continue;
      Inputs::Group& group =
          result.inputs.groups.emplace_back(Inputs::Group{root.kind, root.label});
      for (auto& [name, fact] : root.facts) {
        if (contains(name, "\n")) result.problem = "an input has a line break in its name";
        fact.name = name;
        group.facts.push_back(fact);
      }
    }
    // This gives the names a text of their own.
    result.inputs = Inputs::parse(result.inputs.serialize()).value_or(Inputs());
    return result;
  }

 private:
  using Observed = std::pair<const std::string, Access>;

  struct Root {
    GroupKind kind;
    std::string label;
    std::vector<std::string> spellings;
    std::map<std::string, Inputs::Fact> facts;
  };

  // Compilers resolve links in some paths and not in others.
  static std::vector<std::string> spellings_of(const std::string& path) {
    std::error_code error;
    const std::string given = absolute_path(path);
    const std::string real = fs::canonical(path, error);
    return error || real == given ? std::vector{given} : std::vector{given, real};
  }

  void add_root(GroupKind kind, const std::string& label, const std::string& path) {
    roots_.push_back({kind, label, spellings_of(path)});
  }

  Root& root_of(GroupKind kind) { return *std::ranges::find(roots_, kind, &Root::kind); }

  static std::optional<std::string_view> name_in(const Root& root, std::string_view path) {
    for (const std::string& spelling : root.spellings) {
      if (const auto name = name_below(spelling, path)) return name;
    }
    return std::nullopt;
  }

  bool is_on_path(std::string_view path) const {
    return std::ranges::count(path_, parent_of(path)) != 0;
  }

  bool is_below_users(std::string_view path) const {
    return std::ranges::any_of(roots_, [&](const Root& root) {
      return root.kind != GroupKind::toolchain && name_in(root, path);
    });
  }

  bool is_input(const std::string& path, const Access& access) {
    if (is_incidental(path, access) || given_.contains(path) || is_preloaded(path)) return false;
    for (const std::string& directory : ignored_) {
      // A path that climbs out of a scratch directory is as good as any other.
      if (name_below(directory, path) &&
          name_below(directory, fs::path(path).lexically_normal().native()))
        return false;
    }
    if (access.written) {
      // The command's own files are not inputs, but it may also edit a header that it reads.
      return access.opened && access.by_compiler && is_below_users(path) &&
             (!access.written_first || view_.stamp(path) != nullptr);
    }
    if (!access.stamp || !access.stamp->is_directory) return true;
    // Of a directory that was searched or worked in, the files in it say all that matters.
    if (access.listings > 0) return holds_python_script(path) || !was_written_in(path);
    const auto next = seen_.files.lower_bound(path == "/" ? "/." : path + "/");
    const bool has_contents = next != seen_.files.end() && name_below(path, next->first);
    return !has_contents && access.by_shell && !name_below(path, places_.working_directory) &&
           !is_value_of_a_variable(path);
  }

  // Such a library was meant for the program that asked for the compile, as an allocator is.
  bool is_preloaded(const std::string& path) const {
    const auto list = places_.environment.find("LD_PRELOAD");
    return list != places_.environment.end() && contains(path, ".so") &&
           contains(list->second, file_name(path));
  }

  bool was_written_in(const std::string& directory) const {
    for (auto item = seen_.files.lower_bound(directory + "/");
         item != seen_.files.end() && name_below(directory, item->first); ++item) {
      if (item->second.written && parent_of(item->first) == directory &&
          !is_incidental(item->first, item->second))
        return true;
    }
    return false;
  }

  // A shell checks that PWD and OLDPWD are directories.
  bool is_value_of_a_variable(const std::string& path) const {
    return std::ranges::any_of(places_.environment, [&](const auto& variable) {
      return variable.second == path && is_incidental_variable(variable.first);
    });
  }

  // Such a file does not move with an include directory that it happens to be in, and neither does
  // what it includes from beside itself. It is the user's own, wherever it is.
  void find_files_named_in_full(const std::vector<const Observed*>& inputs) {
    std::set<const Observed*> scanned;
    for (bool grew = true; std::exchange(grew, false);) {
      for (const Observed* item : inputs) {
        const auto& [path, access] = *item;
        if (!access.by_compiler || !access.opened || access.ran) continue;
        if (contains(full_names_, path) && fixed_.emplace(parent_of(path)).second) grew = true;
        const bool is_users = is_fixed(path) || is_below_users(path) || !access.relative.empty();
        if (!is_users || !access.stamp || !scanned.insert(item).second) continue;
        const std::string lines = lines_with_full_paths(view_.read(path).value_or(""));
        full_names_ += lines;
        grew = grew || !lines.empty();
      }
    }
  }

  bool is_fixed(std::string_view path) const {
    return std::ranges::any_of(fixed_, [&](const std::string& directory) {
      return name_below(directory, path).has_value();
    });
  }

  // Python's importer asks about a script's directory and then lists it, once.
  bool holds_python_script(const std::string& directory) const {
    return std::ranges::any_of(seen_.commands, [&](const std::vector<std::string>& command) {
      return contains(file_name(command[0]), "python") &&
             std::ranges::any_of(command, [&](const std::string& word) {
               return has_directory({std::string(parent_of(word))}, directory);
             });
    });
  }

  // The file as it is now, which must be as the command found it.
  Inputs::Fact steady_fact(const std::string& path, const Access& access) {
    const bool is_import = access.listings == 1 && access.asked_first && holds_python_script(path);
    const Inputs::Fact fact = fact_at(path,
                                      is_import             ? State::modules
                                      : access.listings > 0 ? State::listing
                                                            : State::file,
                                      view_);
    if (path.starts_with(kEmbeddedRoot)) return fact;
    const std::optional<Stamp> now = stamp_of(path);  // After it was hashed.
    const bool is_file = access.stamp && !access.stamp->is_directory;
    bool is_same = now.has_value() == access.stamp.has_value();
    if (is_file || (access.listings > 0 && !is_import))
      is_same = !access.unsteady && now == access.stamp;
    if (is_same && access.sample) {
      const std::string content = view_.read(path).value_or("");
      is_same = access.sample ==
                preload::extend_sample(preload::kEmptySample, content.data(), content.size());
    }
    if (!is_same && problem_.empty()) problem_ = fmt::format("{} changed during the compile", path);
    return fact;
  }

  // Whether the path is a step of a search along PATH, which is then recorded.
  bool add_search_along_path(const std::string& path, const Access& access) {
    const std::string name(file_name(path));
    const bool is_first = !path_.empty() && parent_of(path) == path_.front() && access.ran;
    if (!is_on_path(path) || !(sought_.contains(name) || is_first)) return false;
    const auto position = [&](std::string_view file) {
      return std::ranges::find(path_, parent_of(file));
    };
    const auto matches = programs_named(name, places_, view_);
    for (std::size_t i = 0; i <= matches.size(); ++i) {
      const bool exists = i < matches.size();
      root_of(GroupKind::program).facts[i == 0 ? name : fmt::format("{}/{}", name, i)] =
          exists ? fact_at(matches[i], State::file, view_) : Inputs::Fact();
      if (exists && (position(matches[i]) >= position(path) ||
                     (access.stamp && *view_.stamp(matches[i]) == *access.stamp)))
        break;
    }
    return true;
  }

  void add(const std::string& path, const Access& access) {
    const Inputs::Fact fact = steady_fact(path, access);
    if (fact.state == State::file && access.by_shell && access.opened) {
      // Python's own modules name many variables, and read few of them.
      const std::string content = view_.read(path).value_or("");
      const bool is_library = path.ends_with(".py") && !is_below_users(path);
      if (content.starts_with("#!") || (!is_library && content.find('\0') == std::string::npos))
        add_variables_of(content, variables_);
    }

    // The toolchain's directories may lie within the user's, or the user's within them.
    Root* tools = nullptr;
    std::string_view tools_name = path;
    for (Root& root : roots_) {
      const auto name = root.kind == GroupKind::toolchain ? name_in(root, path) : std::nullopt;
      if (!name || name->size() >= tools_name.size()) continue;
      tools = &root;
      tools_name = *name;
    }
    const bool is_tools_program =
        tools != nullptr && access.stamp && !sought_.contains(file_name(path));
    const bool is_header = access.by_compiler && !access.ran;
    const bool is_search = !is_tools_program && add_search_along_path(path, access);
    if (is_search && tools == nullptr && !(access.opened && is_header)) return;

    // A path below several of the user's directories may have been reached from any of them.
    bool is_placed = false;
    for (Root& root : roots_) {
      const bool applies =
          root.kind == GroupKind::named || (root.kind == GroupKind::include && is_header);
      const auto name = applies ? name_in(root, path) : std::nullopt;
      if (!name || name->size() > tools_name.size()) continue;
      root.facts[std::string(*name)] = fact;
      is_placed = true;
    }
    if (!access.relative.empty() && !places_.working_directory.empty()) {
      root_of(GroupKind::working).facts[access.relative] = fact;
      is_placed = true;
    }
    if (is_header && is_fixed(path) && (tools == nullptr || contains(full_names_, path))) {
      root_of(GroupKind::absolute).facts[path] = fact;
    } else if (!is_placed) {
      (tools != nullptr ? *tools : root_of(GroupKind::system)).facts[std::string(tools_name)] =
          fact;
    }
  }

  void add_headers_included_once(const std::vector<const Observed*>& inputs) {
    std::map<Digest, std::vector<std::string>> alike;
    for (const Observed* item : inputs) {
      if (!item->second.by_compiler || !item->second.opened) continue;
      if (const auto content = view_.digest(item->first)) alike[*content].push_back(item->first);
    }
    for (const auto& [content, paths] : alike) {
      if (paths.size() < 2 ||
          !std::ranges::all_of(paths, [&](const auto& path) { return is_below_users(path); }) ||
          !contains(view_.read(paths[0]).value_or(""), "pragma once"))
        continue;
      std::set<Stamp::Identity> files;
      for (const std::string& path : paths) files.insert(view_.stamp(path)->identity());
      root_of(GroupKind::once).facts[content.hex()] = count_fact(files.size());
    }
  }

  const Observation& seen_;
  const Places& places_;
  FileView view_;
  const std::vector<std::string> path_;
  std::string full_names_;
  std::set<std::string> variables_;
  std::vector<Root> roots_;
  std::vector<std::string> ignored_;
  std::set<std::string> given_;                // The include directories, which may come and go.
  std::set<std::string, std::less<>> sought_;  // Programs that a directory of PATH lacked.
  std::set<std::string> fixed_;                // The directories of files that are named in full.
  std::string problem_;
};

}  // namespace

Recording record(const Observation& seen, const Places& places, StampCache& stamps,
                 const std::vector<std::string>& ignored, std::string_view fixed_text) {
  load_stamps(places, stamps);
  Recording result = Recorder(seen, places, stamps, ignored, fixed_text).run();
  stamps.save();
  return result;
}

}  // namespace stoker::action

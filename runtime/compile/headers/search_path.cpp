#include "runtime/compile/headers/search_path.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"

namespace stoker::compile {
namespace {

bool is_file(const std::string& path, FileView& view) {
  const Stamp* stamp = view.stamp(path);
  return stamp != nullptr && !stamp->is_folder;
}

// Most folders lack a name's first step, and that answer serves many names.
bool holds(const std::string& folder, const std::string& name, FileView& view) {
  const std::size_t slash = name.find('/');
  if (slash != std::string::npos && view.stamp(folder + "/" + name.substr(0, slash)) == nullptr)
    return false;
  return is_file(folder + "/" + name, view);
}

bool same_identity(const std::string& a, const std::string& b, FileView& view) {
  if (a == b) return true;
  const Stamp* first = view.stamp(a);
  const Stamp* second = view.stamp(b);
  return first != nullptr && second != nullptr && first->identity() == second->identity();
}

}  // namespace

SearchPath::SearchPath(const Recipe& recipe, const Probe* probe, FileView& view)
    : has_toolchain_(probe != nullptr) {
  const std::vector<std::string> alone = {Probe::kIncludeDirs, Probe::kSystemIncludeDirs};
  const std::vector<std::string>& layout = probe != nullptr ? probe->search_path : alone;

  // The preprocessor drops a folder that is listed twice, and keeps a system folder in its own
  // place.
  const auto add = [&](const std::vector<std::string>& paths,
                       const std::vector<std::string>& stronger) {
    for (const std::string& path : paths) {
      const auto is_same = [&](const std::string& other) {
        return same_identity(path, other, view);
      };
      if (std::ranges::none_of(layout, is_same) && std::ranges::none_of(stronger, is_same) &&
          std::ranges::none_of(folders_, is_same, &Folder::path)) {
        folders_.push_back({path, false});
      }
    }
  };
  for (const std::string& item : layout) {
    if (item == Probe::kIncludeDirs) {
      add(recipe.include_dirs, recipe.system_include_dirs);
    } else if (item == Probe::kSystemIncludeDirs) {
      add(recipe.system_include_dirs, {});
    } else {
      folders_.push_back({item, true});
    }
  }
}

std::optional<Located> SearchPath::find(Search search, const std::string& name,
                                        const Located* includer, FileView& view) const {
  if (name.starts_with('/'))
    return is_file(name, view) ? std::optional(Located{name}) : std::nullopt;
  if (search == Search::quoted && includer != nullptr) {
    const std::string beside = includer->folder();
    if (holds(beside, name, view)) return Located{beside + "/" + name, 0, includer->in_toolchain};
  }
  const std::size_t first =
      search == Search::next && includer != nullptr ? includer->next_folder : 0;
  for (std::size_t i = first; i < folders_.size(); ++i) {
    const Folder& folder = folders_[i];
    if (holds(folder.path, name, view))
      return Located{folder.path + "/" + name, i + 1, folder.in_toolchain};
  }
  return std::nullopt;
}

std::optional<cache::Digest> SearchPath::names_digest() const {
  constexpr std::size_t kMostFiles = 100'000;
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  std::set<std::string> names;
  std::size_t visited = 0;
  for (const Folder& folder : folders_) {
    if (folder.in_toolchain) continue;
    std::error_code error;
    for (fs::recursive_directory_iterator item(folder.path, kOptions, error), end;
         !error && item != end; item.increment(error)) {
      if (++visited > kMostFiles) return std::nullopt;
      const std::string name = item->path().native().substr(folder.path.size());
      if (has_header_extension(name)) names.insert(name);
    }
  }
  cache::KeyBuilder key("header names/1");
  for (const std::string& name : names) key.add("name", name);
  return key.finish();
}

bool same_header(const Located& a, const Located& b, FileView& view) {
  return a.path == b.path ||
         (same_identity(a.path, b.path, view) && same_identity(a.folder(), b.folder(), view));
}

}  // namespace stoker::compile

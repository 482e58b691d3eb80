#include "runtime/compile/headers/search_path.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"

namespace stoker::compile {
namespace {

bool is_file(const std::string& path, action::FileView& view) {
  const action::Stamp* stamp = view.stamp(path);
  return stamp != nullptr && !stamp->is_directory;
}

// Most directories lack a name's first step, and that answer serves many names.
bool holds(const std::string& directory, const std::string& name, action::FileView& view) {
  const std::size_t slash = name.find('/');
  if (slash != std::string::npos && view.stamp(directory + "/" + name.substr(0, slash)) == nullptr)
    return false;
  return is_file(directory + "/" + name, view);
}

bool same_identity(const std::string& a, const std::string& b, action::FileView& view) {
  if (a == b) return true;
  const action::Stamp* first = view.stamp(a);
  const action::Stamp* second = view.stamp(b);
  return first != nullptr && second != nullptr && first->identity() == second->identity();
}

}  // namespace

SearchPath::SearchPath(const Recipe& recipe, const CompilerInfo* probe, action::FileView& view)
    : has_toolchain_(probe != nullptr) {
  const std::vector<std::string> alone = {CompilerInfo::kIncludeDirs,
                                          CompilerInfo::kSystemIncludeDirs};
  const std::vector<std::string>& layout = probe != nullptr ? probe->search_path : alone;

  // The preprocessor drops a directory that is listed twice, and keeps a system directory in its
  // own place.
  const auto add = [&](const std::vector<std::string>& paths,
                       const std::vector<std::string>& stronger) {
    for (const std::string& path : paths) {
      const auto is_same = [&](const std::string& other) {
        return same_identity(path, other, view);
      };
      if (std::ranges::none_of(layout, is_same) && std::ranges::none_of(stronger, is_same) &&
          std::ranges::none_of(directories_, is_same, &Directory::path)) {
        directories_.push_back({path, false});
      }
    }
  };
  for (const std::string& item : layout) {
    if (item == CompilerInfo::kIncludeDirs) {
      add(recipe.include_dirs, recipe.system_include_dirs);
    } else if (item == CompilerInfo::kSystemIncludeDirs) {
      add(recipe.system_include_dirs, {});
    } else {
      directories_.push_back({item, true});
    }
  }
}

std::optional<Located> SearchPath::find(Search search, const std::string& name,
                                        const Located* includer, action::FileView& view) const {
  if (name.starts_with('/'))
    return is_file(name, view) ? std::optional(Located{name}) : std::nullopt;
  if (search == Search::quoted && includer != nullptr) {
    const std::string beside = includer->directory();
    if (holds(beside, name, view)) return Located{beside + "/" + name, 0, includer->in_toolchain};
  }
  const std::size_t first =
      search == Search::next && includer != nullptr ? includer->next_directory : 0;
  for (std::size_t i = first; i < directories_.size(); ++i) {
    const Directory& directory = directories_[i];
    if (holds(directory.path, name, view))
      return Located{directory.path + "/" + name, i + 1, directory.in_toolchain};
  }
  return std::nullopt;
}

std::optional<Digest> SearchPath::names_digest() const {
  constexpr std::size_t kMostFiles = 100'000;
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  std::set<std::string> names;
  std::size_t visited = 0;
  for (const Directory& directory : directories_) {
    if (directory.in_toolchain) continue;
    std::error_code error;
    for (fs::recursive_directory_iterator item(directory.path, kOptions, error), end;
         !error && item != end; item.increment(error)) {
      if (++visited > kMostFiles) return std::nullopt;
      const std::string name = item->path().native().substr(directory.path.size());
      if (has_header_extension(name)) names.insert(name);
    }
  }
  KeyBuilder key("header names/1");
  for (const std::string& name : names) key.add("name", name);
  return key.finish();
}

bool same_header(const Located& a, const Located& b, action::FileView& view) {
  return a.path == b.path ||
         (same_identity(a.path, b.path, view) && same_identity(a.directory(), b.directory(), view));
}

}  // namespace stoker::compile

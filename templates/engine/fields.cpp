#include "templates/engine/fields.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "templates/engine/folder.hpp"
#include "templates/engine/limits.hpp"

namespace stoker::templates {
namespace {

std::vector<std::string> neighbours_of(const fs::path& file) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(file.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path() != file) names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace

SourceFile read_source_file(const Json& source, const fs::path& folder) {
  const fs::path path = resolve(folder, source.string());
  try {
    return {path, read_template_file(path, limits::kSourceBytes)};
  } catch (const InputError& error) {
    if (is_file(path)) source.fail(error.what());
    source.fail(error.what() + did_you_mean(path.filename().native(), neighbours_of(path)));
  }
}

std::vector<const Json*> defines_of(const Json& object) {
  auto defines = object.members_of("defines");
  for (const Json* define : defines) {
    if (!is_identifier(define->key())) {
      define->fail(fmt::format("'{}' is not a macro's name", define->key()));
    }
  }
  return defines;
}

void add_include_dirs(const Json& object, const fs::path& folder,
                      std::vector<std::string>& include_dirs) {
  for (const Json* item : object.items_of("include_dirs")) {
    std::string path = resolve(folder, item->string());
    if (std::ranges::count(include_dirs, path) == 0) include_dirs.push_back(std::move(path));
  }
}

}  // namespace stoker::templates

#include "templates/manifest/fields.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::templates {
namespace {

// A file without "format" is of format 1, now and in every later release.
constexpr std::int64_t kFormat = 1;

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

void check_format(const Json& object) {
  const Json* given = object.find("format");
  if (given == nullptr) return;
  const std::int64_t format = given->integer();
  if (format < 1) given->fail(fmt::format("expected {}, found {}", kFormat, format));
  if (format > kFormat) {
    given->fail(fmt::format(
        "the file is in format {}, and this Stoker reads only format {}; upgrade Stoker", format,
        kFormat));
  }
}

Expression read_expression(const Json& json, Vocabulary& vocabulary, Type type) {
  // A program that writes JSON may spell a size as 128.0.
  const auto whole = type == Type::integer && json.kind() == Json::Kind::number
                         ? read_integer(json.text())
                         : std::nullopt;
  return whole ? Expression::constant(type, *whole, std::to_string(*whole), json.place())
               : Expression::parse(json.text(), json.place(), vocabulary, type);
}

bool looks_like_code(std::string_view source) {
  return source.find_first_of("\n;{") != std::string_view::npos || trim(source).starts_with('#');
}

SourceFile read_source_file(const Json& source, const fs::path& directory) {
  const fs::path path = resolve(directory, source.string());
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

void add_include_dirs(const Json& object, const fs::path& directory,
                      std::vector<std::string>& include_dirs) {
  for (const Json* item : object.items_of("include_dirs"))
    include_dirs.push_back(resolve(directory, item->string()));
  remove_repeats(include_dirs);
}

}  // namespace stoker::templates

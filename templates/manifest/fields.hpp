#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"
#include "templates/expression/expression.hpp"

// The fields that templates and plans have in several places. Paths are relative to `directory`.
// Each call throws InputError.

namespace stoker::templates {

// An object whose keys replace those of another, as a step's replace its section's.
struct Overlay {
  const Json& own;
  const Json* base = nullptr;

  // The object to read `key` from.
  const Json& holder(std::string_view key) const {
    return base != nullptr && !own.find(key) && base->find(key) ? *base : own;
  }
  const Json* find(std::string_view key) const { return holder(key).find(key); }
  const Json& at(std::string_view key) const { return holder(key).at(key); }
  std::vector<const Json*> items_of(std::string_view key) const {
    return holder(key).items_of(key);
  }
};

// Refuses a template or plan of a later format. Call it first: such a file has unknown keys too.
void check_format(const Json& object);

Expression read_expression(const Json& json, Vocabulary& vocabulary, Type type);

// Whether a plan's "source" is taken for the code itself, unless a file has that name.
bool looks_like_code(std::string_view source);

struct SourceFile {
  std::filesystem::path path;
  std::string text;
};

SourceFile read_source_file(const Json& source, const std::filesystem::path& directory);
// The members of "defines", whose keys are checked to be macro names.
std::vector<const Json*> defines_of(const Json& object);
// Appends the directories of "include_dirs" that are not there yet.
void add_include_dirs(const Json& object, const std::filesystem::path& directory,
                      std::vector<std::string>& include_dirs);

}  // namespace stoker::templates

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/json.hpp"

// The fields that a template's section and a plan's source item share. Paths are relative to
// `folder`. Each call throws InputError.

namespace stoker::templates {

struct SourceFile {
  std::filesystem::path path;
  std::string text;
};

SourceFile read_source_file(const Json& source, const std::filesystem::path& folder);
// The members of "defines", whose keys are checked to be macro names.
std::vector<const Json*> defines_of(const Json& object);
// Appends the folders of "include_dirs" that are not there yet.
void add_include_dirs(const Json& object, const std::filesystem::path& folder,
                      std::vector<std::string>& include_dirs);

}  // namespace stoker::templates

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/digest.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/compile/headers/directives.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

namespace stoker::compile {

// Where a search ended.
struct Located {
  std::string path;
  std::size_t next_directory = 0;  // Where an #include_next in this file goes on.
  bool in_toolchain = false;

  std::string directory() const { return path.substr(0, path.rfind('/')); }
};

// Finds headers as the preprocessor does.
class SearchPath {
 public:
  struct Directory {
    std::string path;
    bool in_toolchain;
  };

  // Without a probe there is no toolchain, and only the recipe's directories are searched.
  SearchPath(const Recipe& recipe, const CompilerInfo* probe, action::FileView& view);

  const std::vector<Directory>& directories() const { return directories_; }
  bool has_toolchain() const { return has_toolchain_; }

  // `includer` is null for the source itself.
  std::optional<Located> find(Search search, const std::string& name, const Located* includer,
                              action::FileView& view) const;

  // A hash of the names of all headers below the recipe's directories. Nothing if they are too
  // many.
  std::optional<Digest> names_digest() const;

 private:
  std::vector<Directory> directories_;
  bool has_toolchain_;
};

// Whether two paths lead to one file in one directory, which the preprocessor treats as one header.
bool same_header(const Located& a, const Located& b, action::FileView& view);

}  // namespace stoker::compile

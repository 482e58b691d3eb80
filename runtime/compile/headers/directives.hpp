#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::compile {

// How a header is looked for. The letters are stored.
enum class Search : char {
  angled = 'a',  // <name>: along the search path
  quoted = 'q',  // "name": beside the includer, then along the search path
  next = 'n',    // #include_next: along the search path, after the includer's directory
};

// Every header that a file could ask for, whichever of its #if branches are taken.
struct Directives {
  struct Header {
    Search search;
    std::string name;
    bool only_probed;  // Named in a condition, where being there is what matters.
  };

  std::vector<Header> headers;
  // Names in macros. Any file may use the macro to include the header or to probe for it.
  std::vector<std::string> loose_names;
  // As in `#include CONFIG`, which may name any file.
  bool includes_by_macro = false;
  // It probes for a name that macros build, so it could be asking for anything.
  bool probes_unknown_name = false;
  // It pulls in a file in a way that no compiler reports.
  bool has_incbin = false;
};

Directives scan_directives(std::string_view source);

// Whether the name ends as headers and sources do.
bool has_header_extension(std::string_view name);

}  // namespace stoker::compile

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/compile/headers/directives.hpp"
#include "runtime/compile/headers/search_path.hpp"

namespace stoker::compile {

// What a compile looked for, and what it found. A binary is fresh if each search, made again along
// today's search path, ends the same way. That one rule covers edits, shadowing and __has_include,
// and it holds no directory, so headers can move.
//
// Stored as text:
//   list    = "stoker-headers 1" SP (names-digest | "-") LF { lookup LF }
//   lookup  = search SP includer SP outcome SP origin SP name
//   search  = "a" | "q" | "n"                   see Search
//   includer= the index of the lookup that read the including file, or "-"
//   outcome = digest | "=" index | "present" | "absent"
//   origin  = "t" for a file of the toolchain, else "u"
struct HeaderList {
  enum class Outcome { read, same_as, present, absent };

  struct Lookup {
    Search search;
    std::string name;
    std::optional<std::size_t> includer;
    Outcome outcome;
    Digest digest;            // With `read`.
    std::size_t earlier = 0;  // With `same_as`: the lookup that read this file.
    bool in_toolchain = false;
  };

  std::vector<Lookup> lookups;
  // SearchPath::names_digest(), for source that may probe for any name.
  std::optional<Digest> names;

  std::string serialize() const;
  static std::optional<HeaderList> parse(std::string_view text);
};

struct HeaderCheck {
  std::vector<std::string> differences;  // Empty if the list holds.
  std::vector<action::Stamp> stamps;     // Of the files that were compared.
};

// Stops after `limit` differences. With no toolchain in `path`, its headers are taken on trust.
HeaderCheck check(const HeaderList& list, const SearchPath& path, action::FileView& view,
                  std::size_t limit = 1);

}  // namespace stoker::compile

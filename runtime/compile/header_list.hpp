#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.hpp"
#include "runtime/action/inputs.hpp"

namespace stoker::compile {

// The inputs of an entry of store format 1: the header searches that a scan of its directives
// found. A scan can miss some, so such an entry serves only where there is no compiler to make it
// again.
//
// Stored as text:
//   list     = "stoker-headers 1" SP (names-digest | "-") LF { lookup LF }
//   lookup   = search SP includer SP outcome SP origin SP name
//   search   = "a" for <name> | "q" for "name" | "n" for #include_next
//   includer = the index of the lookup that read the including file, or "-"
//   outcome  = digest | "=" index | "present" | "absent"
//   origin   = "t" for a file of the toolchain, else "u"
struct HeaderList {
  enum class Outcome { read, same_as, present, absent };

  struct Lookup {
    char search;
    std::string name;
    std::optional<std::size_t> includer;
    Outcome outcome;
    Digest digest;            // With `read`.
    std::size_t earlier = 0;  // With `same_as`: the lookup that read this file.
    bool in_toolchain = false;
  };

  std::vector<Lookup> lookups;
  // A hash of the names of all headers in the include directories, for source that may probe for
  // any.
  std::optional<Digest> names;

  static std::optional<HeaderList> parse(std::string_view text);

  // Makes each search again, taking the toolchain's headers on trust. Stops after `limit`
  // differences.
  action::Inputs::Check check(const action::Places& places, action::FileView& view,
                              std::size_t limit) const;
};

// Each header's name and hash, from an entry's stored inputs of either format.
TextValues headers_named_in(std::string_view inputs);

}  // namespace stoker::compile

#pragma once

#include <optional>
#include <string>
#include <string_view>

// Reading C++ source as far as keys and header lists need to.

namespace stoker::compile {

inline constexpr std::size_t npos = std::string_view::npos;

// Joins continued lines, and puts a space in each comment's place. Literals stay as they are.
std::string without_comments(std::string_view source);

// One spelling for an entry however it is spaced: "gemm<unsigned int, 64>".
std::string canonical_entry(std::string_view entry);

struct LeadingIncludes {
  std::string directives;  // One a line, without comments or spacing.
  std::size_t size = 0;    // Of the whole lines that they and the comments among them take up.
};

// The #include lines with which a source starts.
LeadingIncludes leading_includes(std::string_view source);

struct Preamble {
  std::string text;
  std::string entry;  // The kernel whose address the source takes, if it does.
};

// Source that is only includes, using-directives and perhaps a function that takes one kernel's
// address, without comments or spacing. Nothing for any other source.
std::optional<Preamble> reduce_to_preamble(std::string_view source);

}  // namespace stoker::compile

#pragma once

#include <string>
#include <vector>

#include <stoker/value.hpp>

namespace stoker {

// Kernel source as text: what a template renders to, and what an engine that generates its own
// source passes.
struct Source {
  std::string text;
  // A kernel's name or a template instantiation. Without one the text is compiled whole, and may
  // hold several kernels.
  std::string entry;
  std::vector<std::string> flags;
  TextValues defines;
  std::vector<std::string> include_dirs;
  std::vector<std::string> link_flags;
  // Any text that must be part of the key, such as the version of a generator.
  std::string signature;
  // A program that gets the new binary's path, and may rewrite the file before it is stored. A
  // `.py` file is run by python3. Its content is part of the key.
  std::string post_hook;
  // The file name that messages and listings show. Not part of the key.
  std::string name;

  friend bool operator==(const Source&, const Source&) = default;
};

}  // namespace stoker

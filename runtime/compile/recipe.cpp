#include "runtime/compile/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/compile/options.hpp"
#include "runtime/compile/source_text.hpp"

namespace stoker::compile {
namespace {

void check_define(const std::string& name, const std::string& value) {
  const std::size_t open = name.find('(');
  const bool well_named =
      is_identifier(name.substr(0, open)) && (open == std::string::npos || name.ends_with(')'));
  if (!well_named) throw InputError(fmt::format("'{}' is not a name that a macro can have", name));
  // Each of these would carry the definition over into the next line.
  const std::string line = name + " " + value;
  if (line.find_first_of("\r\n") != std::string::npos || trim(line).ends_with('\\') ||
      without_comments(line).ends_with("/*")) {
    throw InputError(fmt::format("the value of the macro {} must end on its own line", name));
  }
}

// `-Xcompiler -IDIR` as `-IDIR`, which would otherwise pass for a directory of the toolchain.
Argument without_xcompiler(Argument argument) {
  if (!argument.is("-Xcompiler")) return argument;
  const auto words = split(argument.value, ',');
  const bool names_directory = words[0].starts_with("-I") || words[0].starts_with("-isystem");
  if (!names_directory || words.back() == "-I" || words.back() == "-isystem") return argument;
  auto inner = parse_options({words.begin(), words.end()}, gcc_options());
  return inner.size() == 1 ? std::move(inner[0]) : std::move(argument);
}

void move_out_of_flags(Recipe& recipe) {
  std::vector<std::string> kept;
  for (Argument& given : parse_options(recipe.flags)) {
    const Argument argument = without_xcompiler(std::move(given));
    const std::string& value = argument.value;
    if (argument.role() == Role::include_directory) {
      (argument.is("-I") ? recipe.include_dirs : recipe.system_include_dirs).push_back(value);
    } else if (argument.is("-D")) {
      const std::size_t equals = value.find('=');
      std::erase(kept, "-U" + value.substr(0, equals));
      recipe.defines.emplace_back(value.substr(0, equals),
                                  equals == std::string::npos ? "1" : value.substr(equals + 1));
    } else if (argument.is("-U")) {
      std::erase_if(recipe.defines, [&](const auto& define) { return define.first == value; });
      kept.push_back("-U" + value);
    } else if (!trim(argument.words[0]).empty()) {
      kept.insert(kept.end(), argument.words.begin(), argument.words.end());
    }
  }
  recipe.flags = std::move(kept);
}

// A compile runs in a scratch directory, and the plain compiler would look for `-include x.h` in
// the working directory first. A file that the include directories lead to as well keeps its short
// name, so that it can move.
void resolve_input_files(Recipe& recipe) {
  std::vector<std::string> flags;
  for (const Argument& argument : parse_options(recipe.flags)) {
    const fs::path file = argument.value;
    std::error_code ignored;
    const auto leads_there = [&](const std::string& directory) {
      return fs::equivalent(directory / file, file, ignored);
    };
    const bool is_local = argument.role() == Role::input && file.is_relative() &&
                          (argument.is("-include") || file.has_parent_path()) &&
                          fs::exists(file, ignored) &&
                          std::ranges::none_of(recipe.include_dirs, leads_there);
    const Words words =
        is_local ? argument.with_value(absolute_path(file).native()) : argument.words;
    flags.insert(flags.end(), words.begin(), words.end());
  }
  recipe.flags = std::move(flags);
}

void make_absolute(std::vector<std::string>& directories) {
  for (std::string& directory : directories) directory = absolute_path(directory);
  remove_repeats(directories);
}

KeyBuilder without_entry(const Recipe& recipe) {
  KeyBuilder key("recipe/1");
  key.add("target", recipe.target).add("text", recipe.text);
  // Not sorted: a later flag overrides an earlier one.
  for (const std::string& flag : recipe.flags) key.add("flag", flag);
  for (const std::string& flag : recipe.link_flags) key.add("link flag", flag);
  for (const auto& [name, value] : recipe.defines) key.add("macro", name).add("value", value);
  for (const auto& [name, value] : recipe.environment)
    key.add("variable", name).add("value", value);
  key.add("signature", recipe.signature).add("post hook", recipe.post_hook_digest);
  return key;
}

}  // namespace

std::string normal_entry(std::string_view given) {
  std::string entry = canonical_entry(given);
  if (contains(entry, ";") || contains(entry, "#")) {
    throw InputError(
        fmt::format("the entry '{}' is not a kernel's name or a template instantiation", entry));
  }
  return entry;
}

void normalize(Recipe& recipe) {
  move_out_of_flags(recipe);
  resolve_input_files(recipe);
  for (const auto& [name, value] : recipe.defines) check_define(name, value);
  make_absolute(recipe.include_dirs);
  make_absolute(recipe.system_include_dirs);

  recipe.text = normalize_text(std::move(recipe.text));
  // DeepGEMM's way to notice a changed header. An entry's header list does that here, and with this
  // in the key an engine would miss what was compiled for it after the change.
  if (recipe.text.starts_with("// Includes' hash value:"))
    recipe.text.erase(0, recipe.text.find('\n'));
  recipe.entry = normal_entry(recipe.entry);
  if (auto preamble = reduce_to_preamble(recipe.text)) {
    if (recipe.entry.empty()) recipe.entry = preamble->entry;
    if (preamble->entry.empty() || preamble->entry == recipe.entry)
      recipe.text = std::move(preamble->text);
  }
}

std::string define_lines(const Recipe& recipe) {
  std::string lines;
  for (const auto& [name, value] : recipe.defines) {
    lines += fmt::format("#undef {}\n#define {} {}\n", name.substr(0, name.find('(')), name, value);
  }
  return lines;
}

Digest key_of(const Recipe& recipe) {
  return without_entry(recipe).add("entry", recipe.entry).finish();
}

Digest batch_key_of(const Recipe& recipe) {
  return without_entry(recipe)
      .add("folders", directories_key_of(recipe))
      .add("whole", recipe.entry.empty() ? "yes" : "no")
      .finish();
}

Digest directories_key_of(const Recipe& recipe) {
  KeyBuilder key("folders/1");
  for (const std::string& directory : recipe.include_dirs) key.add("include", directory);
  for (const std::string& directory : recipe.system_include_dirs) key.add("system", directory);
  return key.finish();
}

}  // namespace stoker::compile

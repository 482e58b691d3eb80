#include "runtime/compile/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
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

// The words of `-Xcompiler -IDIR` and its kind, which would otherwise pass for a directory of the
// toolchain. Leaves `index` on the last word that it used.
std::vector<std::string> host_include_flag(const std::vector<std::string>& flags,
                                           std::size_t& index) {
  std::size_t last = index;
  const std::string value =
      option_value(flags, last, {"-Xcompiler", "--compiler-options"}).value_or("");
  const auto words = split(value, ',');
  const bool is_option = words[0] == "-I" || words[0] == "-isystem";
  const bool ends_in_directory =
      !is_option && (words[0].starts_with("-I") || words[0].starts_with("-isystem"));
  if (words.size() != (is_option ? 2 : ends_in_directory ? 1 : 0)) return {};
  index = last;
  return {words.begin(), words.end()};
}

void move_out_of_flags(Recipe& recipe) {
  std::vector<std::string> kept;
  const std::vector<std::string>& flags = recipe.flags;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (auto plain = host_include_flag(flags, i); !plain.empty()) {
      std::size_t first = 0;
      const bool is_system = plain[0].starts_with("-isystem");
      (is_system ? recipe.system_include_dirs : recipe.include_dirs)
          .push_back(option_value(plain, first, {"-I", "-isystem"}).value_or(""));
    } else if (forwards_next_word(flags, i)) {
      kept.push_back(flags[i]);
      kept.push_back(flags[++i]);
    } else if (auto directory = option_value(flags, i, {"-I", "--include-path"})) {
      recipe.include_dirs.push_back(*directory);
    } else if (auto system = option_value(flags, i, {"-isystem", "--system-include"})) {
      recipe.system_include_dirs.push_back(*system);
    } else if (auto macro = option_value(flags, i, {"-D", "--define-macro"})) {
      const std::size_t equals = macro->find('=');
      std::erase(kept, "-U" + macro->substr(0, equals));
      recipe.defines.emplace_back(macro->substr(0, equals),
                                  equals == std::string::npos ? "1" : macro->substr(equals + 1));
    } else if (auto name = option_value(flags, i, {"-U", "--undefine-macro"})) {
      std::erase_if(recipe.defines, [&](const auto& define) { return define.first == *name; });
      kept.push_back("-U" + *name);
    } else if (!trim(flags[i]).empty()) {
      kept.push_back(flags[i]);
    }
  }
  recipe.flags = std::move(kept);
}

void make_absolute(std::vector<std::string>& directories) {
  std::vector<std::string> distinct;
  for (const std::string& directory : directories) {
    std::string path = absolute_path(directory);
    if (std::ranges::find(distinct, path) == distinct.end()) distinct.push_back(std::move(path));
  }
  directories = std::move(distinct);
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

std::optional<std::string> option_value(const std::vector<std::string>& flags, std::size_t& index,
                                        std::initializer_list<std::string_view> names) {
  const std::string_view flag = flags[index];
  for (const std::string_view name : names) {
    if (!flag.starts_with(name)) continue;
    const std::string_view rest = flag.substr(name.size());
    if (rest.empty()) {
      if (index + 1 == flags.size())
        throw InputError(fmt::format("the flag {} needs a value", name));
      return flags[++index];
    }
    if (rest[0] == '=' || rest[0] == ' ') return std::string(rest.substr(1));
    if (name.size() == 2 || (name == "-isystem" && rest[0] == '/')) return std::string(rest);
  }
  return std::nullopt;
}

bool forwards_next_word(const std::vector<std::string>& flags, std::size_t index) {
  const std::string& flag = flags[index];
  const bool forwards = flag.starts_with("-X") || flag == "-mllvm" ||
                        (flag.starts_with("--") && flag.ends_with("-options"));
  return forwards && flag.find_first_of("= ") == std::string::npos && index + 1 < flags.size();
}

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
  for (const auto& [name, value] : recipe.defines) check_define(name, value);
  make_absolute(recipe.include_dirs);
  make_absolute(recipe.system_include_dirs);

  recipe.text = decode_text(recipe.text);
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

#include "runtime/compile/toolchain/compile_dir.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "runtime/action/dependency_file.hpp"
#include "runtime/action/embedded_paths.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "runtime/action/scratch.hpp"
#include "runtime/action/wrappers.hpp"

namespace stoker::compile {
namespace {

// Quoted includes look beside their includer first, so these two get a folder with nothing else.
constexpr const char* kSourceFile = "input/stoker_source.h";
constexpr const char* kDefinesFile = "input/stoker_defines.h";
constexpr const char* kEmbeddedFolder = "stoker";

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return literal + '"';
}

// The user's own file where the text is just that file, so that messages and profilers lead there.
std::string shown_name(const Recipe& recipe) {
  if (recipe.name.empty()) return "source";
  if (recipe.include_dirs.empty()) return recipe.name;
  const fs::path file = fs::path(recipe.include_dirs.front()) / recipe.name;
  std::error_code ignored;
  const bool same =
      fs::is_regular_file(file, ignored) && decode_text(read_file(file)) == recipe.text;
  if (same) return file.string();
  return recipe.name + (recipe.name.ends_with(".in") ? " (rendered)" : "");
}

std::string as_typed(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  words.reserve(command.size());
  for (const std::string& word : command) {
    const bool bare = !word.empty() && is_plain(replace_all(replace_all(word, "=", ""), ",", ""));
    words.push_back(bare ? word : "'" + replace_all(word, "'", "'\\''") + "'");
  }
  return join(words, " ");
}

}  // namespace

Workspace::Folder::Folder(const Settings& settings)
    : files(scratch_folder(settings), kWorkPrefix), in_use(mark_in_use(files.path())) {}

Workspace::Workspace(const Host& host, const Recipe& recipe, std::shared_ptr<Folder> folder)
    : host_(host),
      recipe_(recipe),
      folder_(folder ? std::move(folder) : std::make_shared<Folder>(host.settings)) {}

void Workspace::write(const std::string& name, std::string_view bytes) const {
  write_file(folder() / name, bytes);
}

std::string Workspace::read_output(const std::string& name) const {
  std::error_code error;
  if (fs::file_size(folder() / name, error) == 0 || error) {
    throw CompileError(
        fmt::format("the compiler reported success, but its output {} is missing or empty", name));
  }
  return read_file(folder() / name);
}

std::string Workspace::safe_folder(const std::string& folder) {
  TextValues& aliases = folder_->aliases;
  if (const auto name = embedded_name(folder)) {
    const std::string root = folder_->files / kEmbeddedFolder;
    if (std::ranges::find(aliases, root, &TextValues::value_type::first) == aliases.end()) {
      for (const auto& file : templates::embedded_files())
        write_file(fs::path(root) / file.path, file.bytes);
      aliases.emplace_back(root, templates::kEmbeddedRoot);
    }
    return fs::path(root) / *name;
  }
  if (is_plain(folder)) return folder;

  const auto known = std::ranges::find(aliases, folder, &TextValues::value_type::second);
  if (known != aliases.end()) return known->first;
  // The last letter keeps link1 from being the start of link10.
  std::string link = folder_->files / fmt::format("link{}x", aliases.size());
  std::error_code error;
  fs::create_directory_symlink(folder, link, error);
  if (error) throw StoreError(fmt::format("cannot make the link {}: {}", link, error.message()));
  aliases.emplace_back(link, folder);
  return link;
}

std::string Workspace::include_source() {
  write(kSourceFile,
        fmt::format("#line 1 {}\n{}\n", string_literal(shown_name(recipe_)), recipe_.text));
  return fmt::format("#include \"{}\"\n", kSourceFile);
}

std::vector<std::string> Workspace::define_flags() {
  if (recipe_.defines.empty()) return {};
  write(kDefinesFile, define_lines(recipe_));
  return {"-include", folder() / kDefinesFile};
}

std::vector<std::string> Workspace::include_flags(const std::vector<std::string>& own_folders) {
  std::vector<std::string> flags;
  for (const std::string& folder : recipe_.include_dirs)
    flags.insert(flags.end(), {"-I", safe_folder(folder)});
  for (const std::string& folder : recipe_.system_include_dirs) {
    if (!has_folder(own_folders, folder))
      flags.insert(flags.end(), {"-isystem", safe_folder(folder)});
  }
  return flags;
}

ProcessResult Workspace::run(const std::vector<std::string>& command,
                             const TextValues& variables) const {
  // A fixed date, so that __DATE__ and __TIME__ cannot make a stored binary stale.
  TextMap environment = {
      {"TMPDIR", folder()}, {"SOURCE_DATE_EPOCH", "0"}, {"PATH", program_path(host_.settings)}};
  for (const char* name : {"LD_LIBRARY_PATH", "HOME"}) {
    if (std::string value = host_.settings.variable(name); !value.empty())
      environment[name] = std::move(value);
  }
  // Huge pages for the heap spare ptxas three quarters of its page faults.
  environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
  environment[kCalledVariable] = called_with(command[0], host_.settings);
  for (const TextValues* more : {&recipe_.environment, &variables}) {
    for (const auto& [name, value] : *more) environment[name] = value;
  }

  Process process{
      .command = command, .folder = folder(), .time_limit = host_.settings.compile_timeout};
  for (const auto& [name, value] : environment) process.environment.push_back(name + "=" + value);
  if (!contains(command[0], "/")) {
    process.command[0] = find_program(command[0], environment["PATH"]).value_or(command[0]);
  }
  announce(process.command);
  return run_process(process, host_.cancelled);
}

std::string Workspace::run_compiler(const std::vector<std::string>& command,
                                    const TextValues& variables) const {
  ProcessResult result = run(command, variables);
  result.output = with_original_paths(std::move(result.output));
  if (!result.succeeded) throw CompileError(result.output);
  return result.output;
}

void Workspace::announce(const std::vector<std::string>& command) const {
  if (host_.settings.print_compiler_command) host_.print("running " + as_typed(command));
}

std::string Workspace::with_original_paths(std::string output) const {
  for (const auto& [safe, original] : folder_->aliases)
    output = replace_all(output, safe, original);
  return replace_all(output, folder().string() + "/", "");
}

std::string Workspace::original_path(const std::string& name) const {
  const std::string path = folder() / name;
  for (const auto& [safe, original] : folder_->aliases) {
    if (path == safe || path.starts_with(safe + "/")) return original + path.substr(safe.size());
  }
  const bool is_ours = fs::path(path).lexically_normal().native().starts_with(folder().native());
  return is_ours ? std::string() : path;
}

std::vector<std::string> Workspace::read_dependencies(const std::string& name) const {
  std::vector<std::string> paths;
  for (const std::string& word : prerequisites(read_output(name))) {
    if (std::string path = original_path(word); !path.empty()) paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace stoker::compile

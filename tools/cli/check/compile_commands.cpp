#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/embedded.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"
#include "templates/manifest/directory.hpp"
#include "tools/cli/check/jobs.hpp"
#include "tools/cli/check/json.hpp"
#include "tools/cli/check/output.hpp"
#include "tools/cli/output_files.hpp"

namespace stoker::cli {
namespace {

constexpr const char* kHeadersDirectory = ".stoker";
constexpr std::size_t kLargestDatabase = 256 << 20;

using Commands = std::map<std::string, std::vector<std::string>>;

// Whether a file beside a kernel's source is in its language. A plain header goes with the source
// that names it, or else with the first.
bool goes_with(const fs::path& file, const KernelOutline& kernel, bool needs_mention) {
  const std::string extension = file.extension();
  if (extension == ".cu" || extension == ".cuh") return kernel.section == "cuda";
  if (extension == ".asc") return kernel.section == "ascend";
  return (extension == ".h" || extension == ".hpp") &&
         (!needs_mention || contains(kernel.source.text, file.filename().string()));
}

// Whether the template names a source from outside its own directory. `source` is in normal form.
bool borrows_source(const KernelOutline& kernel, const fs::path& source) {
  const fs::path way = source.lexically_relative(fs::path(kernel.manifest).parent_path());
  return !way.empty() && *way.begin() == ".." && fs::is_regular_file(source);
}

Commands commands_for(std::span<const KernelOutline> kernels, const fs::path& headers) {
  Commands commands;
  for (const bool is_first_round : {true, false}) {
    for (const KernelOutline& kernel : kernels) {
      const check::Job job = job_for(kernel);
      std::vector<std::string> command = {"clang++", "-fsyntax-only",
                                          "-Wno-pragma-once-outside-header"};
      for (const std::string& word : job.arguments)
        command.push_back(replace_all(word, kEmbeddedRoot, headers.string()));
      if (templates::is_embedded(job.file)) continue;
      const fs::path source = fs::path(job.file).lexically_normal();
      if (fs::is_regular_file(job.file)) commands.try_emplace(source, command);
      if (kernel.manifest.empty()) continue;
      // Beside a borrowed source lie other kernels, which have their own flags.
      const bool is_borrowed = borrows_source(kernel, source);
      for (const auto& entry : fs::directory_iterator(source.parent_path())) {
        if (is_borrowed && !contains(kernel.source.text, entry.path().filename().string()))
          continue;
        if (goes_with(entry.path(), kernel, is_first_round))
          commands.try_emplace(entry.path(), command);
      }
    }
  }
  return commands;
}

// Keep the existing database's entries for other files.
JsonValue other_entries(const fs::path& database, const Commands& commands) {
  JsonValue kept = JsonValue::array();
  if (!fs::exists(database)) return kept;
  const JsonValue old =
      JsonValue::parse(read_text(database, kLargestDatabase), nullptr, false, true);
  const auto is_entry = [](const JsonValue& entry) {
    return entry.contains("file") && entry["file"].is_string() && entry.contains("directory") &&
           entry["directory"].is_string();
  };
  if (!old.is_array() || !std::all_of(old.begin(), old.end(), is_entry))
    throw InputError(
        fmt::format("{} is not a list of compile commands; move it away", database.string()));
  for (const JsonValue& entry : old) {
    const fs::path file =
        fs::path(entry["directory"].get<std::string>()) / entry["file"].get<std::string>();
    if (!commands.contains(file.lexically_normal())) kept.push_back(entry);
  }
  return kept;
}

}  // namespace

fs::path editing_directory(const KernelOutline& kernel) {
  const fs::path source = fs::path(job_for(kernel).file).lexically_normal();
  return (borrows_source(kernel, source) ? source : fs::path(kernel.manifest)).parent_path();
}

Composed write_compile_commands(std::span<const KernelOutline> kernels, const fs::path& given) {
  const fs::path directory = absolute_path(given);
  const fs::path headers = directory / kHeadersDirectory;
  const fs::path database = directory / "compile_commands.json";
  const Commands commands = commands_for(kernels, headers);
  if (commands.empty())
    throw InputError("none of these kernels has a C++ file that an editor could open");

  JsonValue entries = other_entries(database, commands);
  std::vector<std::string> files;
  for (auto [file, command] : commands) {
    command.push_back(file);
    entries.push_back({{"directory", directory.string()}, {"file", file}, {"arguments", command}});
    files.push_back(shown_path(file));
  }
  OutputFiles output;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.path.starts_with("include/")) continue;
    fs::create_directories((headers / file.path).parent_path());
    output.add(headers / file.path, file.bytes);
  }
  output.add(headers / ".gitignore", "*\n");
  output.add(database, json_text(entries, 2) + "\n");
  output.commit();
  return {fmt::format("wrote {} for {}\n", shown_path(database), join(files, ", ")),
          json_text({{"file", shown_path(database)}, {"sources", files}})};
}

}  // namespace stoker::cli

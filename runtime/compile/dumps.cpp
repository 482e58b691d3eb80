#include "runtime/compile/dumps.hpp"

#include <fmt/core.h>

#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/action/scratch.hpp"

namespace stoker::compile {
namespace {

std::string source_listing(const Recipe& recipe) {
  // What follows the text does not shift the line numbers that the compiler gave.
  std::string listing = recipe.text;
  const auto note = [&](std::string_view label, std::string_view text) {
    if (!text.empty()) listing += fmt::format("\n// {}: {}", label, replace_all(text, "\n", " "));
  };
  note("entry", recipe.entry);
  note("target", recipe.target);
  note("flags", join(recipe.flags, " "));
  for (const auto& [name, value] : recipe.defines) note("define", name + "=" + value);
  for (const std::string& directory : recipe.include_dirs) note("include directory", directory);
  return listing + "\n";
}

std::string listing_name(const Recipe& recipe) {
  const fs::path name = fs::path(recipe.name).filename();
  return !name.has_extension() ? "kernel.txt" : name.extension() == ".in" ? name.stem() : name;
}

fs::path dump_root(const Settings& settings) {
  if (!settings.dump_dir.empty()) return settings.dump_dir;
  std::error_code ignored;
  for (const fs::path& location : settings.cache_dir) {
    // A bundle on a network has no absolute path.
    if (location.is_absolute() && !fs::is_regular_file(location, ignored))
      return location / "dumps";
  }
  const fs::path home = settings.default_cache_dir();
  return home.empty() ? absolute_path("stoker-dumps") : home / "dumps";
}

// A dump of the PTX alone does not answer a later wish for SASS, so the directory names what was
// asked.
fs::path dump_directory(const Request& request, std::string_view binary, const Settings& settings) {
  const char* kind = settings.dump_asm     ? "asm"
                     : !settings.dump_sass ? "ptx"
                     : settings.dump_ptx   ? "asm"
                                           : "sass";
  return dump_root(settings) /
         fmt::format("{}-{}-{}", request.key.hex(), digest_of(binary).hex().substr(0, 8), kind);
}

}  // namespace

CompileFailure describe_failure(const Request& request, const std::string& diagnostics,
                                const Settings& settings) {
  CompileFailure failure{request.name(), request.recipe.target, std::string(trim(diagnostics))};
  try {
    TempDirectory directory(action::scratch_directory(settings), action::kFailurePrefix);
    const fs::path file = directory / listing_name(request.recipe);
    write_file(file, source_listing(request.recipe));
    directory.keep();
    failure.kept_source = file;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the diagnostics matter more.
  }
  return failure;
}

bool lacks_dump(const Request& request, std::string_view binary, const Settings& settings) {
  std::error_code ignored;
  return (settings.dump_asm || settings.dump_ptx || settings.dump_sass) &&
         !fs::exists(dump_directory(request, binary, settings), ignored);
}

void write_dump(const Request& request, const std::string& code, const std::string& binary,
                const CompilerIdentity& identity, const ProcessEnv& env, const action::Log& log) {
  if (!lacks_dump(request, binary, env.settings)) return;
  const fs::path directory = dump_directory(request, binary, env.settings);
  try {
    write_file(directory / listing_name(request.recipe), source_listing(request.recipe));
    CompileDir dir(env, request.recipe);
    for (const auto& [extension, text] :
         identity.toolchain->dump(request.recipe, code, binary, identity.probe, dir)) {
      write_file((directory / "kernel").replace_extension(extension), text);
    }
    log.info(fmt::format("dumped {} to {}", request.name(), directory.string()));
  } catch (const Cancelled&) {
    throw;
  } catch (const Error& error) {
    log.warn(fmt::format("cannot dump {}: {}", request.name(), error.what()));
  }
}

}  // namespace stoker::compile

// stoker-bisheng: bisheng and ld.lld with a store behind them.
//
// The store keeps linked binaries, and an engine compiles and links in two calls. So the first
// writes a ticket in the object's place, and the second redeems it.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include <nlohmann/json.hpp>

#include "runtime/action/fields.hpp"
#include "runtime/backends/ascend/toolkit.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "tools/common/overlay.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::wrappers {
namespace {

namespace ascend = backends::ascend;

constexpr std::string_view kUsage = R"(usage: stoker-bisheng --overlay DIR [--json]

Writes a tree of links to the CANN in use, in which bisheng and ld.lld go through Stoker's store,
and prints its path. Any other arguments are bisheng's.

example: export ASCEND_HOME_PATH=$(stoker-bisheng --overlay /opt/cann-stoker)
)";

constexpr Tool kCompiler = {"bisheng", "dav-", [](const Settings& settings) {
                              return ascend::find_toolkit(settings).compiler;
                            }};
constexpr Tool kLinker = {"ld.lld", "dav-", [](const Settings& settings) {
                            return ascend::find_toolkit(settings).linker;
                          }};

struct Ticket {
  static constexpr std::string_view kHeading =
      "This stands for an object. Link it with the ld.lld of stoker-bisheng's overlay.\n";

  CompilerCall call;
  // For making the real object after all.
  Words arguments;
  std::string directory;

  void transfer(auto& fields) {
    fields("target", call.target);
    fields("name", call.source.name);
    fields("text", call.source.text);
    fields("flag", call.source.flags);
    fields("include", call.source.include_dirs);
    fields("argument", arguments);
    fields("folder", directory);
  }

  std::string text() {
    action::FieldWriter fields;
    transfer(fields);
    return std::string(kHeading) + fields.text();
  }

  static std::optional<Ticket> in(const fs::path& file) {
    std::error_code ignored;
    const std::string bytes = fs::is_regular_file(file, ignored) ? read_file(file) : "";
    if (!bytes.starts_with(kHeading)) return std::nullopt;
    action::FieldReader fields(std::string_view(bytes).substr(kHeading.size()));
    Ticket ticket;
    ticket.transfer(fields);
    return ticket;
  }
};

void compile_step(const Wrapper& wrapper, const Words& arguments, const fs::path& overlay) {
  if (overlay.empty()) throw InputError("without an overlay, the link would not come to Stoker");
  Ticket ticket{jits::read_bisheng_call(arguments, overlay), arguments, fs::current_path()};
  jits::read_input(ticket.call, wrapper.system_directories());
  try {
    // Now, so that it is this call that fails and warns. The link then finds it stored.
    fmt::print(stderr, "{}", wrapper.obtain(ticket.call).log);
  } catch (const ToolchainError&) {  // NOLINT(bugprone-empty-catch)
    // The store may have it under the link's own flags.
  } catch (const MissError&) {  // NOLINT(bugprone-empty-catch)
  }
  write_output(ticket.call.output, ticket.text());
}

void make_real_objects(const Wrapper& wrapper, const Words& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool is_output = i > 0 && arguments[i - 1] == "-o";
    auto ticket = is_output ? std::nullopt : Ticket::in(arguments[i]);
    if (!ticket) continue;
    compile::append(ticket->arguments, {"-o", absolute_path(arguments[i])});
    if (!wrapper.run(kCompiler, ticket->arguments, ticket->directory))
      throw std::runtime_error("cannot make the object " + arguments[i]);
  }
}

void link_step(const Wrapper& wrapper, const Words& arguments) {
  try {
    const CompilerCall link = jits::read_link_call(arguments);
    auto ticket = Ticket::in(link.input);
    if (!ticket) throw InputError("the object did not come from stoker-bisheng");
    ticket->call.source.link_flags = link.source.link_flags;
    write_output(link.output, wrapper.obtain(ticket->call).bytes);
  } catch (const Cancelled&) {
    throw;
  } catch (const MissError&) {
    throw;
  } catch (const Error&) {
    make_real_objects(wrapper, arguments);  // The real linker is next.
    throw;
  }
}

// The one that this program was called through, else the one that the environment names.
fs::path overlay_in_use(const fs::path& program) {
  std::vector<fs::path> roots = {absolute_path(program).parent_path().parent_path()};
  for (const char* variable : {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"}) {
    if (const char* root = std::getenv(variable)) roots.emplace_back(root);
  }
  const auto found = std::ranges::find_if(
      roots, [](const fs::path& root) { return ascend::behind_overlay(root) != root; });
  return found == roots.end() ? fs::path() : absolute_path(*found);
}

void wrap_cann(const fs::path& program, const Words& arguments) {
  const fs::path overlay = overlay_in_use(program);
  TextMap variables;
  if (!overlay.empty()) variables["ASCEND_HOME_PATH"] = ascend::behind_overlay(overlay);
  const Wrapper wrapper(variables);
  if (program.filename() == "ld.lld") {
    wrapper.serve(kLinker, arguments, [&] { link_step(wrapper, arguments); });
  } else {
    wrapper.serve(kCompiler, arguments, [&] { compile_step(wrapper, arguments, overlay); });
  }
}

int overlay_command(Words arguments) {
  const bool wants_json = std::erase(arguments, "--json") > 0;
  if (constexpr std::string_view kJoined = "--overlay=";
      arguments.size() == 1 && arguments[0].starts_with(kJoined)) {
    arguments = {"--overlay", arguments[0].substr(kJoined.size())};
  }
  nlohmann::json report = {{"ok", false}};
  const auto fail = [&](const char* kind, const std::string& message) {
    report["error"] = message;
    report["error_kind"] = kind;
    fmt::print(stderr, "stoker-bisheng: error: {}\n", message);
  };
  const bool is_well_formed = arguments.size() == 2 && arguments[0] == "--overlay" &&
                              !arguments[1].empty() && !arguments[1].starts_with('-');
  try {
    if (is_well_formed) {
      const fs::path directory = absolute_path(arguments[1]);
      report["cann"] =
          write_cann_overlay(directory, fs::read_symlink("/proc/self/exe"), Wrapper().settings())
              .string();
      report["overlay"] = directory.string();
      report["ok"] = true;
      if (!wants_json) fmt::print("{}\n", directory.string());
    } else {
      fail("usage", "expected --overlay DIR; see stoker-bisheng --help");
    }
  } catch (const ToolchainError& error) {
    fail("toolchain", error.what());
  } catch (const std::exception& error) {
    fail("input", error.what());
  }
  if (wants_json)
    fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
  return !is_well_formed ? 2 : report.contains("error") ? 1 : 0;
}

}  // namespace
}  // namespace stoker::wrappers

int main(int argc, char** argv) {
  using namespace stoker::wrappers;
  const stoker::fs::path program = argv[0];
  const Words arguments(argv + 1, argv + argc);
  if (program.filename() == "stoker-bisheng") {
    if (arguments.empty() || arguments == Words{"-h"} ||
        std::ranges::count(arguments, "--help") > 0) {
      fmt::print(arguments.empty() ? stderr : stdout, "{}", kUsage);
      return arguments.empty() ? 2 : 0;
    }
    const auto is_overlay = [](const std::string& word) { return word.starts_with("--overlay"); };
    if (std::ranges::any_of(arguments, is_overlay)) return overlay_command(arguments);
  }
  return exit_status_of("stoker-bisheng", [&] { wrap_cann(program, arguments); });
}

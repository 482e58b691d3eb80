// stoker-bisheng: bisheng and ld.lld with a store behind them.
//
// The store keeps linked binaries, and an engine compiles and links in two calls. So the first
// writes a ticket in the object's place, and the second redeems it.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "runtime/action/cache/action_cache.hpp"
#include "runtime/action/fields.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/backends/ascend/commands.hpp"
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
         export BISHENG_HOME=$ASCEND_HOME_PATH
)";

Tool bisheng() {
  return {"bisheng",
          [](const Settings& settings) { return ascend::find_toolkit(settings).compiler; }};
}

Tool linker() {
  return {"ld.lld", [](const Settings& settings) { return ascend::find_toolkit(settings).linker; }};
}

// Two lines of text. A real ld.lld takes that for a linker script, and prints the first line in its
// error. The second is a comment to it, and holds the fields with % and newlines escaped.
struct Ticket {
  static constexpr std::string_view kHeading =
      "This is a ticket from stoker-bisheng, and only the ld.lld of its overlay can link it. Set "
      "ASCEND_HOME_PATH and BISHENG_HOME to the overlay.\n# ";

  CompilerCall call;
  // For making the real object after all.
  Words arguments;
  std::string directory;
  std::string was_compiled;  // Not empty if the compile step has told the report of this kernel.

  void transfer(auto& fields) {
    fields("target", call.target);
    fields("name", call.source.name);
    fields("text", call.source.text);
    fields("flag", call.source.flags);
    fields("include", call.source.include_dirs);
    fields("argument", arguments);
    fields("folder", directory);
    fields("compiled", was_compiled);
  }

  std::string text() {
    action::FieldWriter fields;
    transfer(fields);
    const std::string escaped = replace_all(replace_all(fields.text(), "%", "%25"), "\n", "%0A");
    return std::string(kHeading) + escaped;
  }

  static std::optional<Ticket> in(const fs::path& file) {
    std::error_code ignored;
    const std::string bytes = fs::is_regular_file(file, ignored) ? read_file(file) : "";
    if (!bytes.starts_with(kHeading)) return std::nullopt;
    const std::string text =
        replace_all(replace_all(bytes.substr(kHeading.size()), "%0A", "\n"), "%25", "%");
    action::FieldReader fields(text);
    Ticket ticket;
    ticket.transfer(fields);
    return ticket;
  }
};

int compile_step(Wrapper& wrapper, const Words& arguments, const fs::path& overlay) {
  if (overlay.empty()) throw PassOn("no overlay, so the link would not come to Stoker");
  Ticket ticket{jits::read_bisheng_call(arguments, overlay), arguments, fs::current_path()};
  jits::read_input(ticket.call);
  if (ticket.call.needs_its_directory) throw PassOn("the source includes a file beside it");
  // Compiled now, so that this is the call that prints the messages. If it cannot be, the store may
  // still have it under the link's own flags.
  std::optional<compile::Artifact> artifact = wrapper.find_kernel(ticket.call);
  if (!artifact && wrapper.settings().on_miss != OnMiss::error &&
      !wrapper.real_program(bisheng()).empty()) {
    artifact = wrapper.compile_kernel(ticket.call);
    ticket.was_compiled = "yes";
  }
  if (artifact) fmt::print(stderr, "{}", artifact->log);
  action::write_output(absolute_path(ticket.call.output), ticket.text());
  return 0;
}

void make_real_objects(Wrapper& wrapper, const Words& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const bool is_output = i > 0 && arguments[i - 1] == "-o";
    auto ticket = is_output ? std::nullopt : Ticket::in(arguments[i]);
    if (!ticket) continue;
    compile::append(ticket->arguments, {"-o", absolute_path(arguments[i])});
    if (!wrapper.run(bisheng(), ticket->arguments, ticket->directory))
      throw std::runtime_error("cannot make the object " + arguments[i]);
  }
}

bool is_aicpu(const CompilerCall& call) {
  return ascend::mode_of(call.source.flags) == ascend::Mode::aicpu;
}

// TileLang takes ld.lld from ASCEND_HOME_PATH, but bisheng only from BISHENG_HOME or PATH. It shows
// no output of a call that succeeds, so a warning would go unseen and nothing would be cached.
void refuse_half_an_overlay(const Words& arguments, const fs::path& overlay,
                            const Settings& settings) {
  const auto is_tilelangs = [](const fs::path& word) {
    return word.filename() == "tl_kernel.rel.o";
  };
  if (std::ranges::none_of(arguments, is_tilelangs)) return;
  const std::string home = settings.variable("BISHENG_HOME");
  const auto compiler = action::find_program(
      "bisheng", (home.empty() ? "" : home + "/bin:") + settings.variable("PATH"));
  if (!compiler || action::leads_to_wrapper(*compiler, settings)) return;
  throw InputError(fmt::format(
      "TileLang links through Stoker's overlay but compiles with {}, so nothing is cached. Set "
      "BISHENG_HOME={}, or start the program with 'stoker exec --'",
      compiler->string(), overlay.string()));
}

int link_step(Wrapper& wrapper, const Words& arguments) {
  try {
    const CompilerCall link = jits::read_link_call(arguments);
    auto ticket = Ticket::in(link.input);
    if (!ticket) throw PassOn("the object did not come from stoker-bisheng");
    if (is_aicpu(ticket->call) != is_aicpu(link))
      throw PassOn("the compile and the link disagree on AICPU");
    ticket->call.source.link_flags = link.source.link_flags;
    std::optional<compile::Artifact> artifact = wrapper.find_kernel(ticket->call);
    if (artifact && ticket->was_compiled.empty()) wrapper.log_hit(ticket->call);
    if (!artifact) artifact = wrapper.compile_kernel(ticket->call);
    action::write_output(absolute_path(link.output), artifact->binary);
    return 0;
  } catch (const Cancelled&) {
    throw;
  } catch (const MissError&) {
    throw;
  } catch (const Error& error) {
    make_real_objects(wrapper, arguments);  // The real linker is next.
    throw PassOn(error.what(), PassOn::Work::other);
  }
}

// The one that this program was called through, else the one that the environment names.
fs::path overlay_in_use(const fs::path& program) {
  std::vector<fs::path> roots = {absolute_path(program).parent_path().parent_path()};
  for (const char* variable : {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "BISHENG_HOME"}) {
    if (const char* root = std::getenv(variable)) roots.emplace_back(root);
  }
  const auto found = std::ranges::find_if(
      roots, [](const fs::path& root) { return ascend::behind_overlay(root) != root; });
  return found == roots.end() ? fs::path() : absolute_path(*found);
}

int wrap_cann(const fs::path& program, const Words& arguments) {
  const fs::path overlay = overlay_in_use(program);
  TextMap variables;
  if (!overlay.empty()) variables["ASCEND_HOME_PATH"] = ascend::behind_overlay(overlay);
  Wrapper wrapper(variables);
  if (program.filename() == "ld.lld") {
    refuse_half_an_overlay(arguments, overlay, wrapper.settings());
    return wrapper.serve(linker(), arguments, [&] { return link_step(wrapper, arguments); });
  }
  return wrapper.serve(bisheng(), arguments,
                       [&] { return compile_step(wrapper, arguments, overlay); });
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
  return exit_status_of("stoker-bisheng", [&] { return wrap_cann(program, arguments); });
}

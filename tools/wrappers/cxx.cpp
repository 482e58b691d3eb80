// stoker-c++: a C or C++ compiler with a store behind it.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "runtime/action/wrappers.hpp"
#include "tools/wrappers/build_steps.hpp"
#include "tools/wrappers/host_compiler.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::wrappers {
namespace {

// In a process of its own, because a call that is not cached ends by becoming the real compiler.
int serve_step(const Tool& compiler, const Words& arguments) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int status = exit_status_of("stoker-c++", [&] {
      Wrapper wrapper;
      return wrapper.serve(compiler, arguments,
                           [&] { return wrapper.compile(compiler, arguments); });
    });
    std::fflush(nullptr);
    ::_exit(status);
  }
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) != child)
    throw Error("cannot run a step of the build: " + error_text(errno));
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

// Like the real compiler, it shows the errors of every source before it gives up.
int serve_steps(const Tool& compiler, const BuildSteps& steps) {
  const TempDirectory objects;
  int status = 0;
  for (const Words& arguments : steps.compiles(objects.path()))
    status = std::max(status, serve_step(compiler, arguments));
  return status != 0 ? status : serve_step(compiler, steps.link(objects.path()));
}

int wrap_cxx(const fs::path& program, Words arguments) {
  const auto launched = take_launched_program(arguments);
  Wrapper wrapper;
  const bool names_real_compiler =
      launched && !action::leads_to_wrapper(*launched, wrapper.settings());
  const Words command =
      names_real_compiler ? Words{*launched} : host_command(launched.value_or(program));
  const Tool compiler = {command.front(), [&](const Settings& settings) {
                           return jits::find_real_compiler(command.front(), settings);
                         }};
  arguments.insert(arguments.begin(), command.begin() + 1, command.end());
  return wrapper.serve(compiler, arguments, [&] {
    const auto steps = BuildSteps::of(arguments);
    return steps ? serve_steps(compiler, *steps) : wrapper.compile(compiler, arguments);
  });
}

}  // namespace
}  // namespace stoker::wrappers

int main(int argc, char** argv) {
  using namespace stoker::wrappers;
  return exit_status_of("stoker-c++", [&] { return wrap_cxx(argv[0], {argv + 1, argv + argc}); });
}

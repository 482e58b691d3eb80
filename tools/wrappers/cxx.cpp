// stoker-c++: a C or C++ compiler with a store behind it.

#include "runtime/action/wrappers.hpp"
#include "tools/wrappers/host_compiler.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::wrappers {
namespace {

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
  return wrapper.serve(compiler, arguments, [&] { return wrapper.compile(compiler, arguments); });
}

}  // namespace
}  // namespace stoker::wrappers

int main(int argc, char** argv) {
  using namespace stoker::wrappers;
  return exit_status_of("stoker-c++", [&] { return wrap_cxx(argv[0], {argv + 1, argv + argc}); });
}

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/text.hpp"
#include "runtime/compile/options.hpp"

namespace stoker::compile {
namespace {

// "name:value" for each argument.
std::string parsed(const Words& words, OptionTable table = nvcc_options()) {
  Words parts;
  for (const Argument& argument : parse_options(words, table))
    parts.push_back(std::string(argument.option->name) + ":" + argument.value);
  return join(parts, " ");
}

TEST_CASE("an option is the same in every spelling") {
  CHECK(parsed({"-Ia", "-I", "b", "-I=c", "--include-path=d", "-I e"}) ==
        "-I:a -I:b -I:c -I:d -I:e");
  CHECK(parsed({"-Ofc=max", "-O3", "-lineinfo", "-lm", "--expt-extended-lambda"}) ==
        "-Ofc:max -O:3 -lineinfo: -l:m -extended-lambda:");
  CHECK(parsed({"-Xptxas", "-o", "-Xclang", "-c", "k.cu"}) == "-Xptxas:-o :-c :k.cu");
  CHECK(parsed({"-O", "-ok.o", "-gsplit-dwarf", "-g3", "@more"}, gcc_options()) ==
        "-O: -o:k.o -gsplit-dwarf: -g:3 @:more");
  CHECK(parse_options({"--include-path=a"})[0].with_value("b") == Words{"--include-path=b"});
}

TEST_CASE("the table has every option of nvcc --help") {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> help(::popen("nvcc --help", "r"), ::pclose);
  REQUIRE(help);
  int count = 0;
  for (char line[512]; std::fgets(line, sizeof(line), help.get()) != nullptr;) {
    auto words = split(trim(line), ' ');  // --name [VALUE] (-short)
    std::erase(words, "");
    if (!std::string_view(line).starts_with("--")) continue;
    ++count;
    const std::string long_name(words.front());
    const std::string name = replace_all(replace_all(words.back(), "(", ""), ")", "");
    CAPTURE(long_name);
    const Argument argument = parse_options({long_name, "value"})[0];
    CHECK(argument.role() != Role::unknown);
    CHECK(argument.option == parse_options({name, "value"})[0].option);
    // The help leaves out the values of these two.
    const bool has_value = words.size() > 2 || name == "-MF" || name == "-qpp-config";
    CHECK((argument.words.size() == 2) == has_value);
  }
  CHECK(count > 100);
}

}  // namespace
}  // namespace stoker::compile

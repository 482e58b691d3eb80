#include "runtime/backends/ascend/toolkit.hpp"
#include "tests/runtime/backends/ascend/installation.hpp"
#include "tests/support/check.hpp"

using namespace stoker;
using namespace stoker::test;
using backends::ascend::Toolkit;

namespace {

Toolkit find(const TextMap& environment) {
  return backends::ascend::find_toolkit(Settings({.environment = environment}));
}

std::string problem(const TextMap& environment) {
  return error_of<ToolchainError>([&] { find(environment); });
}

void add_programs(const fs::path& directory) {
  write_script(directory / "bisheng");
  write_script(directory / "ld.lld");
}

}  // namespace

TEST_CASE("CANN is found in each of its layouts, for both kinds of host") {
  for (const std::string host : {"x86_64-linux", "aarch64-linux"}) {
    for (const std::string& bin :
         std::vector<std::string>{"bin", host + "/ccec_compiler/bin", "tools/bisheng_compiler/bin",
                                  "compiler/ccec_compiler/bin"}) {
      const TempDirectory root;
      add_programs(root / bin);
      fs::create_directories(root / host / "asc/include");
      write_file(root / host / "ascend_toolkit_install.info",
                 "innerversion=V100\r\nversion=8.5.RC1\r\n");
      const TextMap ways[] = {{{"ASCEND_HOME_PATH", root.path()}},
                              {{"ASCEND_TOOLKIT_HOME", root.path()}},
                              {{"PATH", root / bin}},
                              {{"STOKER_JIT_BISHENG_COMPILER", root / bin / "bisheng"}}};
      for (const TextMap& environment : ways) {
        const Toolkit toolkit = find(environment);
        CHECK(fs::equivalent(toolkit.compiler, root / bin / "bisheng"));
        CHECK(fs::equivalent(toolkit.linker, root / bin / "ld.lld"));
        CHECK(fs::equivalent(toolkit.headers, root / host / "asc/include"));
        CHECK(toolkit.version == "8.5.RC1");
      }
    }
  }
}

TEST_CASE("without a variable, the usual directories are searched, the newest release first") {
  if (fs::exists("/usr/local/Ascend")) SKIP("this machine's own CANN comes first");
  const TempDirectory home;
  const TextMap environment = {{"HOME", home.path()}};
  CHECK_CONTAINS(problem(environment), "set ASCEND_HOME_PATH");
  CHECK_CONTAINS(problem(environment),
                 "/usr/local/Ascend/cann, /usr/local/Ascend/ascend-toolkit/latest, " +
                     (home / "Ascend/cann").string());
  for (const char* better : {"ascend-toolkit/latest", "cann-9.2.0", "cann-10.0.0", "cann"}) {
    add_programs(home / "Ascend" / better / "bin");
    CHECK(find(environment).root == home / "Ascend" / better);
  }
}

TEST_CASE("a wrong variable, an old release and a missing linker are each refused") {
  const TempDirectory root;
  const TextMap environment = {{"ASCEND_HOME_PATH", root.path()},
                               {"ASCEND_TOOLKIT_HOME", doubles::cann_stand_in("9.2")}};
  CHECK_CONTAINS(problem(environment),
                 "ASCEND_HOME_PATH is '" + root.path().string() + "', which has no bisheng");
  write_script(root / "bin/bisheng");
  CHECK_CONTAINS(problem(environment), "no ld.lld");
  write_file(root / "share/info/runtime/version.info", "Version=8.3.RC2\n");
  CHECK_CONTAINS(problem(environment), "is 8.3.RC2; Stoker needs 8.5 or later");
  CHECK_CONTAINS(problem({{"DJ_JIT_BISHENG_COMPILER", root / "none"}}), "DJ_JIT_BISHENG_COMPILER");
}

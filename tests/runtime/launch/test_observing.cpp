#include <nlohmann/json.hpp>

#include <set>

#include "tests/runtime/launch/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("hits are counted by tier and misses by reason") {
  FillProject project;
  const auto counters_after = [&](int lookups) {
    Runtime runtime(project.options());
    for (int i = 0; i < lookups; ++i) runtime.kernel(project.source());
    return runtime.counters();
  };
  const Counters cold = counters_after(3);
  CHECK((cold.misses_new == 1 && cold.compiled == 1 && cold.loaded == 1 && cold.memory_hits == 2 &&
         cold.store_hits == 0));
  CHECK((cold.compile_seconds > 0 && cold.wait_seconds > 0 && cold.load_seconds > 0));
  const Counters warm = counters_after(1);
  CHECK((warm.store_hits == 1 && warm.misses_new == 0 && warm.wait_seconds == 0));

  project.write("far/value.h", "#define VALUE 2\n");
  CHECK(counters_after(1).misses_headers == 1);
  project.wrap_compiler();
  CHECK(counters_after(1).misses_toolchain == 1);
  Runtime(project.options()).store().export_bundle(project / "all.bundle");
  project.settings["CACHE_DIR"] = (project / "empty:").string() + (project / "all.bundle").string();
  CHECK(counters_after(1).bundle_hits == 1);
}

TEST_CASE("counters come as JSON and as Prometheus text") {
  const Counters counters{.store_hits = 3, .misses_headers = 2, .wait_seconds = 0.25};
  const auto json = nlohmann::json::parse(counters.to_json());
  CHECK(json.size() == sizeof(Counters) / 8);
  CHECK(json["store_hits"] == 3);
  CHECK(json["wait_seconds"] == 0.25);
  CHECK_CONTAINS(counters.to_prometheus(),
                 "# TYPE stoker_wait_seconds_total counter\nstoker_wait_seconds_total 0.25\n");
  CHECK_CONTAINS(counters.to_prometheus("a\"b\n"),
                 "\nstoker_misses_total{runtime=\"a\\\"b\\n\",reason=\"headers\"} 2\n");
  CHECK(count_of(counters.to_prometheus(), "# TYPE stoker_hits_total") == 1);
}

TEST_CASE("TRACE keeps a whole timeline, and leaves another kind of file alone") {
  const FillProject project;
  Source source = project.source();
  source.name = "odd \"name\" \xFF";
  Runtime runtime(project.options({{"TRACE", project / "trace.json"}}));
  runtime.kernel(source);
  std::set<std::string> steps;
  for (const auto& event : nlohmann::json::parse(read_file(project / "trace.json"))) {
    steps.insert(event["name"]);
    CHECK(event["ph"] == "X");
    CHECK(event["dur"] >= 0);
    CHECK_CONTAINS(event["args"]["kernel"].get<std::string>(), "odd \"name\"");
  }
  CHECK(steps == std::set<std::string>{"look up", "compile", "store", "load", "wait"});

  const std::string other = project.write("notes.json", "[\n1\n]\n");
  Runtime(project.options({{"TRACE", other}})).kernel(source);
  CHECK(read_file(other) == "[\n1\n]\n");
  CHECK(count_of(project.log(), "warning: cannot write the trace") == 1);
}

TEST_CASE("a caller's signature and post hook are part of the key") {
  const FillProject project;
  RuntimeOptions options = project.options();
  const auto compile = [&] { return Runtime(options).compile(project.source()); };
  const auto why = [&] { return Runtime(options).why(project.source()).reasons.at(0); };
  const Binary plain = compile();

  options.signature = "cutlass 4.2";
  CHECK(why() == "the signature was '', and is now 'cutlass 4.2'");
  options.signature = "";
  options.post_hook = project.script("hook", "printf stamped >> \"$1\"");
  CHECK(why() == "the post hook has changed");
  CHECK(compile().bytes.ends_with("stamped"));
  CHECK_FALSE(compile().was_compiled);
  options.post_hook =
      project.write("hook.py", "import sys\nopen(sys.argv[1], 'ab').write(b'python')\n");
  CHECK(compile().bytes.ends_with("python"));
  project.write("hook.py", "raise SystemExit('no good')");
  CHECK_CONTAINS(error_of<CompileError>(compile), "no good");
  options.post_hook = "";
  CHECK(compile().key == plain.key);
}

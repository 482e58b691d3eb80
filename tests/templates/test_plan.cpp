#include <limits>
#include <set>

#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

using Range = Plan::Range;

struct Enumeration {
  std::uint64_t combinations;
  Strings distinct;

  Enumeration(const Template& kernel, const Plan::Sweep& sweep, const Facts& facts = {}) {
    combinations = kernel.enumerate(sweep, facts, [&](const Scope& scope) {
      distinct.push_back(flat(kernel.param_texts(scope)));
    });
  }
};

struct PlanDirectory : TempDirectory {
  Plan read(std::string_view text) const {
    write_file(*this / "plan.json", text);
    return templates::read_plan(*this / "plan.json");
  }

  Plan read_with(const std::string& with) const {
    return read(R"({"kernels": [{"template": "t", "with": )" + with + "}]}");
  }
};

const Plan::Sweep& sweep_at(const Plan& plan, std::size_t index) {
  return std::get<Plan::Sweep>(plan.items.at(index));
}

Template one_param(const std::string& type) {
  return make_template(R"("dims": {"m": {}}, "params": {"n": {"type": ")" + type + "\"}}");
}

TEST_CASE("the sample plan comes down to eight kernels") {
  const Plan plan = templates::read_plan(kExamples / "plan.json");
  CHECK(plan.targets == Strings{"sm_90a"});
  const Plan::Sweep& sweep = sweep_at(plan, 0);
  CHECK(sweep.template_name == kExamples / "scale_rows");
  const Enumeration result(Template::find(sweep.template_name, {}), sweep);
  CHECK(result.combinations == 65536);
  REQUIRE(result.distinct.size() == 8);
  CHECK(result.distinct[0] == "dtype=f16 cols=1536 threads=256");
  CHECK(result.distinct[1] == "dtype=f16 cols=1536 threads=128");
  CHECK(result.distinct[7] == "dtype=bf16 cols=7168 threads=128");
}

TEST_CASE("a sweep finds just what live calls would") {
  const Template kernel = make_template(R"json("dims": {"m": {}}, "params": {"n": {"type": "int"},
      "tile": {"type": "int", "default": "m == 777 ? 1 : next_pow2(m * n % device.sm_count)"}})json");
  const Facts facts = {{"device.sm_count", 132}};
  Strings live;
  std::set<std::string> seen;
  for (const int n : {3, 12, 3}) {
    for (int m = 2; m <= 1000; m += 5) {
      const std::string params = params_of(kernel, {{"n", n}, {"m", m}}, facts);
      if (seen.insert(params).second) live.push_back(params);
    }
  }
  const Enumeration result(
      kernel, {"", {{"n", {Range{3, 12, 9}, "3"}}, {"m", {Range{2, 1000, 5}}}}}, facts);
  CHECK(result.combinations == 600);
  CHECK(result.distinct == live);
}

TEST_CASE("ranges reach the ends of the integers") {
  constexpr auto kMax = std::numeric_limits<std::int64_t>::max();
  const Enumeration result(one_param("int"), {"", {{"n", {Range{-kMax - 1, kMax, kMax}}}}});
  CHECK(result.combinations == 3);
  CHECK(result.distinct == Strings{"n=-9223372036854775808", "n=-1", "n=9223372036854775806"});
  CHECK(Enumeration(one_param("float"), {"", {{"n", {Range{1, 2}, "1.0"}}}}).distinct ==
        Strings{"n=1.0", "n=2.0"});
  CHECK(Enumeration(make_template(""), {}).distinct.size() == 1);
}

TEST_CASE("ten million combinations are allowed, and a billion is the limit") {
  const Template kernel = make_template(R"("dims": {"m": {}}, "params": {"n": {"type": "int"},
      "odd": {"type": "bool", "default": "m == 4999999"}})");
  const Enumeration result(kernel, {"", {{"n", {"1", "2"}}, {"m", {Range{1, 5'000'000}}}}});
  CHECK(result.combinations == 10'000'000);
  CHECK(result.distinct.size() == 4);
  const Range all = {std::numeric_limits<std::int64_t>::min(),
                     std::numeric_limits<std::int64_t>::max()};
  CHECK_REFUSED(Enumeration(kernel, {"", {{"n", {all}}}}), "limit of 1000000000 combinations");
  CHECK_REFUSED(Enumeration(kernel, {"", {{"n", {Range{1, 40000}}}, {"m", {Range{1, 40000}}}}}),
                "limit of 1000000000 combinations");
  int visits = 0;
  CHECK_REFUSED(one_param("int").enumerate({"", {{"n", {Range{0, 100'000}}}}}, {},
                                           [&](const Scope&) { ++visits; }),
                "n=100000: over the limit of 100000 distinct kernels");
  CHECK(visits == 0);
}

TEST_CASE("a dim that steers nothing is counted and held to its limits, but not walked") {
  const Template kernel = make_template(R"("dims": {"m": {"max": 4000000000}, "k": {}},
      "params": {"n": {"type": "int"}}, "require": [{"that": "k != 7"}])");
  const Enumeration result(kernel, {"", {{"m", {Range{0, 4'000'000'001, 2}}}, {"n", {"1", "2"}}}});
  CHECK(result.combinations == 4'000'000'002);
  CHECK(result.distinct == Strings{"n=1", "n=2"});
  CHECK_REFUSED(Enumeration(kernel, {"", {{"n", {"1"}}, {"m", {"1", Range{1, 4'000'000'001}}}}}),
                "cannot be '4000000001'");
  CHECK_REFUSED(Enumeration(kernel, {"", {{"n", {"1"}}, {"k", {Range{1, 9}}}}}), "k=7");
}

TEST_CASE("a long walk can be ended") {
  const Template kernel = make_template(R"("dims": {"m": {}}, "require": [{"that": "m > 0"}])");
  CHECK_THROWS_AS(
      kernel.enumerate(
          {"", {{"m", {Range{1, 1'000'000}}}}}, {}, [](const Scope&) {}, [] { throw Cancelled(); }),
      Cancelled);
}

TEST_CASE("a plan of every kind of item is read as it was written") {
  const std::string text = R"({
  "targets": ["sm_90a"],
  "device": {"sm_count":132},
  "kernels": [
    {"source":"#include \"k.h\"\n","entry":"k<1>","flags":["-G"],"defines":{"A":"1"},"signature":"v1","post_hook":"/hook"},
    {"model":"/config.json","tp":8,"ep":2,"dp":4,"max_tokens":9,"max_context":7,"dtype":"f32","templates":["rmsnorm"],"targets":["sm_100f"],"device":{"sm_count":148}},
    {"history":true},
    {"history":"/old.bundle"},
    {"template":"t","with":{"a":"007","b":[true,1,{"from":1,"to":9,"step":2}]},"description":"here"}
  ]
}
)";
  Plan plan = templates::parse_plan(text);
  std::get<Plan::Sweep>(plan.items.back()).origin = "here";
  CHECK(templates::plan_to_json(plan) == text);
}

TEST_CASE("a written plan holds a source as text, or refuses it") {
  Plan plan;
  plan.items.emplace_back(Source{.text = (kExamples / "plan.json").native()});
  const Plan again = templates::parse_plan(templates::plan_to_json(plan));
  CHECK(std::get<Source>(again.items.at(0)).text == (kExamples / "plan.json\n").native());
  plan.items.emplace_back(Source{.text = "// caf\xE9\n"});
  CHECK_REFUSED(templates::plan_to_json(plan), "a source or path that is not UTF-8");
}

TEST_CASE("a bad sweep names its place and combination") {
  const Template kernel = scale_rows();
  const auto run = [&](const Plan::Axis& axis) {
    return Enumeration(kernel, {"", {{"dtype", {"f32"}}, {"cols", {"8"}}, axis}, "plan.json:3"});
  };
  CHECK_REFUSED(
      run({"threads", {"32", "40"}}),
      "plan.json:3 with dtype=f32, cols=8, threads=40: scale_rows: threads must be whole");
  CHECK_REFUSED(run({"row", {"1"}}), "plan.json:3: scale_rows: unknown param, dim or scalar 'row'");
  CHECK_REFUSED(run({"rows", {"1", Range{-1, 1}}}),
                "plan.json:3: scale_rows: dim 'rows' cannot be '-1'");
  CHECK_REFUSED(run({"rows", {Range{1, 2, 0}}}), "step is at least 1");
  CHECK_REFUSED(run({"rows", {}}), "'rows' has no values");
  CHECK_REFUSED(run({"cols", {"9"}}), "'cols' is given twice");
}

TEST_CASE("'with' takes values, lists, ranges and a list of objects") {
  const PlanDirectory directory;
  const Plan plan = directory.read_with(
      "[{\"n\": \"7\"},\n{\"n\": [1, {\"from\": \"10\", \"to\": 3.1e1, \"step\": 10}, 5.0]}]");
  REQUIRE(plan.items.size() == 2);
  CHECK(sweep_at(plan, 1).origin == (directory / "plan.json:2: kernels[0].with[1]").native());
  CHECK(Enumeration(one_param("int"), sweep_at(plan, 0)).distinct == Strings{"n=7"});
  CHECK(Enumeration(one_param("int"), sweep_at(plan, 1)).distinct ==
        Strings{"n=1", "n=10", "n=20", "n=30", "n=5"});
}

TEST_CASE("JSON Lines hold items and settings") {
  const PlanDirectory directory;
  write_file(directory / "src/k.cu", "text\r\n");
  write_file(directory / "mine/template.json", "");
  const Plan plan = directory.read(R"({"targets": "sm_90a", "device": {"sm_count": "132"}}
{"source": "src/k.cu", "entry": "k<1>", "flags": ["-DA"], "include_dirs": ["inc"]}

{"source": "#include <k.cuh>", "defines": {"N": 4}, "name": "mine"}
{"source": "__global__ void k() {} // src/k.cu"}
{"template": "rmsnorm"}
[{"template": "mine"}, {"template": "elsewhere"}]
)");
  CHECK(plan.targets == Strings{"sm_90a"});
  CHECK(plan.facts == Facts{{"device.sm_count", 132}});
  REQUIRE(plan.items.size() == 6);
  const auto& file = std::get<Source>(plan.items[0]);
  CHECK(file.text == "text\n");
  CHECK(file.name == "k.cu");
  CHECK(file.entry == "k<1>");
  CHECK(file.flags == Strings{"-DA"});
  CHECK(file.include_dirs == Strings{directory / "src", directory / "inc"});
  const auto& text = std::get<Source>(plan.items[1]);
  CHECK(text.text == "#include <k.cuh>");
  CHECK(text.name == "mine");
  CHECK(flat(text.defines) == "N=4");
  CHECK(std::get<Source>(plan.items[2]).text.starts_with("__global__"));
  CHECK(sweep_at(plan, 3).template_name == "rmsnorm");
  CHECK(sweep_at(plan, 4).template_name == directory / "mine");
  CHECK(sweep_at(plan, 5).template_name == "elsewhere");
  CHECK(directory.read(R"({"kernels": []})").items.empty());
}

TEST_CASE("a mistake in a plan names its place") {
  const PlanDirectory directory;
  CHECK_REFUSED(templates::read_plan(directory / "absent.json"), "absent.json: No such file");
  CHECK_REFUSED(directory.read(" \n"), "holds no JSON");
  CHECK_REFUSED(directory.read(R"({"targets": []})"), "\"kernels\" is missing");
  CHECK_REFUSED(directory.read(R"({"kernel": []})"), "did you mean 'kernels'?");
  CHECK_REFUSED(directory.read("{\"template\": \"t\"}\n{\"templat\": \"t\"}"),
                "plan.json:2: templat: unknown key 'templat' (did you mean 'template'?)");
  CHECK_REFUSED(directory.read(R"([{"with": {}}])"), R"([0]: an item needs "template", "source")");
  CHECK_REFUSED(directory.read(R"({"template": "t", "entry": "k"})"), "unknown key 'entry'");
  CHECK_REFUSED(directory.read(R"({"source": "gone.cu"})"), "source: cannot read");
  CHECK_REFUSED(directory.read(R"({"device": {"sm_count": "many"}})"),
                "device.sm_count: expected a 64-bit");
  CHECK_REFUSED(directory.read(R"({"device": {"n": 1}} {"device": {"n": 2}})"),
                "already set it to 1");
  CHECK_REFUSED(directory.read(R"({"device": {"model": "A"}} {"device": {"model": "B"}})"),
                "already set it to A");
  CHECK_REFUSED(directory.read_with(R"({"n": []})"), "kernels[0].with.n: the list is empty");
  CHECK_REFUSED(directory.read_with("[]"), "kernels[0].with: the list is empty");
  CHECK_REFUSED(directory.read_with(R"({"n": [null]})"),
                "n[0]: expected a string, number or boolean");
  CHECK_REFUSED(directory.read_with(R"({"n": {"from": 1}})"), "\"to\" is missing");
  CHECK_REFUSED(directory.read_with(R"({"n": {"from": 2, "to": 1}})"), "below \"from\"");
  CHECK_REFUSED(directory.read_with(R"({"n": {"from": 1, "to": 2, "step": 0}})"),
                "step: expected at least 1");
}

}  // namespace
}  // namespace stoker::test

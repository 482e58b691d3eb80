// JSON in each encoding, and plans.

#include <stoker/error.hpp>

#include "base/json.hpp"
#include "templates/manifest/template.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

void visit(const Json& json) {
  require(!json.place().empty(), "a value has a place");
  accepts<InputError>([&] { json.integer(); });
  accepts<InputError>([&] { json.boolean(); });
  if (json.kind() != Json::Kind::list && json.kind() != Json::Kind::object) return;
  for (const Json* child : json.kind() == Json::Kind::list ? json.items() : json.members())
    visit(*child);
}

bool run(std::string_view input) {
  Plan plan;
  const auto parse = [&] {
    const JsonDocument document(input, "fuzz");
    for (const Json* root : document.roots()) visit(*root);
    plan = templates::parse_plan(input);
  };
  if (!accepts<InputError>(parse)) return false;
  const std::string written = templates::plan_to_json(plan);
  require(accepts<InputError>([&] { JsonDocument(written, "written"); }),
          "a plan is written as JSON");
  return true;
}

std::string as_utf16(std::string_view ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes.append({c, '\0'});
  return bytes;
}

}  // namespace

Target plan_target() {
  const std::string plan = R"({"targets": ["sm_90a"], "device": {"sm_count": "132", "model": "H"},
  /* A comment. */ "kernels": [
    {"template": "rmsnorm", "with": [{"dtype": ["f16", "bf16"], "cols": 1.5e3, "on": true,
                                      "rows": {"from": 1, "to": 16384, "step": 2}},]},
    {"source": "#include <\u00e9\ud83d\ude00.h>\n", "entry": "k<1>", "flags": "-g", "name": null,
     "defines": {"N": 4}, "include_dirs": ["."], "targets": "host"}]})";
  return {{plan, as_utf16(plan),
           "\xef\xbb\xbf{\"targets\": \"host\"}\r\n{\"template\": \"gemm\"} // JSON Lines\r\n"},
          run};
}

}  // namespace stoker::fuzz

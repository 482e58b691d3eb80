// template.json, and all that is done with a template short of compiling it.

#include <stoker/error.hpp>

#include "templates/manifest/tuning_space.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

using namespace templates;

void use(const Template& kernel, Section section) {
  const Facts facts = {{"device.sm_count", 132}, {"target.arch", 90}};
  const CallLayout layout = kernel.layout(facts, {}, {});
  Scope scope = kernel.scope(facts);
  require(accepts<InputError>([&] { kernel.bind(scope, borrow(layout.values)); }),
          "a template takes back its own values");
  kernel.specialize(scope);
  for (const CallLayout::TensorSpec& tensor : layout.tensors) {
    if (tensor.fill) accepts<InputError>([&] { tensor.fill(7, 0x7fffffff); });
  }
  accepts<InputError>([&] {
    const Dialect dialect{section, [](DType dtype) { return name_of(dtype); }};
    kernel.render(kernel.fallback(scope), dialect);
    const TuningSpace space(kernel, facts, {});
    space.launch_text(space.with(space.candidates().back()), section);
  });
}

bool run(std::string_view input) {
  static const fs::path directory = as_file("k.cu.in", "int k = {{ 1 + 2 }};\n").parent_path();
  as_file("template.json", input);
  return accepts<InputError>([&] {
    const Template kernel = Template::find(directory.native(), {});
    kernel.info();
    for (const Section section : {Section::cuda, Section::ascend}) use(kernel.on(section), section);
  });
}

}  // namespace

Target template_target() {
  return {{R"json({"name": "t", // A comment.
  "params": {
    "dtype": {"type": "dtype", "values": ["f32", "half"]},
    "act": {"type": "choice", "values": ["relu", "A::b"], "default": "relu"},
    "eps": {"type": "float", "min": 0, "default": 1e-6},
    "biased": {"type": "bool", "default": false},
    "cols": {"type": "int", "min": 1, "max": "4096"},
    "tile": {"type": "int", "default": "rows < device.sm_count ? 8 : cols", "tune": [8, 16]}},
  "dims": {"rows": {"min": 0}},
  "require": [{"that": "tile % 8 == 0", "else": "no"}],
  "args": [
    {"name": "x", "tensor": "dtype", "shape": ["rows", "cols"], "fill": "random % cols + index"},
    {"name": "b", "tensor": "f32", "shape": ["cols"], "if": "biased", "inout": true},
    {"name": "w", "tensor": "u8", "shape": ["tile * rows"], "workspace": true},
    {"name": "s", "scalar": "f16", "default": "eps * 2"}, {"name": "pass", "scalar": "i32"},
    {"name": "map", "bytes": 128, "align": 64},],
  "example": {"dtype": "f32", "rows": 3, "cols": 64}, "fallback": {"cols": 0},
  "cuda": {"source": "k.cu.in", "entry": "k<{{dtype}}, {{act}}, {{tile}}>", "passes": 2,
           "flags": ["{% if biased %}-g{% endif %}"], "defines": {"N": "{{cols}}"},
           "grid": ["rows + pass", 2], "block": "tile", "smem": "cols * sizeof(dtype)"},
  "ascend": {"source": "k.cu.in", "blocks": "min(rows, 8)",
             "params": {"tile": {"default": 16}}, "require": {"that": "tile > 0"},
             "steps": [{"name": "a", "args": ["x", {"scalar": "u32", "value": "rows"}]},
                       {"name": "b", "if": "rows > 1", "entry": "b"}]}})json"},
          run};
}

}  // namespace stoker::fuzz

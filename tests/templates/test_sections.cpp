// What a section may have of its own: params, requirements, steps and argument lists.

#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

Template two_vendors() {
  return make_template(R"(
    "params": {"tile": {"type": "int", "max": 256, "default": 16}, "stages": {"type": "int"}},
    "example": {"wgmma": true}, "fallback": {"tile": 8, "wgmma": false},
    "layers": [{"kind": "norm", "with": {"tile": 32, "wgmma": true}}],
    "ascend": {"source": "k.cu.in", "params": {"stages": {"default": 2}, "tile": {"max": 64}},
               "fallback": {"tile": 4}, "blocks": [2, 3], "threads": [32, 2]})",
                       R"("params": {"stages": {"default": "wgmma ? 6 : 3"},
                                     "wgmma": {"type": "bool", "default": false}},
                          "require": [{"that": "stages > 2", "else": "too shallow"}])");
}

TEST_CASE("each section has its own params, requirements and fallback") {
  const Template cuda = two_vendors().on(Section::cuda);
  const Template ascend = cuda.on(Section::ascend);
  CHECK(params_of(cuda, {{"wgmma", true}, {"tile", 128}}) == "tile=128 stages=6 wgmma=true");
  CHECK(params_of(ascend, {{"wgmma", true}}) == "tile=16 stages=2");
  CHECK_REFUSED(params_of(cuda, {{"stages", 2}}), "too shallow");
  CHECK_REFUSED(params_of(ascend, {{"tile", 128}}), "64");
  CHECK_REFUSED(params_of(ascend, {{"wgma", true}}), "wgma");
  CHECK(flat(ascend.param_texts(ascend.fallback(specialized(ascend, {})))) == "tile=4 stages=2");
  CHECK(cuda.info().params.at(2).description.starts_with("cuda: bool"));
  CHECK(ascend.info().sections == Strings{"cuda", "ascend"});

  LaunchConfig config;
  ascend.shape_launch({}, Section::ascend, config);
  CHECK((config.grid == Dim3{2, 3} && config.block == Dim3{32, 2}));
}

TEST_CASE("a step is compiled unless the params and the target rule it out") {
  const Template kernel =
      make_template(R"("params": {"fast": {"type": "bool"}}, "dims": {"rows": {}})",
                    R"("flags": ["-O2"], "steps": [
        {"name": "a", "if": "fast && target.arch == 90", "entry": "a", "flags": []},
        {"name": "b", "if": "!fast && rows > device.sm_count", "entry": "b"}])");
  const auto compiled = [&](bool fast, int arch) {
    const Scope scope = specialized(kernel, {{"fast", fast}, {"rows", 1}},
                                    {{"target.arch", arch}, {"device.sm_count", 4}});
    std::string text;
    for (const Scope& step : kernel.steps(scope)) {
      const Source source = kernel.render(step, kCuda);
      text += source.entry + (source.flags.empty() ? "" : source.flags[0]);
    }
    return text;
  };
  CHECK(compiled(true, 90) == "a");
  CHECK(compiled(false, 90) == "b-O2");
  CHECK_REFUSED(compiled(true, 80), "every step is false with fast=true, target.arch=80");
}

TEST_CASE("a kernel's own list passes a tensor as a pointer and as a map, and works out numbers") {
  using Kind = templates::KernelParameter::Kind;
  const Template kernel = make_template(
      R"("dims": {"n": {}}, "args": [{"name": "x", "tensor": "f32", "shape": ["n"]},
          {"name": "w", "tensor": "f32", "shape": ["n", 8], "workspace": "persistent"}])",
      R"("args": [{"name": "w", "map": {"box": [1, 4]}}, {"name": "x", "map": {"box": [4]}}, "x",
                  {"scalar": "i8", "value": "n * 20"}, {"scalar": "f32", "value": "1.0 / n"}])");
  alignas(16) const std::array<float, 8> x{};
  const auto parameter = [&](std::size_t index, std::int64_t n, int start = 0) {
    const std::array<Argument, 1> arguments = {Tensor(&x[start], DType::f32, {n})};
    const Scope scope = specialized(kernel, {{"n", n}});
    templates::PackedArguments packed;
    kernel.pack(scope, arguments, packed);
    return kernel.parameter(index, scope, scope, Section::cuda, arguments, packed);
  };
  CHECK(parameter(0, 4).map.sizes == std::array<std::uint64_t, 5>{8, 4});
  CHECK((parameter(1, 4).kind == Kind::map && parameter(2, 4).kind == Kind::address));
  CHECK((parameter(3, 4).number == 80 && parameter(3, 4).size == 1));
  CHECK(parameter(4, 4).number == 0x3e800000);
  CHECK_REFUSED(parameter(3, 7), "'n * 20' is 140 with n=7, which does not fit i8");
  CHECK_REFUSED(parameter(1, 4, 1), "must start at a multiple of 16");
}

TEST_CASE("mistakes in steps and workspaces are named") {
  const std::string args = R"("args": [{"name": "scale", "scalar": "f32"}])";
  CHECK_REFUSED(make_template("", R"("steps": [])"), "expected 1 to 16 steps");
  CHECK_REFUSED(make_template("", R"("steps": [{"name": "a"}, {"name": "a"}])"), "already a step");
  CHECK_REFUSED(make_template("", R"("steps": [{"name": "a", "params": {}}])"), "params");
  CHECK_REFUSED(make_template(R"("dims": {"step": {}})", R"("steps": [{"name": "a"}])"), "'step'");
  CHECK_REFUSED(make_template("", R"("args": ["x"])"), "it has none");
  CHECK_REFUSED(make_template(args, R"("args": ["scal"])"), "scale");
  CHECK_REFUSED(make_template(args, R"("args": [{"name": "scale", "map": {}}])"), "only a tensor");
  CHECK_REFUSED(make_template(R"("args": [{"name": "w", "tensor": "u8", "workspace": "zero"}])"),
                R"("zeroed" or "persistent")");
}

}  // namespace
}  // namespace stoker::test

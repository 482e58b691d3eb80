// Templates and plans of format 1 must mean the same in every later release. format_1/ holds files
// that use each feature, and in the .txt files what they come to. Never edit any of them: if a test
// here fails, the change has broken users' files. A new feature gets fixtures of its own.

#include <fmt/core.h>

#include "base/text.hpp"
#include "templates/manifest/layer.hpp"
#include "templates/manifest/tuning_space.hpp"
#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

const fs::path kFrozen = fs::path(STOKER_SOURCE_DIR) / "tests/templates/format_1";
const Facts kFrozenFacts = {{"device.sm_count", 132}, {"target.arch", 90}};

// Results as text, in a form that owes nothing to the product's messages or listings.
class Transcript {
 public:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void source(const Source& source) {
    line("source '{}' entry '{}' signature '{}' hook '{}'", source.name, source.entry,
         source.signature, source.post_hook);
    line("flags [{}] link [{}] defines [{}] include [{}]", join(source.flags, " "),
         join(source.link_flags, " "), flat(source.defines), join(source.include_dirs, " "));
    line("<<{}>>", source.text);
  }

  void kernel(const Template& kernel, Scope scope, Section section) {
    line("kernel {}", flat(kernel.param_texts(scope)));
    source(kernel.render(scope, {section, [](DType dtype) { return name_of(dtype); }}));
    const auto extent = [](Dim3 size) { return fmt::format("{},{},{}", size.x, size.y, size.z); };
    for (int pass = 0; pass < kernel.passes(scope, section); ++pass) {
      kernel.set_pass(scope, pass);
      LaunchConfig config;
      kernel.shape_launch(scope, section, config);
      line("launch grid {} block {} cluster {} shared {} cooperative {} dependent {}",
           extent(config.grid), extent(config.block), extent(config.cluster), config.shared_bytes,
           config.cooperative, config.dependent);
    }
  }

  void sweep(const Template& kernel, const Plan::Sweep& sweep) {
    const auto visit = [&](const Scope& scope) {
      line("{} [{}]", kernel.name(), flat(kernel.param_texts(scope)));
    };
    line("of {} combinations", kernel.enumerate(sweep, kFrozenFacts, visit));
  }

  void destination(const Strings& targets, const Facts& facts) {
    if (!targets.empty()) line("targets {}", join(targets, " "));
    for (const auto& [name, value] : facts) line("fact {}={}", name, value);
  }

  void plan(const Plan& plan) {
    line("plan for device model '{}'", plan.device_model);
    destination(plan.targets, plan.facts);
    for (const Plan::Item& item : plan.items) {
      line("-");
      destination(item.targets, item.facts);
      if (const auto* swept = std::get_if<Plan::Sweep>(&item)) {
        sweep(Template::find(swept->template_name, {}), *swept);
      } else if (const auto* text = std::get_if<Source>(&item)) {
        source(*text);
      } else if (const auto* model = std::get_if<Plan::Model>(&item)) {
        line("model {} tp {} ep {} dp {} tokens {} context {} dtype '{}' templates [{}]",
             model->config, model->tp, model->ep, model->dp, model->max_tokens, model->max_context,
             model->dtype, join(model->templates, " "));
      } else {
        line("history '{}'", std::get<Plan::History>(item).store);
      }
    }
  }

  std::string text() const { return replace_all(text_, kFrozen.native(), "."); }

 private:
  std::string text_;
};

Template frozen_template() { return Template::find((kFrozen / "everything").native(), {}); }

TEST_CASE("format 1: a template renders and launches as recorded") {
  const Template kernel = frozen_template();
  CHECK(kernel.info().description == "Uses every field of a template.");
  const Scope few = specialized(kernel, {{"dtype", "f32"}, {"cols", 7}, {"rows", 3}}, kFrozenFacts);
  const Scope many = specialized(
      kernel, {{"dtype", "bf16"}, {"cols", 7168}, {"rows", 99}, {"biased", true}}, kFrozenFacts);
  Transcript result;
  result.kernel(kernel, few, Section::cuda);
  result.kernel(kernel, many, Section::cuda);
  result.kernel(kernel, kernel.fallback(many), Section::cuda);
  result.kernel(kernel, many, Section::ascend);
  CHECK(result.text() == read_file(kFrozen / "render.txt"));
}

TEST_CASE("format 1: a template takes arguments, is tuned and serves layers as recorded") {
  const Template kernel = frozen_template();
  Transcript result;
  const CallLayout layout =
      kernel.layout(kFrozenFacts, {}, std::vector<NamedTensor>{{"any", {nullptr, DType::u8, {5}}}});
  result.line("example {}", flat(layout.values));
  std::vector<Argument> arguments;
  for (const CallLayout::TensorSpec& tensor : layout.tensors) {
    Strings sizes;
    for (const std::int64_t size : tensor.shape) sizes.push_back(std::to_string(size));
    result.line("tensor {} {}[{}] read {} result {}", tensor.name, name_of(tensor.dtype),
                join(sizes, ","), tensor.is_read(), tensor.is_result());
    if (tensor.fill) result.line("fill {}", tensor.fill(2, 1005));
    const auto* address = reinterpret_cast<const void*>(16 * (arguments.size() + 1));
    arguments.emplace_back(Tensor(address, tensor.dtype, tensor.shape));
  }
  const std::array<char, 128> map{};
  arguments.emplace_back(by_value(map));
  Scope call = kernel.scope(kFrozenFacts);
  kernel.infer(call, arguments);
  kernel.specialize(call);
  result.line("inferred {}", flat(kernel.param_texts(call)));
  result.line("workspace {}", kernel.workspace_bytes(call).at(0));
  templates::PackedArguments packed{};
  kernel.pack(call, arguments, packed);
  for (std::size_t i = 0; i < packed.count; ++i) {
    result.line("argument of {} bytes {:#x}", packed.sizes[i], packed.storage[i]);
  }

  for (const TextValues& candidate :
       templates::TuningSpace(kernel, kFrozenFacts, {}).candidates()) {
    result.line("candidate {}", flat(candidate));
  }
  const templates::Layer layer = {"linear",
                                  "",
                                  {{"dtype", static_cast<std::int64_t>(DType::bf16)},
                                   {"weight", static_cast<std::int64_t>(DType::f8e4m3)},
                                   {"tokens", 8},
                                   {"rows", 8},
                                   {"e8m0", 0},
                                   {"n", 1536},
                                   {"k", 7168},
                                   {"fp8", 1},
                                   {"block", 128},
                                   {"router", 0},
                                   {"head", 0}}};
  for (const Plan::Sweep& sweep : kernel.serve(layer, kFrozenFacts)) result.sweep(kernel, sweep);
  CHECK(result.text() == read_file(kFrozen / "calls.txt"));
}

TEST_CASE("format 1: plans expand as recorded") {
  Transcript result;
  result.plan(templates::read_plan(kFrozen / "plan.json"));
  result.plan(templates::read_plan(kFrozen / "plan.jsonl"));
  CHECK(result.text() == read_file(kFrozen / "plans.txt"));
}

TEST_CASE("a file of a later format is refused for that, whatever else it holds") {
  const char* refusal = "format: the file is in format 2, and this Stoker reads only format 1";
  CHECK_REFUSED(make_template(R"("novelty": 1, "format": 2)"), refusal);
  CHECK_REFUSED(templates::parse_plan(R"({"kernels": [{"novelty": 1}], "format": "2"})"), refusal);
  CHECK_REFUSED(templates::parse_plan("{\"novelty\": 1}\n{\"format\": 2}"), refusal);
  CHECK_REFUSED(templates::parse_plan(R"([{"novelty": 1, "format": 2}])"), refusal);
  CHECK_REFUSED(make_template(R"("format": 0)"), "format: expected 1, found 0");
}

}  // namespace
}  // namespace stoker::test

#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

const std::string kMembers = R"(
  "params": {
    "n": {"type": "int", "default": 3},
    "eps": {"type": "float", "default": 1e-6},
    "fast": {"type": "bool", "default": true},
    "dtype": {"type": "dtype", "default": "half"},
    "major": {"type": "choice", "values": ["Major::K", "Major::MN"], "default": "Major::K"}
  },
  "dims": {"rows": {}})";

std::string render(std::string_view source, Values values = {}) {
  const Template kernel = make_template(kMembers, "", source);
  return kernel.render(specialized(kernel, values), kCuda).text;
}

std::string repeat(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST_CASE("the sample renders to its own header and an instantiation") {
  const Template kernel = scale_rows();
  const Source source = kernel.render(
      specialized(kernel, {{"dtype", "torch.float16"}, {"cols", "1536"}, {"rows", 8}}), kCuda);
  CHECK(source.entry == "scale_rows<__half, 1536, 256>");
  CHECK(source.text == read_file(kExamples / "scale_rows/scale_rows.cuh"));
  CHECK(source.name == "scale_rows.cuh");
  CHECK(source.include_dirs == Strings{kExamples / "scale_rows"});
}

TEST_CASE("each type renders as C++") {
  CHECK(render("{{n}} {{ eps }}f {{fast}} {{dtype}} {{major}}") == "3 1e-06f true __half Major::K");
  CHECK(render("{{eps}}f", {{"eps", 2}}) == "2.0f");
  CHECK(render("x-{{n}}", {{"n", -1}}) == "x- -1");
  CHECK(render("{{ fast ? 'a}}' : 'b' }} {{ f32 }} {{ 'f32' }}") == "a}} float f32");
  CHECK_REFUSED(render("\n{{dtype}}", {{"dtype", "i8"}}),
                "k.cu.in:2: this target has no type for i8");
}

TEST_CASE("if picks one branch") {
  const char* source =
      "{% if n < 2 %}a{% elif n < 4 %}b{% elif 1 / (n - 3) %}c{% else %}d{% endif %}";
  CHECK(render(source, {{"n", 1}}) == "a");
  CHECK(render(source, {{"n", 3}}) == "b");
  CHECK(render(source, {{"n", 4}}) == "c");
  CHECK(render(source, {{"n", 9}}) == "d");
  CHECK(render("a{% if !fast %}b{% endif %}c") == "ac");
}

TEST_CASE("for goes over ranges and lists") {
  CHECK(render("{% for i in range(n) %}{% for j in range(i, n) %}{{i}}{{j}} {% endfor %}"
               "{% endfor %}") == "00 01 02 11 12 22 ");
  CHECK(render("{% for i in range(max(n, 4), 0, -2) %}{{i}}{% endfor %}") == "42");
  CHECK(render("{% for i in range(0) %}x{% endfor %}").empty());
  CHECK(render("{% for t in [f32, dtype] %}{{t}}:{{sizeof(t)}} {% endfor %}") ==
        "float:4 __half:2 ");
  CHECK(render("{% for w in ['x', 'y,'] %}{{w}}{{w == 'x'}}{% endfor %}") == "xtruey,false");
  CHECK(render("{% for i in range(0x7ffffffffffffffe, 0x7fffffffffffffff, 9) %}x{% endfor %}") ==
        "x");
}

TEST_CASE("a tag alone on its line leaves no line") {
  CHECK(render("a\n  {% for i in range(2) %}\n  b{{i}};\n  {% endfor %}  \nc\n") ==
        "a\n  b0;\n  b1;\nc\n");
  CHECK(render("{% if fast %}\r\n{% if n %}\r\nx\r\n{% endif %}\r\n{% endif %}") == "x\n");
}

TEST_CASE("C++'s own braces survive") {
  CHECK(render("int a[] = {{{n}}}; {{% if fast %}1{% endif %}}") == "int a[] = {3}; {1}");
  CHECK(render("{% raw %}{{1, 2}} {% if %}{%endraw%}{{n}}") == "{{1, 2}} {% if %}3");
  CHECK_REFUSED(render("A a{{1, 2}};"), "write them as '{ {'");
}

TEST_CASE("a mistake in a source names its line") {
  CHECK_REFUSED(render("\n\n{{ fsat }}"),
                "k.cu.in:3: in 'fsat': unknown name 'fsat' (did you mean 'fast'?)");
  CHECK_REFUSED(render("\n{% if fast %}\n"), "k.cu.in:2: {% if %} has no {% endif %}");
  CHECK_REFUSED(render("{% if n %}\n{% endfor %}"), ":2: expected {% endif %}, found {% endfor %}");
  CHECK_REFUSED(render("{% else %}"), "has no matching opening tag");
  CHECK_REFUSED(render("{% if n %}{% else if fast %}{% endif %}"), "takes no arguments");
  CHECK_REFUSED(render("{% endiff %}"), "did you mean 'endif'?");
  CHECK_REFUSED(render("{{ n"), "'{{' has no '}}'");
  CHECK_REFUSED(render("{% raw %}"), "has no {% endraw %}");
  CHECK_REFUSED(render("{% for i in n %}{% endfor %}"), "for NAME in range(END)");
  CHECK_REFUSED(render("{% for n in range(2) %}{% endfor %}"), "the name 'n' is taken");
  CHECK_REFUSED(render("{% for i in range(2) %}{% endfor %}{{i}}"), "unknown name 'i'");
  CHECK_REFUSED(render("{% for i in range(0, 2, 0) %}{% endfor %}"), "cannot be 0");
  CHECK_REFUSED(render("{{ rows }}"), "'rows' is known only at launch");
}

TEST_CASE("rendering stops at its limits") {
  CHECK_REFUSED(render("{% for i in range(1 << 60) %}{% endfor %}"), "limit of 1000000 passes");
  CHECK_REFUSED(render("{% for i in range(99) %}" + std::string(1 << 20, 'x') + "{% endfor %}"),
                "limit of 67108864 bytes");
  CHECK_REFUSED(render(repeat("{% if n %}", 65)), "limit of 64 levels");
  std::string loops;
  for (int i = 0; i < 8; ++i) loops += "{% for i" + std::to_string(i) + " in [5] %}";
  CHECK(render(loops + "{{ i0 + i7 }}" + repeat("{% endfor %}", 8)) == "10");
  CHECK_REFUSED(render(loops + "{% for j in [1] %}"), "limit of 8 levels");
}

TEST_CASE("flags and defines render, and an empty flag is dropped") {
  const Template kernel = make_template(kMembers, R"(
      "flags": ["-maxrregcount={{n * 32}}", "{% if !fast %}-fmad=false{% endif %}"],
      "defines": {"N": "{{n}}", "ONE": 1, "EMPTY": ""})");
  const Source source = kernel.render(specialized(kernel, {}), kCuda);
  CHECK(source.flags == Strings{"-maxrregcount=96"});
  CHECK(flat(source.defines) == "N=3 ONE=1 EMPTY=");
  CHECK(kernel.render(specialized(kernel, {{"fast", "no"}}), kCuda).flags.back() == "-fmad=false");
  CHECK_REFUSED(kernel.render(specialized(kernel, {}), kAscend), "has no \"ascend\" section");
}

TEST_CASE("a caller's text never becomes code") {
  for (const char* name : {"n", "eps", "fast", "dtype", "major"}) {
    for (const std::string text : {"1>; evil<1", "{{n}}", "1 -o /tmp/x", "1+1", "", "Major::K "}) {
      CHECK_REFUSED(render("", {{std::string_view(name), text}}), "cannot be");
    }
  }
}

TEST_CASE("a fact in rendered text is part of the specialization") {
  const Template kernel = make_template(kMembers, "", "{{device.sm_count}} {{target.arch}}");
  const Facts facts = {{"device.sm_count", 132}, {"target.arch", 90}};
  const Scope whole = specialized(kernel, {}, facts);
  const Scope part = specialized(kernel, {{"device.sm_count", 64}}, facts);
  CHECK(kernel.render(part, kCuda).text == "64 90");
  CHECK_FALSE(std::ranges::equal(kernel.params(whole), kernel.params(part)));
  CHECK(flat(kernel.param_texts(part)).ends_with("major=Major::K device.sm_count=64"));
}

TEST_CASE("paths are relative to the template, and only .in is rendered") {
  const TempDirectory directory;
  write_file(directory / "t/src/k.asc", "\xEF\xBB\xBF{{1, 2}}\r\n");
  write_file(directory / "t/template.json", R"({"ascend": {"source": "src/k.asc", "entry": "k",
      "include_dirs": ["../common/", ".", "/opt/x"], "link_flags": ["-z{{1 + 1}}"]}})");
  const Template kernel = Template::find((directory / "t").native(), {});
  const Source source = kernel.render(specialized(kernel, {}), kAscend);
  CHECK(kernel.name() == "t");
  CHECK(source.text == "{{1, 2}}\n");
  CHECK(source.include_dirs ==
        Strings{directory / "t/src", directory / "t", directory / "common", "/opt/x"});
  CHECK(source.link_flags == Strings{"-z2"});
}

}  // namespace
}  // namespace stoker::test

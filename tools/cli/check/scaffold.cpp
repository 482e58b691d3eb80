// `stoker new`.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "base/text.hpp"
#include "tools/cli/check/check.hpp"
#include "tools/cli/check/jobs.hpp"
#include "tools/cli/check/json.hpp"
#include "tools/cli/check/output.hpp"

namespace stoker::cli {
namespace {

using check::KernelReport;
using check::Signature;
using check::TemplateParameter;
using check::TypeShape;

constexpr int kExampleSize = 1024;
constexpr int kExampleThreads = 256;
constexpr int kExampleParam = 128;

// "kBlockM" and "BLOCK_M" give "block_m".
std::string snake_case(std::string_view name) {
  const auto is_upper = [](char c) { return c >= 'A' && c <= 'Z'; };
  if (name.size() > 1 && name[0] == 'k' && is_upper(name[1])) name.remove_prefix(1);
  std::string words;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && is_upper(name[i]) && !is_upper(name[i - 1]) && name[i - 1] != '_') words += '_';
    words += name[i];
  }
  return to_lower(words);
}

bool is_dtype(std::string_view element) { return std::ranges::count(kDTypeNames, element) > 0; }

// On one line from the third level on, as templates are written by hand.
std::string layout(const JsonValue& value, int depth = 0) {
  if (!value.is_structured()) return json_text(value);
  const bool is_tall = depth < 2;
  const std::string indent(2 * depth, ' ');
  std::vector<std::string> parts;
  for (const auto& [key, part] : value.items())
    parts.push_back((value.is_object() ? json_text(key) + ": " : "") + layout(part, depth + 1));
  const std::string inside = is_tall && !parts.empty() ? fmt::format("\n{0}  {1}\n{0}", indent,
                                                                     join(parts, ",\n  " + indent))
                                                       : join(parts, ", ");
  return value.is_object() ? "{" + inside + "}" : "[" + inside + "]";
}

class TemplateScaffold {
 public:
  TemplateScaffold(const Signature& signature, std::string entry, bool is_ascend)
      : signature_(signature), entry_(std::move(entry)), is_ascend_(is_ascend) {
    if (signature.is_pattern) add_params();
    for (const check::Parameter& parameter : signature.parameters) {
      const TypeShape& type = parameter.type;
      const bool counts = type.kind == TypeShape::Kind::value && type.bytes >= 4 &&
                          type.lanes == 1 && !contains(to_lower(parameter.name), "stride") &&
                          (type.element.starts_with('i') || type.element.starts_with('u'));
      if (dim_.empty() && counts && is_free(parameter.name)) dim_ = parameter.name;
    }
    if (dim_.empty()) dim_ = fresh("size");
    example_[dim_] = kExampleSize;
    for (const check::Parameter& parameter : signature.parameters) add_arg(parameter);
    todo.insert(todo.begin(), fmt::format("each tensor's shape, which is guessed as [{}]", dim_));
    todo.emplace_back("the launch shape");
  }

  void mark_outputs(const std::set<std::size_t>& written) {
    for (const std::size_t index : written) args_[index]["out"] = true;
  }

  std::string text(const std::string& name, const Request& request,
                   const fs::path& directory) const {
    const auto path_of = [&](const std::string& path) {
      return fs::relative(path, directory).string();
    };
    JsonValue section = {{"source", path_of(request.source)}};
    section["entry"] = entry_;
    for (const auto& [macro, value] : request.defines) section["defines"][macro] = value;
    if (!request.flags.empty()) section["flags"] = request.flags;
    for (const std::string& headers : request.include_dirs)
      section["include_dirs"].push_back(path_of(headers));
    section.update(launch());

    JsonValue all = {{"name", name}};
    if (!params_.empty()) all["params"] = params_;
    all["dims"][dim_] = {{"min", 0}};
    all["args"] = args_;
    all["example"] = example_;
    all[is_ascend_ ? "ascend" : "cuda"] = section;
    return layout(all) + "\n";
  }

  std::vector<std::string> todo;

 private:
  // The names of dtypes and of built-in functions are reserved in expressions.
  bool is_free(const std::string& name) const {
    static const std::set<std::string> reserved = {"min",      "max",      "bits",      "sizeof",
                                                   "ceil_div", "round_up", "next_pow2", "true",
                                                   "false",    "device",   "target"};
    return is_identifier(name) && !is_dtype(name) && !reserved.contains(name) &&
           !params_.contains(name);
  }

  std::string fresh(std::string name) const {
    const auto names_pointer = [&](const check::Parameter& parameter) {
      return parameter.name == name && parameter.type.kind == TypeShape::Kind::pointer;
    };
    if (!is_identifier(name)) name = "value";
    while (!is_free(name) || std::ranges::any_of(signature_.parameters, names_pointer)) name += "_";
    return name;
  }

  void add_params() {
    using Kind = TemplateParameter::Kind;
    std::vector<std::string> places;
    for (const TemplateParameter& parameter : signature_.template_parameters) {
      const std::string& preset = parameter.default_value;
      const bool is_usable = parameter.kind == Kind::type ? is_dtype(preset) : !preset.empty();
      if (parameter.has_default && !is_usable)
        break;  // The kernel's own defaults serve from here on.
      if (parameter.kind == Kind::other) {
        throw InputError(
            fmt::format("the template parameter '{}' cannot become a param; give an "
                        "instantiation, as in --entry '{}<...>'",
                        parameter.name, signature_.name));
      }
      const bool is_first_type = parameter.kind == Kind::type && !params_.contains("dtype");
      const std::string name = fresh(is_first_type ? "dtype" : snake_case(parameter.name));
      JsonValue& param = params_[name];
      JsonValue example;
      if (parameter.kind == Kind::type) {
        param = {{"type", "dtype"}};
        example = is_usable ? preset : "f32";
      } else if (parameter.kind == Kind::choice) {
        param = {{"type", "choice"}, {"values", parameter.choices}};
        example = is_usable ? preset : parameter.choices.at(0);
      } else {
        param = {{"type", parameter.kind == Kind::boolean ? "bool" : "int"}};
        example = parameter.kind == Kind::boolean
                      ? JsonValue(preset == "1")
                      : JsonValue(parse_integer(preset).value_or(kExampleParam));
      }
      (is_usable ? param["default"] : example_[name]) = example;
      names_[parameter.name] = name;
      places.push_back("{{" + name + "}}");
    }
    entry_ += "<" + join(places, ", ") + ">";
  }

  void add_arg(const check::Parameter& parameter) {
    const TypeShape& type = parameter.type;
    std::string name =
        parameter.name.empty() ? fmt::format("arg{}", args_.size() + 1) : parameter.name;
    if (name != dim_ && !params_.contains(name)) {
      while (!is_free(name)) name += "_";
    }
    const auto param = names_.find(type.depends_on);
    const std::string dtype = param != names_.end()    ? param->second
                              : is_dtype(type.element) ? type.element
                                                       : "";
    JsonValue arg = {{"name", name}};
    if (type.kind == TypeShape::Kind::pointer) {
      if (dtype.empty() || (is_ascend_ && dtype == "u8"))
        todo.push_back(
            fmt::format("the dtype of '{}', which '{}' does not tell", name, type.spelling));
      arg["tensor"] = !dtype.empty() ? dtype : type.element.ends_with("16") ? "f16" : "u8";
      arg["shape"] = {type.lanes == 1 ? dim_ : fmt::format("{} * {}", dim_, type.lanes)};
      if (!type.is_const && !is_ascend_) arg["out"] = true;
    } else if (!dtype.empty() && type.lanes == 1) {
      arg["scalar"] = dtype;
      if (name != dim_ && !params_.contains(name))
        example_[name] = dtype == "bool" ? JsonValue(false) : JsonValue(1);
    } else if (type.bytes != 0) {
      arg["bytes"] = type.bytes;
    } else {
      throw InputError(fmt::format(
          "the parameter '{}' has the type '{}', which a template cannot pass{}", name,
          type.spelling, signature_.is_pattern ? "; give an instantiation as the entry" : ""));
    }
    args_.push_back(std::move(arg));
  }

  JsonValue launch() const {
    const bool has_unsized =
        std::ranges::count(signature_.shared, 0, &check::SharedArray::bytes) > 0;
    if (is_ascend_ && has_unsized) return {{"blocks", 1}, {"ubuf", "4 * " + dim_}};
    if (is_ascend_) return {{"blocks", 1}};
    const auto param = names_.find(signature_.max_threads_parameter);
    const std::string threads =
        param != names_.end()
            ? param->second
            : std::to_string(signature_.max_threads ? signature_.max_threads : kExampleThreads);
    std::string blocks = fmt::format("ceil_div({}, {})", dim_, threads);
    const auto [x, y, z] = signature_.cluster;
    if (x > 1) blocks = fmt::format("round_up({}, {})", blocks, x);
    JsonValue shape = {{"grid", {blocks}}, {"block", {threads}}};
    if (y > 1 || z > 1) shape["grid"] = {blocks, y, z};
    if (has_unsized) shape["smem"] = "4 * " + threads;
    return shape;
  }

  const Signature& signature_;
  std::string entry_;
  const bool is_ascend_;
  std::string dim_;
  std::map<std::string, std::string> names_;  // Of the param for each template parameter.
  JsonValue params_ = JsonValue::object();
  JsonValue args_ = JsonValue::array();
  JsonValue example_ = JsonValue::object();
};

KernelReport find_kernel(Runtime& runtime, const Request& request, const KernelOutline& outline) {
  check::Job job = job_for(outline);
  job.lists_kernels = true;
  const CheckResult found{run_checker(runtime, {job})};
  std::vector<const KernelReport*> matches;
  std::vector<std::string> names;
  for (const KernelReport& kernel : found.kernels) {
    const std::string& name = kernel.signature.name;
    if (name.empty()) continue;
    names.push_back(name);
    if (!outline.source.entry.empty() || request.entry.empty() || name == request.entry ||
        name.ends_with("::" + request.entry)) {
      matches.push_back(&kernel);
    }
  }
  if (matches.size() == 1) return *matches.front();
  if (names.empty())
    throw InputError(
        fmt::format("no kernel was found in {}\n{}", request.source, trim(findings_text(found))));
  if (matches.empty()) throw InputError(unknown_name("kernel", request.entry, names));
  throw InputError(
      fmt::format("{} has several kernels that could be meant: {}. Name one with --entry",
                  request.source, join(names, ", ")));
}

// Ascend C's pointers are never const, so the outputs are those that the kernel copies to.
std::set<std::size_t> find_outputs(Runtime& runtime, const Request& request,
                                   const TemplateScaffold& draft, const Signature& signature,
                                   const std::string& target) {
  const TempDirectory directory;
  write_file(directory / "template.json", draft.text("draft", request, directory.path()));
  const auto reports = run_checker(
      runtime, {job_for(runtime.outline(directory.path().native(), {}, target).front())});
  std::set<std::size_t> written;
  for (const check::Move& move : reports.front().flow.moves) {
    const auto parameter =
        std::ranges::find(signature.parameters, move.destination, &check::Parameter::name);
    if (move.to == ascend::Memory::gm && !move.destination.empty() &&
        parameter != signature.parameters.end())
      written.insert(parameter - signature.parameters.begin());
  }
  return written;
}

}  // namespace

Composed draft_template(Runtime& runtime, const Request& request) {
  const fs::path directory = absolute_path(request.template_name);
  const fs::path manifest = directory / "template.json";
  if (fs::exists(manifest))
    throw InputError(fmt::format("{} exists already", shown_path(manifest)));

  Source source = read_source(request.source);
  add_flags_and_defines(source, request);
  if (contains(request.entry, "<")) source.entry = request.entry;
  const bool is_ascend_file = fs::path(request.source).extension() == ".asc";
  const std::string target = !request.targets.empty() ? request.targets.front()
                             : is_ascend_file         ? "dav-3510"
                                                      : "sm_90a";
  const KernelOutline outline = runtime.outline(Plan{.items = {source}}, target).front();
  const KernelReport kernel = find_kernel(runtime, request, outline);

  const bool is_ascend = outline.section == "ascend";
  TemplateScaffold draft(
      kernel.signature, outline.source.entry.empty() ? kernel.signature.name : outline.source.entry,
      is_ascend);
  if (is_ascend) {
    const auto written = find_outputs(runtime, request, draft, kernel.signature, target);
    draft.mark_outputs(written);
    if (written.empty()) draft.todo.emplace_back("which tensors are \"out\"");
  }
  const std::string text = draft.text(directory.filename(), request, directory);
  fs::create_directories(directory);
  OutputFiles files;
  files.add(manifest, text);
  files.commit();

  const std::string file = shown_path(manifest);
  return {
      fmt::format("wrote {}\nLeft for you:\n  {}\nThen: stoker check {}\n", file,
                  join(draft.todo, "\n  "),
                  fs::path(file).has_root_path() ? directory.string()
                                                 : "./" + fs::path(file).parent_path().string()),
      json_text({{"file", file},
                 {"kernel", kernel.signature.name},
                 {"todo", draft.todo},
                 {"template", JsonValue::parse(text)}})};
}

}  // namespace stoker::cli

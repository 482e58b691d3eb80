#include "tools/cli/run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/text.hpp"
#include "tools/cli/conversion.hpp"
#include "tools/cli/format.hpp"
#include "tools/cli/output_files.hpp"
#include "tools/common/signals.hpp"

namespace stoker::cli {
namespace {

constexpr std::size_t kValuesShown = 6;

// Puts `subject` before the message of an InputError.
template <typename Work>
auto about(std::string_view subject, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", subject, error.what()));
  }
}

OutputSummary summarize(const CallLayout::TensorSpec& spec, const HostTensor& tensor) {
  constexpr double kNone = std::numeric_limits<double>::quiet_NaN();
  OutputSummary summary{.tensor = spec, .min = kNone, .max = kNone};
  double sum = 0;
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.value(i);
    if (i < kValuesShown) summary.first.push_back(value);
    if (std::isfinite(value)) {
      summary.min = std::fmin(summary.min, value);
      summary.max = std::fmax(summary.max, value);
      sum += value;
    } else {
      ++summary.not_finite;
    }
  }
  const std::size_t finite = tensor.size() - summary.not_finite;
  summary.mean = finite == 0 ? kNone : sum / static_cast<double>(finite);
  return summary;
}

class Run {
 public:
  Run(Runtime& runtime, const Request& request)
      : runtime_(runtime), request_(request), info_(runtime.describe(request.template_name)) {
    read_inputs();
    lay_out();
    check_arguments();
    check_outputs();
    make_other_tensors();
  }

  Ran launch() {
    const Device device = runtime_.current_device();
    const std::vector<NamedValue> values = borrow(layout_.values);
    const Kernel kernel =
        cancellable(runtime_, [&] { return device.kernel(request_.template_name, values); });

    std::map<std::string, DeviceMemory> memory;
    for (auto& [name, tensor] : tensors_) {
      const std::span<char> bytes = tensor.bytes();
      if (bytes.empty()) continue;
      memory[name] = device.allocate(bytes.size());
      device.copy_in(memory[name].get(), bytes.data(), bytes.size());
    }
    kernel.call(arguments(memory), {.values = values});
    device.synchronize();

    Ran ran{info_.name,   layout_.values,        device.info(),
            kernel.key(), kernel.was_compiled(), kernel.is_fallback()};
    OutputFiles files;
    for (const CallLayout::TensorSpec& spec : layout_.tensors) {
      if (!spec.is_result()) continue;
      HostTensor& tensor = tensors_.at(spec.name);
      const std::span<char> bytes = tensor.bytes();
      if (!bytes.empty()) device.copy_out(bytes.data(), memory[spec.name].get(), bytes.size());
      ran.outputs.push_back(summarize(spec, tensor));
      if (const std::string* file = find_value(request_.outputs, spec.name)) {
        const auto form = forms_.emplace(spec.dtype, saved_type(spec.dtype)).first;
        files.add(*file, npy::encode(to_array(tensor, form->second)));
        ran.outputs.back().file = *file;
      }
    }
    files.commit();
    return ran;
  }

 private:
  // The dtype that the template or the command line fixes, else the file's own.
  DType dtype_of(const std::string& declared, npy::Type type) const {
    const bool is_param = has_field(info_.params, declared);
    if (const std::string* given = is_param ? find_value(request_.values, declared) : nullptr) {
      if (const auto dtype = parse_dtype(*given)) return *dtype;
      throw InputError(unknown_name("dtype", *given, {kDTypeNames.begin(), kDTypeNames.end()}));
    }
    if (const auto dtype = is_param ? std::nullopt : parse_dtype(declared)) return *dtype;
    if (const auto dtype = evident_dtype(type)) return *dtype;
    throw InputError(fmt::format("it holds {} data; {}", type.name(),
                                 is_param && (type.kind == 'V' || type.kind == 'u')
                                     ? fmt::format("say what it is with {}=DTYPE", declared)
                                     : "convert it to a dtype that kernels take, such as float32"));
  }

  void read_inputs() {
    std::vector<std::string> known;
    for (const TemplateInfo::Arg& arg : info_.args) {
      if (arg.kind == ArgumentKind::tensor) known.push_back(arg.name);
    }
    for (const auto& [name, file] : request_.inputs) {
      if (std::ranges::find(known, name) == known.end()) {
        throw InputError("--in: " + unknown_name("tensor", name, known));
      }
      const std::string& declared =
          std::ranges::find(info_.args, name, &TemplateInfo::Arg::name)->dtype;
      const npy::Array array = npy::read(file);
      HostTensor tensor = about(fmt::format("--in {}={}", name, file),
                                [&] { return to_tensor(array, dtype_of(declared, array.type)); });
      forms_.emplace(tensor.dtype(), array.type);
      tensors_.emplace(name, std::move(tensor));
    }
  }

  void lay_out() {
    std::vector<NamedTensor> given;
    std::vector<std::string> origins;
    for (const auto& [name, file] : request_.inputs) {
      HostTensor& tensor = tensors_.at(name);
      given.push_back({name, {tensor.bytes().data(), tensor.dtype(), tensor.shape()}});
      origins.push_back(
          fmt::format("{} is {} from {}", name, tensor_text(tensor.dtype(), tensor.shape()), file));
    }
    const std::vector<NamedValue> values = borrow(request_.values);
    try {
      layout_ = runtime_.layout(request_.template_name, values, given);
    } catch (const InputError& error) {
      if (origins.empty()) throw;
      throw InputError(fmt::format("{} ({})", error.what(), join(origins, "; ")));
    }
  }

  void check_arguments() const {
    for (const TemplateInfo::Arg& arg : info_.args) {
      if (arg.kind == ArgumentKind::bytes) {
        throw InputError(fmt::format(
            "{} takes '{}' ({}), which the command line cannot pass; call it from C, C++ or Python",
            info_.name, arg.name, arg.description));
      }
    }
  }

  void check_outputs() const {
    std::vector<std::string> known;
    for (const CallLayout::TensorSpec& spec : layout_.tensors) {
      if (spec.is_result()) known.push_back(spec.name);
    }
    std::set<fs::path> taken;
    for (const auto& [name, file] : request_.outputs) {
      if (std::ranges::find(known, name) == known.end()) {
        throw InputError("--out: " + unknown_name("output", name, known));
      }
      check_writable(file);
      if (!fs::is_other(file) && !taken.insert(fs::weakly_canonical(fs::absolute(file))).second) {
        throw InputError(fmt::format("--out: two outputs would be saved to {}", file));
      }
    }
  }

  void make_other_tensors() {
    for (const CallLayout::TensorSpec& spec : layout_.tensors) {
      if (tensors_.contains(spec.name)) continue;
      HostTensor tensor =
          about(fmt::format("{} is {}", spec.name, tensor_text(spec.dtype, spec.shape)),
                [&] { return HostTensor(spec.dtype, spec.shape); });
      if (spec.is_read()) about("tensor " + spec.name, [&] { tensor.fill(spec); });
      tensors_.emplace(spec.name, std::move(tensor));
    }
  }

  std::vector<Argument> arguments(std::map<std::string, DeviceMemory>& memory) const {
    std::vector<Argument> arguments;
    for (const TemplateInfo::Arg& arg : info_.args) {
      if (const auto tensor = tensors_.find(arg.name); tensor != tensors_.end()) {
        arguments.emplace_back(
            Tensor(memory[arg.name].get(), tensor->second.dtype(), tensor->second.shape()));
      } else if (arg.kind == ArgumentKind::tensor) {
        arguments.emplace_back(Tensor());
      } else if (!arg.is_implied) {
        arguments.emplace_back(Value(*find_value(layout_.values, arg.name)));
      }
    }
    return arguments;
  }

  static bool has_field(const std::vector<TemplateInfo::Field>& fields, const std::string& name) {
    return std::ranges::find(fields, name, &TemplateInfo::Field::name) != fields.end();
  }

  Runtime& runtime_;
  const Request& request_;
  TemplateInfo info_;
  CallLayout layout_;
  std::map<std::string, HostTensor> tensors_;
  std::map<DType, npy::Type>
      forms_;  // Outputs use the file type of the first input of their dtype.
};

}  // namespace

Ran run_kernel(Runtime& runtime, const Request& request) { return Run(runtime, request).launch(); }

}  // namespace stoker::cli

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "tools/check/signature_rules.hpp"

namespace stoker::check {
namespace {

using Arg = KernelOutline::Arg;
using Kind = TypeShape::Kind;

bool is_integer(std::string_view element) {
  return element.size() > 1 && (element[0] == 'i' || element[0] == 'u');
}

int integer_bits(std::string_view element) { return parse_integer(element.substr(1)).value_or(0); }

std::uint32_t bytes_of(DType dtype) { return (bits_of(dtype) + 7) / 8; }

// Kernels load any elements as bytes or as a vector of words, and several at once as a wider
// integer. An int64_t for indices of 32 bits is a mistake, though, and so is a float for a half.
bool is_packed(const TypeShape& type, DType dtype) {
  if (!is_integer(type.element))
    return type.lanes > 1 && (type.element == "f32" || type.element == "f64");
  const bool is_index = is_integer(name_of(dtype)) && bits_of(dtype) >= 32;
  return type.lanes > 1 || type.element == "u8" ||
         (!is_index && integer_bits(type.element) > static_cast<int>(bits_of(dtype)));
}

std::string describe(const Arg& arg) {
  if (arg.kind == ArgumentKind::bytes) return fmt::format("a struct of {} bytes", arg.size);
  const char* noun = arg.kind == ArgumentKind::tensor ? "tensor" : "scalar";
  return arg.dtype ? fmt::format("a {} of {}", noun, name_of(*arg.dtype))
                   : fmt::format("a {}", noun);
}

// One of `args` with the parameter that receives it.
class Binding {
 public:
  Binding(const Arg& arg, const Parameter& parameter, std::size_t index, const Manifest& manifest,
          bool is_ascend, Findings& findings)
      : arg_(arg),
        parameter_(parameter),
        type_(parameter.type),
        title_(parameter.name.empty() ? fmt::format("parameter {}", index + 1)
                                      : fmt::format("parameter '{}'", parameter.name)),
        declared_{manifest.arg(index), fmt::format("'{}' is declared here", arg.name)},
        manifest_(manifest),
        is_ascend_(is_ascend),
        findings_(findings) {}

  void check() {
    if (type_.kind == Kind::reference)
      return report(Severity::error, "; a kernel takes no references");
    if (arg_.kind == ArgumentKind::bytes) {
      if (type_.bytes != arg_.size)
        report(Severity::error, fmt::format("; it takes {} bytes", type_.bytes));
      return;
    }
    if (arg_.kind == ArgumentKind::tensor && !check_pointer()) return;
    if (!arg_.dtype) return report(Severity::unchecked, ", whose dtype depends on a dim");
    arg_.kind == ArgumentKind::tensor ? check_elements(*arg_.dtype) : check_scalar(*arg_.dtype);
  }

 private:
  void report(Severity severity, std::string_view more = {}) {
    findings_.add({severity, Rule::arguments, parameter_.place,
                   fmt::format("{} is '{}', and args passes it '{}', {}{}", title_, type_.spelling,
                               arg_.name, describe(arg_), more),
                   severity == Severity::unchecked ? std::vector<Note>() : std::vector{declared_}});
  }

  bool check_pointer() {
    if (type_.kind != Kind::pointer) {
      const bool holds_address = is_integer(type_.element) && type_.bytes == 8 && type_.lanes == 1;
      report(holds_address ? Severity::warning : Severity::error,
             "; a tensor is passed as a pointer");
      return false;
    }
    if (arg_.access != Access::in && type_.is_const) {
      findings_.error(
          Rule::const_output, parameter_.place,
          fmt::format("{} is '{}', a pointer to const, and args has the kernel write '{}'", title_,
                      type_.spelling, arg_.name),
          {declared_});
    }
    return true;
  }

  // A count is often an int in one back end's kernel, and a uint32_t in the other's.
  void check_sign(DType dtype) {
    const char* problem = "; one is signed and the other unsigned";
    if (arg_.kind != ArgumentKind::scalar) return report(Severity::warning, problem);
    const bool is_signed = name_of(dtype).starts_with('i');
    const auto extreme =
        arg_.value ? arg_.value : manifest_.limit(arg_.name, is_signed ? "min" : "max");
    if (!extreme) return report(Severity::unchecked, "; its values may not all fit both");
    if (*extreme < 0 || (!is_signed && *extreme >> (bits_of(dtype) - 1) != 0))
      report(Severity::warning, problem);
  }

  // Returns whether nothing more has to be compared.
  bool compare_numbers(DType dtype) {
    if (type_.element == name_of(dtype)) return true;
    if (!is_integer(type_.element) ||
        integer_bits(type_.element) != 8 * static_cast<int>(bytes_of(dtype)))
      return false;
    if (is_integer(name_of(dtype))) check_sign(dtype);
    return dtype != DType::f32;
  }

  void check_elements(DType dtype) {
    const bool is_raw = type_.element == "void" || (is_ascend_ && type_.element == "u8");
    if (is_raw || arg_.access == Access::workspace || compare_numbers(dtype)) return;
    if (type_.element.empty())
      return report(Severity::unchecked, "; the struct's fields were not compared");
    is_packed(type_, dtype)
        ? report(Severity::unchecked, "; the kernel takes its elements as raw words")
        : report(Severity::error);
  }

  void check_scalar(DType dtype) {
    if (type_.kind == Kind::pointer) {
      // An address, often a null one.
      if (dtype != DType::u64 && dtype != DType::i64) report(Severity::error);
    } else if (type_.bytes != bytes_of(dtype)) {
      report(Severity::error,
             fmt::format("; it takes {} bytes, not {}", type_.bytes, bytes_of(dtype)));
    } else if (type_.element.empty() || type_.lanes > 1) {
      report(Severity::unchecked, "; only their sizes were compared");
    } else if (!compare_numbers(dtype)) {
      report(Severity::error);
    }
  }

  const Arg& arg_;
  const Parameter& parameter_;
  const TypeShape& type_;
  const std::string title_;
  const Note declared_;
  const Manifest& manifest_;
  const bool is_ascend_;
  Findings& findings_;
};

void report_count(const std::vector<Arg>& args, const Manifest& manifest,
                  const Signature& signature, Findings& findings) {
  const std::vector<Parameter>& parameters = signature.parameters;
  const std::string counts = fmt::format("{} takes {} parameters, and args has {}", signature.name,
                                         parameters.size(), args.size());
  // If the names match, blame the first that the other list lacks. Otherwise blame the last.
  const auto odd_one = [](const auto& longer, const auto& shorter) {
    const auto is_alone = [&](const auto& item) {
      return std::ranges::none_of(shorter,
                                  [&](const auto& other) { return other.name == item.name; });
    };
    const bool names_tell =
        std::ranges::count_if(longer, is_alone) == std::ssize(longer) - std::ssize(shorter);
    return names_tell
               ? static_cast<std::size_t>(std::ranges::find_if(longer, is_alone) - longer.begin())
               : shorter.size();
  };
  if (parameters.size() > args.size()) {
    const Parameter& parameter = parameters[odd_one(parameters, args)];
    findings.error(Rule::arguments, parameter.place,
                   fmt::format("nothing is passed for parameter '{}': {}", parameter.name, counts),
                   {{manifest.args(), "args are declared here"}});
  } else {
    const std::size_t index = odd_one(args, parameters);
    findings.error(Rule::arguments, manifest.arg(index),
                   fmt::format("no parameter takes '{}': {}", args[index].name, counts),
                   {{signature.place, "the kernel is declared here"}});
  }
}

}  // namespace

void check_arguments(const KernelOutline& kernel, const Manifest& manifest,
                     const Signature& signature, Findings& findings) {
  const std::vector<Parameter>& parameters = signature.parameters;
  if (!kernel.args) {
    return findings.skip(Rule::arguments, signature.place,
                         "there are no args to compare the kernel's parameters with");
  }
  const std::vector<Arg>& args = *kernel.args;
  if (args.size() != parameters.size()) return report_count(args, manifest, signature, findings);

  for (std::size_t i = 0; i < args.size(); ++i) {
    const auto namesake = std::ranges::find(args, parameters[i].name, &Arg::name);
    if (args[i].name == parameters[i].name || namesake == args.end()) continue;
    // A single name in another position may be a coincidence.
    const bool is_sure =
        std::ranges::find(parameters, args[i].name, &Parameter::name) != parameters.end();
    findings.add(
        {is_sure ? Severity::error : Severity::warning,
         Rule::arguments,
         parameters[i].place,
         fmt::format("args {} out of order: parameter '{}' is number {}, where args has '{}'",
                     is_sure ? "are" : "may be", parameters[i].name, i + 1, args[i].name),
         {{manifest.arg(namesake - args.begin()),
           fmt::format("'{}' is number {} here", namesake->name, namesake - args.begin() + 1)}}});
    if (is_sure) return;
  }
  for (std::size_t i = 0; i < args.size(); ++i)
    Binding(args[i], parameters[i], i, manifest, kernel.section == "ascend", findings).check();
}

}  // namespace stoker::check

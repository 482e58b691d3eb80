// stoker-check JOB RESULT: the part of `stoker check` that needs Clang.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include <host/ascend/model/calls.h>

#include "base/files.hpp"
#include "tools/check/ascend/analysis.hpp"
#include "tools/check/clang/parse.hpp"
#include "tools/check/signature_rules.hpp"

namespace stoker::check {
namespace {

// Later errors of a compiler mostly follow from the first.
constexpr int kMostSourceFindings = 10;

// A kernel whose declaration names no kind of core may name one in its body.
bool may_use_cube(unsigned cores) { return cores == 0 || (cores & ascend::trait::kCubeCore) != 0; }

class Checker {
 public:
  explicit Checker(const Job& job) : job_(job), parsed_(parse(job)) {
    if (parsed_->depends_on_core) for_cube_ = parse(job, ascend::Unit::cube);
  }

  std::vector<KernelReport> reports() const {
    const bool has_entries = !job_.kernels.front().source.entry.empty();
    const std::size_t count =
        has_entries ? job_.kernels.size() : std::max<std::size_t>(1, parsed_->kernels.size());
    std::vector<KernelReport> all;
    all.reserve(count);
    for (std::size_t i = 0; i < count; ++i)
      all.push_back(report(job_.kernels[has_entries ? i : 0], i));
    return all;
  }

 private:
  KernelReport report(const KernelOutline& kernel, std::size_t index) const {
    const Manifest manifest(kernel);
    const ParsedKernel& parsed = kernel_of(*parsed_, index);
    KernelReport report{kernel.name, kernel.target};
    Findings findings;
    add_source_findings(kernel, index, manifest, findings);
    const std::vector<Finding> earlier = findings.sorted();
    const bool has_entry = std::ranges::find(earlier, Rule::entry, &Finding::rule) == earlier.end();
    const bool compiles = earlier.empty() || earlier.front().severity != Severity::error;

    if (has_entry && parsed.is_kernel) {
      report.signature = *parsed.signature;
      if (kernel.source.entry.empty() && kernel.manifest.empty())
        report.name = report.signature.name;
      if (earlier.empty() && !parsed.is_defined) {
        findings.error(Rule::entry, report.signature.place,
                       "the kernel is declared and never defined");
      } else if (compiles && !parsed.has_body && kernel.section == "cuda") {
        findings.skip(Rule::launch, report.signature.place,
                      "the kernel's static shared memory, since Clang cannot read its body");
      }
      if (!report.signature.is_pattern) {
        check_arguments(kernel, manifest, report.signature, findings);
        kernel.section == "cuda"
            ? check_cuda(kernel, manifest, report, findings)
            : check_ascend(kernel, index, manifest, compiles, earlier.empty(), report, findings);
      } else if (!job_.lists_kernels) {
        report_pattern(report.signature, earlier.empty(), findings);
      }
    } else if (has_entry && parsed.signature) {
      findings.error(
          Rule::entry, parsed.signature->place,
          fmt::format("the entry {} is not a kernel; it needs __global__", kernel.source.entry));
    } else if (has_entry && compiles && !earlier.empty()) {
      findings.skip(Rule::entry, entry_place(manifest),
                    "the kernel, since Clang finds no declaration of it that it can read");
    } else if (has_entry && compiles) {
      findings.error(Rule::entry, entry_place(manifest),
                     kernel.source.entry.empty()
                         ? "the source defines no kernel"
                         : fmt::format("the entry {} is not a kernel that Clang can read",
                                       kernel.source.entry));
    }
    report.findings = findings.sorted();
    return report;
  }

  // It is an error if that leaves nothing to check, unless Clang may have lost an instantiation.
  void report_pattern(const Signature& signature, bool is_whole, Findings& findings) const {
    const bool has_others = std::ranges::any_of(parsed_->kernels, [](const ParsedKernel& other) {
      return other.signature && !other.signature->is_pattern;
    });
    findings.add({has_others || !is_whole ? Severity::unchecked : Severity::error, Rule::entry,
                  signature.place,
                  fmt::format("nothing instantiates this template; name an entry such as '{}<...>'",
                              signature.name)});
  }

  static const ParsedKernel& kernel_of(const Parsed& parsed, std::size_t index) {
    static const ParsedKernel missing;
    return index < parsed.kernels.size() ? parsed.kernels[index] : missing;
  }

  Place entry_place(const Manifest& manifest) const {
    return manifest.has("source") ? manifest.field("entry") : Place{job_.file};
  }

  // A parse for a kind of core that the kernel lacks does not count.
  void add_source_findings(const KernelOutline& kernel, std::size_t index, const Manifest& manifest,
                           Findings& findings) const {
    const auto& signature = kernel_of(*parsed_, index).signature;
    const unsigned cores = signature ? signature->cores : 0;
    std::map<Severity, int> shown;
    bool lacks_entry = false;
    for (const Parsed* parsed : {parsed_.get(), for_cube_.get()}) {
      const bool is_wanted = parsed == parsed_.get()
                                 ? !for_cube_ || cores != ascend::trait::kCubeCore
                                 : parsed && may_use_cube(cores);
      for (std::size_t i = 0; is_wanted && i < parsed->findings.size(); ++i) {
        auto [finding, culprit] = parsed->findings[i];
        if (culprit.value_or(index) != index) continue;
        if (finding.rule == Rule::entry) {
          const bool is_optional = parsed == for_cube_.get() && cores == 0;
          if (is_optional || std::exchange(lacks_entry, true)) continue;
          finding.place = entry_place(manifest);
          finding.message =
              fmt::format("the entry {} names no kernel: {}", kernel.source.entry, finding.message);
        }
        if (finding.place.file.empty()) finding.place.file = job_.file;
        if (++shown[finding.severity] <= kMostSourceFindings) findings.add(std::move(finding));
      }
    }
  }

  void check_cuda(const KernelOutline& kernel, const Manifest& manifest, const KernelReport& report,
                  Findings& findings) const {
    check_cuda_launch(kernel, manifest, report.signature, findings);
    if (job_.headers != Headers::cuda_stand_in) return;
    findings.skip(Rule::compile, {job_.file},
                  "no CUDA toolkit was found, so the source was read as for the CPU, without its "
                  "code under __CUDA_ARCH__");
  }

  void check_ascend(const KernelOutline& kernel, std::size_t index, const Manifest& manifest,
                    bool compiles, bool is_whole, KernelReport& report, Findings& findings) const {
    const Parsed& cube = for_cube_ ? *for_cube_ : *parsed_;
    const CoreCode on_vector{&parsed_->program, &kernel_of(*parsed_, index).entry};
    const CoreCode on_cube{&cube.program, &kernel_of(cube, index).entry};
    const Signature& signature = report.signature;
    const bool needs_vector = signature.cores != ascend::trait::kCubeCore;
    // A source without an entry may define other kernels for a cube core.
    const auto& twin = kernel_of(cube, index).signature;
    const bool has_twin = on_cube.entry->function && twin && twin->name == signature.name &&
                          twin->parameters.size() == signature.parameters.size();
    if (compiles && (on_vector.entry->function || !needs_vector) &&
        (has_twin || !may_use_cube(signature.cores))) {
      report.flow = check_data_flow(kernel, signature, on_vector, on_cube, is_whole, findings);
    } else {
      findings.skip(
          Rule::flow, signature.place,
          "the kernel's data paths, buffers and flags, since it has no body that compiles");
    }
    check_ascend_launch(kernel, manifest, signature, report.flow, findings);
  }

  const Job& job_;
  std::unique_ptr<Parsed> parsed_;
  std::unique_ptr<Parsed> for_cube_;  // Only where the source differs for a cube core.
};

}  // namespace
}  // namespace stoker::check

int main(int argc, char** argv) {
  using namespace stoker::check;
  if (argc != 3) {
    std::fputs("stoker-check is started by 'stoker check'; see 'stoker check --help'\n", stderr);
    return 2;
  }
  try {
    const Job job = decode_job(stoker::read_file(argv[1]));
    stoker::write_file(argv[2], encode(Checker(job).reports()));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

#include "runtime/launch/kernel_names.hpp"

#include <fmt/core.h>

#include <string>

#include "base/demangle.hpp"
#include "base/text.hpp"
#include "runtime/compile/source_text.hpp"

namespace stoker::core {
namespace {

// "ns::scale<float, 2>" for the symbol of `void ns::scale<float, 2>(float*)`.
std::string source_name(const std::string& symbol) {
  std::string name = replace_all(demangled(symbol), "(anonymous namespace)::", "");
  if (name.starts_with("void ")) name.erase(0, 5);
  for (int depth = 0; name.ends_with(')') || (depth > 0 && !name.empty());) {
    depth += (name.back() == ')') - (name.back() == '(');
    name.pop_back();
  }
  return compile::canonical_entry(name);
}

}  // namespace

const KernelInfo& pick_kernel(const std::vector<KernelInfo>& kernels, std::string_view name) {
  for (const KernelInfo& kernel : kernels) {
    if (kernel.symbol == name) return kernel;
  }
  const std::string wanted = compile::canonical_entry(name);
  std::vector<std::string> names;
  std::vector<const KernelInfo*> exact;
  std::vector<const KernelInfo*> partial;
  for (const KernelInfo& kernel : kernels) {
    const std::string& full = names.emplace_back(source_name(kernel.symbol));
    const std::string bare = "::" + full.substr(0, full.find('<'));
    if (full == wanted) exact.push_back(&kernel);
    if (wanted.empty() || full.ends_with("::" + wanted) || bare.ends_with("::" + wanted))
      partial.push_back(&kernel);
  }
  const auto& matches = exact.empty() ? partial : exact;
  if (matches.size() == 1) return *matches.front();
  if (matches.empty()) throw InputError(unknown_name("kernel", name, names));

  std::vector<std::string> choices;
  choices.reserve(matches.size());
  for (const KernelInfo* kernel : matches)
    choices.push_back(exact.empty() ? names[kernel - kernels.data()] : kernel->symbol);
  throw InputError(fmt::format("the source has several kernels{}; name one of: {}",
                               name.empty() ? "" : fmt::format(" named '{}'", name),
                               join(choices, ", ")));
}

}  // namespace stoker::core

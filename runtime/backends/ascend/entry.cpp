#include "runtime/backends/ascend/entry.hpp"

#include <fmt/core.h>

#include "base/demangle.hpp"
#include "base/elf.hpp"
#include "base/text.hpp"

namespace stoker::backends::ascend {
namespace {

// "scale" for "ops::scale<half, 128>". A kernel is no member, so the first `<` is its own.
std::string_view own_name(std::string_view entry) {
  entry = trim(entry.substr(0, entry.find('<')));
  return trim(entry.substr(entry.rfind(':') + 1));
}

// Without what a demangler and a person write differently: spaces, and the suffixes of numbers.
std::string spelling(std::string_view text) {
  std::string plain;
  bool in_number = false;
  char before = ' ';
  for (const char c : text) {
    in_number = is_identifier_char(before) ? in_number && is_identifier_char(c) : is_digit(c);
    if (!is_space(c) && (!in_number || is_digit(c))) plain += c;
    before = c;
  }
  return plain;
}

// The name is sought in the mangled symbol, because the device's own types can defeat the host's
// demangler. Only kernels of one name are told apart by their template arguments.
std::vector<std::size_t> candidates(std::string_view entry,
                                    const std::vector<KernelMeta>& kernels) {
  const std::string_view name = own_name(entry);
  const std::string mangled = fmt::format("{}{}", name.size(), name);
  const std::string spelled = (entry.starts_with("::") ? "" : "::") + spelling(entry) + "(";
  std::vector<std::size_t> named;
  std::vector<std::size_t> unqualified;
  std::vector<std::size_t> exact;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const std::string& symbol = kernels[i].name;
    if (symbol != name && !(symbol.starts_with("_Z") && contains(symbol, mangled))) continue;
    named.push_back(i);
    // Only a template's symbol has a result, and the entry may rely on a using-directive.
    const std::string text = demangled(symbol);
    const std::string_view result =
        kernels[i].kind == KernelMeta::Kind::aicpu ? "unsigned int " : "void ";
    const std::string whole =
        "::" + spelling(text.substr(text.starts_with(result) ? result.size() : 0)) + "(";
    if (whole.starts_with(spelled)) exact.push_back(i);
    if (contains(whole, spelled)) unqualified.push_back(i);
  }
  if (!exact.empty()) return exact;
  return unqualified.empty() ? named : unqualified;
}

}  // namespace

std::string instantiation(std::string_view entry) {
  return fmt::format(R"(#line 1 "entry"
[[maybe_unused]] static void stoker_instantiate() {{
  [[maybe_unused]] void* address = reinterpret_cast<void*>(&{});
}}
)",
                     entry);
}

// section := u32 count, u32 sizes[count + 1], u32 alignments[count + 1], the entry, NUL
// The spare elements are for a kernel without parameters. Nothing here is a function, because
// bisheng would want to know on which side it runs.
std::string signature_source(std::string_view entry) {
  return fmt::format(R"(template <typename Kernel>
struct stoker_signature;
template <typename Result, bool kNoexcept, typename... P>
struct stoker_signature<Result (*)(P...) noexcept(kNoexcept)> {{
  unsigned count = sizeof...(P);
  unsigned sizes[sizeof...(P) + 1] = {{sizeof(P)...}};
  unsigned alignments[sizeof...(P) + 1] = {{alignof(P)...}};
  char entry[{2}] = R"entry({0})entry";
}};
static constexpr stoker_signature<decltype(&{0})> stoker_signature_of_entry
    __attribute__((used, section("{1}"))){{}};
)",
                     entry, kSignatureSection, entry.size() + 1);
}

void apply_signature(std::string_view section, std::vector<KernelMeta>& kernels) {
  elf::Cursor cursor(section);
  const std::uint64_t count = cursor.read<std::uint32_t>();
  elf::Cursor sizes(cursor.take(4 * (count + 1)));
  elf::Cursor alignments(cursor.take(4 * (count + 1)));
  const std::string_view rest = cursor.take(cursor.size());

  const std::vector<std::size_t> found = candidates(rest.substr(0, rest.find('\0')), kernels);
  if (found.size() != 1 || kernels[found[0]].parameters) return;
  for (Parameter& parameter : kernels[found[0]].parameters.emplace(count)) {
    parameter = {.size = sizes.read<std::uint32_t>(),
                 .alignment = alignments.read<std::uint32_t>()};
  }
}

const KernelMeta& kernel_of_entry(std::string_view entry, const std::vector<KernelMeta>& kernels) {
  const std::vector<std::size_t> found = candidates(entry, kernels);
  if (found.size() == 1) return kernels[found[0]];
  if (found.empty()) {
    throw CompileError(fmt::format("the entry '{}' is not a __global__ kernel", entry));
  }
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const std::size_t i : found) names.push_back(demangled(kernels[i].name));
  throw CompileError(fmt::format(
      "the source has several kernels that the entry '{}' could mean; spell it as one of: {}",
      entry, join(names, "; ")));
}

}  // namespace stoker::backends::ascend

#include "runtime/backends/ascend/object.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/elf.hpp"
#include "runtime/backends/ascend/entry.hpp"

// `.ascend.meta` describes the binary, and `.ascend.meta.<symbol>` one kernel, or one half of a mix
// kernel:
//
//   record := u16 type, u16 length, `length` bytes of payload

namespace stoker::backends::ascend {
namespace {

constexpr std::uint16_t kAiCoreMachine = 0x1029;
constexpr std::uint16_t kFeatureRecord = 4;

enum KernelRecord : std::uint16_t {
  kKind = 1,
  kSyncsCores = 2,
  kRatio = 3,
  kUbBytes = 7,
  kStackBytes = 8,
  kVectorStyle = 12,
  kParameterCount = 16,
  kParameter = 17,
};

struct Record {
  std::uint16_t type;
  std::string_view payload;

  std::uint32_t word(std::size_t index) const { return elf::word_at(payload, index); }
};

// As in ACL, a section may be missing, and a record that is too long ends it.
std::vector<Record> read_records(const elf::Section* section) {
  std::vector<Record> records;
  for (elf::Cursor cursor(section != nullptr ? section->bytes : ""); cursor.size() >= 4;) {
    const auto type = cursor.read<std::uint16_t>();
    const auto length = cursor.read<std::uint16_t>();
    if (length > cursor.size()) break;
    records.push_back({type, cursor.take(length)});
  }
  return records;
}

KernelMeta::Kind kind_of(std::uint32_t code) {
  using enum KernelMeta::Kind;
  constexpr std::array kByCode = {unstated, unstated, cube, vector, mix, mix, cube, vector};
  return code < kByCode.size() ? kByCode[code] : unstated;
}

// Unset unless there is one record for each parameter.
std::optional<std::vector<Parameter>> parameters_of(const std::vector<Record>& records) {
  std::optional<std::uint32_t> count;
  std::map<std::uint32_t, Parameter> by_ordinal;
  for (const Record& record : records) {
    if (record.type == kParameterCount) count = record.word(0);
    if (record.type == kParameter) {
      by_ordinal[record.word(1)] = {
          .size = record.word(3), .alignment = record.word(4) & 0xffff, .offset = record.word(2)};
    }
  }
  if (count != by_ordinal.size()) return std::nullopt;

  std::vector<Parameter> parameters;
  for (const auto& [ordinal, parameter] : by_ordinal) {
    if (ordinal != parameters.size() || parameter.size == 0) return std::nullopt;
    parameters.push_back(parameter);
  }
  return parameters;
}

// Called once for each half of a mix kernel.
void apply_records(const std::vector<Record>& records, KernelMeta& kernel) {
  constexpr std::uint32_t kFirstSimtStyle = 3;
  for (const Record& record : records) {
    const std::uint32_t value = record.word(0);
    switch (record.type) {
      case kKind:
        if (kernel.kind != KernelMeta::Kind::mix) kernel.kind = kind_of(value);
        break;
      case kSyncsCores:
        kernel.syncs_cores |= value != 0;
        break;
      case kRatio:
        kernel.cube_ratio = value & 0xffff;
        kernel.vector_ratio = value >> 16;
        break;
      case kUbBytes:
        kernel.static_ub_bytes = std::max(kernel.static_ub_bytes, value);
        break;
      case kStackBytes:
        kernel.stack_bytes = std::max(kernel.stack_bytes, value);
        break;
      case kVectorStyle:
        kernel.uses_simt |= value >= kFirstSimtStyle;
        break;
      default:
        break;
    }
  }
  if (!kernel.parameters) kernel.parameters = parameters_of(records);
}

// The kernel that a symbol is, or is a half of.
KernelMeta& kernel_of(std::string_view symbol, std::vector<KernelMeta>& kernels) {
  const bool cube_half = symbol.ends_with("_mix_aic");
  const bool vector_half = symbol.ends_with("_mix_aiv");
  if (cube_half || vector_half) symbol = symbol.substr(0, symbol.rfind("_mix_ai"));

  const auto known = std::ranges::find(kernels, symbol, &KernelMeta::name);
  KernelMeta& kernel = known != kernels.end() ? *known : kernels.emplace_back();
  kernel.name = symbol;
  if (cube_half || vector_half) kernel.kind = KernelMeta::Kind::mix;
  // For a binary without the record of its ratio.
  if (cube_half && kernel.cube_ratio == 0) kernel.cube_ratio = 1;
  if (vector_half && kernel.vector_ratio == 0) kernel.vector_ratio = 1;
  return kernel;
}

bool is_kernel(const elf::Symbol& symbol) {
  return symbol.type == STT_FUNC && symbol.binding == STB_GLOBAL && symbol.is_defined() &&
         ELF64_ST_VISIBILITY(symbol.other) != STV_HIDDEN;
}

}  // namespace

KernelInfo KernelMeta::info() const {
  KernelInfo info{
      .symbol = name, .local_bytes = stack_bytes, .static_shared_bytes = static_ub_bytes};
  if (parameters) {
    info.parameter_sizes.emplace();
    for (const Parameter& parameter : *parameters) info.parameter_sizes->push_back(parameter.size);
  }
  return info;
}

bool Object::has(Feature feature) const { return std::ranges::count(features, feature) != 0; }

Object read_object(std::string_view bytes) {
  const elf::File file(bytes);
  if (file.header().e_machine != kAiCoreMachine) {
    throw CompileError(
        fmt::format("not an AI Core binary: the ELF file is for machine {:#x}, not {:#x}",
                    file.header().e_machine, kAiCoreMachine));
  }
  if (file.header().e_type == ET_REL) throw CompileError("the AI Core binary has not been linked");

  Object object;
  for (const Record& record : read_records(file.find(".ascend.meta"))) {
    if (record.type == kFeatureRecord) object.features.push_back(Feature{record.word(0)});
  }
  // Some tools write no sections for their kernels. Where there are any, a function without one is
  // a helper.
  const bool described = std::ranges::any_of(file.sections(), [](const elf::Section& section) {
    return section.name.starts_with(".ascend.meta.");
  });
  for (const elf::Symbol& symbol : file.symbols()) {
    if (!is_kernel(symbol)) continue;
    const elf::Section* meta = file.find(fmt::format(".ascend.meta.{}", symbol.name));
    if (meta != nullptr || !described)
      apply_records(read_records(meta), kernel_of(symbol.name, object.kernels));
  }
  if (const elf::Section* signature = file.find(kSignatureSection)) {
    apply_signature(signature->bytes, object.kernels);
  }
  return object;
}

}  // namespace stoker::backends::ascend

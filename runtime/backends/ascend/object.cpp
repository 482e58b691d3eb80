#include "runtime/backends/ascend/object.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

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

// The upper half of e_flags. Huawei does not document it; these are the values in its own binaries.
struct Processor {
  std::uint32_t code;
  int arch;
  bool is_vector_only;
};

constexpr Processor kProcessors[] = {
    {0x8a, 2002, false}, {0x93, 2201, true},  {0x94, 2201, false},
    {0x99, 3510, true},  {0x9a, 3510, false},
};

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

// The last two codes are for a kernel that was compiled as a mix kernel and turned out to need one
// kind of core. Its symbol keeps the suffix, and its record of the ratio is void.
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
        kernel.kind = kind_of(value);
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

// The symbols of one kernel: two for a mix kernel that uses both kinds of core.
struct Halves {
  bool cube = false;
  bool vector = false;
};

// As in ACL, a record that names one kind of core outranks the suffixes, and the suffixes outrank
// the record of the ratio.
void settle_kind(const Halves& halves, KernelMeta& kernel) {
  using enum KernelMeta::Kind;
  const bool is_stated = kernel.kind == cube || kernel.kind == vector;
  if ((halves.cube && halves.vector) || (!is_stated && (halves.cube || halves.vector)))
    kernel.kind = mix;
  const bool is_mix = kernel.kind == mix;
  const std::uint16_t usual = halves.cube ? 2 : 1;
  const std::uint16_t vectors =
      halves.cube && kernel.vector_ratio != 0 ? kernel.vector_ratio : usual;
  kernel.cube_ratio = is_mix && halves.cube ? std::max<std::uint16_t>(kernel.cube_ratio, 1) : 0;
  kernel.vector_ratio = is_mix && halves.vector ? vectors : 0;
}

bool is_exported(const elf::Symbol& symbol) {
  return symbol.type == STT_FUNC && symbol.is_defined() &&
         ELF64_ST_VISIBILITY(symbol.other) != STV_HIDDEN;
}

// `<symbol>__` marks a u32 in __CCE_KernelArgSize.
std::map<std::string_view, std::uint32_t> argument_sizes(const elf::File& file,
                                                         const std::vector<elf::Symbol>& symbols) {
  std::map<std::string_view, std::uint32_t> sizes;
  const elf::Section* section = file.find("__CCE_KernelArgSize");
  for (const elf::Symbol& symbol : symbols) {
    if (symbol.section >= file.sections().size() || &file.sections()[symbol.section] != section ||
        !symbol.name.ends_with("__")) {
      continue;
    }
    const std::uint64_t index = (symbol.value - section->address) / 4;
    if (index < section->bytes.size() / 4)
      sizes[symbol.name.substr(0, symbol.name.size() - 2)] = elf::word_at(section->bytes, index);
  }
  return sizes;
}

std::vector<KernelMeta> aicore_kernels(const elf::File& file,
                                       const std::vector<elf::Symbol>& symbols) {
  // Some tools write no sections for their kernels. Where there are any, a function without one is
  // a helper.
  const bool described = std::ranges::any_of(file.sections(), [](const elf::Section& section) {
    return section.name.starts_with(".ascend.meta.");
  });
  const auto sizes = argument_sizes(file, symbols);
  std::vector<KernelMeta> kernels;
  std::map<std::string, Halves> halves;
  for (const elf::Symbol& symbol : symbols) {
    if (!is_exported(symbol) || symbol.binding != STB_GLOBAL) continue;
    const elf::Section* meta = file.find(fmt::format(".ascend.meta.{}", symbol.name));
    if (meta == nullptr && described) continue;

    const bool is_cube = symbol.name.ends_with("_mix_aic");
    const bool is_vector = symbol.name.ends_with("_mix_aiv");
    const std::string name(
        is_cube || is_vector ? symbol.name.substr(0, symbol.name.rfind("_mix_ai")) : symbol.name);
    const auto known = std::ranges::find(kernels, name, &KernelMeta::name);
    KernelMeta& kernel = known != kernels.end() ? *known : kernels.emplace_back(KernelMeta{name});
    halves[name].cube |= is_cube;
    halves[name].vector |= is_vector;
    apply_records(read_records(meta), kernel);
    if (const auto size = sizes.find(symbol.name); size != sizes.end())
      kernel.argument_bytes = size->second;
  }
  for (KernelMeta& kernel : kernels) settle_kind(halves[kernel.name], kernel);
  return kernels;
}

Object read_aicore(const elf::File& file) {
  const std::vector<elf::Symbol> symbols = file.symbols();
  Object object{.kernels = aicore_kernels(file, symbols)};
  object.is_pure_simt = std::ranges::count(symbols, kPureSimtSymbol, &elf::Symbol::name) != 0;
  for (const Record& record : read_records(file.find(".ascend.meta"))) {
    // CANN 9.0's first beta leaves stray bytes here, which read as a short record.
    if (record.type == kFeatureRecord && record.payload.size() == 4)
      object.features.push_back(Feature{record.word(0)});
  }
  const auto* processor =
      std::ranges::find(kProcessors, file.header().e_flags >> 16, &Processor::code);
  if (processor == std::end(kProcessors)) return object;

  object.arch = processor->arch;
  for (KernelMeta& kernel : object.kernels) {
    if (kernel.kind == KernelMeta::Kind::unstated && processor->is_vector_only) {
      kernel.kind = KernelMeta::Kind::vector;
      object.needs_vector_option = true;
    }
    // Huawei's operator projects record the hidden argument as the first parameter.
    auto& parameters = kernel.parameters;
    if (object.takes_sync_address(kernel, object.arch) && parameters && !parameters->empty() &&
        parameters->front().offset == 0 && parameters->front().size == sizeof(std::uint64_t)) {
      parameters->erase(parameters->begin());
    }
  }
  return object;
}

// bisheng adds the function with the suffix only for kernels.
Object read_aicpu(const elf::File& file) {
  std::set<std::string, std::less<>> functions;
  for (const elf::Symbol& symbol : file.symbols(SHT_DYNSYM)) {
    if (is_exported(symbol)) functions.emplace(symbol.name);
  }
  Object object{.is_aicpu = true};
  for (const std::string& name : functions) {
    if (functions.contains(fmt::format("{}{}", name, kAicpuSuffix)))
      object.kernels.push_back({.name = name, .kind = KernelMeta::Kind::aicpu});
  }
  return object;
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

bool Object::takes_sync_address(const KernelMeta& kernel, int chip) const {
  return chip == 2201 && (kernel.kind == KernelMeta::Kind::mix || kernel.syncs_cores) &&
         !has(Feature::hardware_sync);
}

Object read_object(std::string_view bytes) {
  const elf::File file(bytes);
  const Elf64_Ehdr& header = file.header();
  const bool is_aicpu = header.e_machine == EM_AARCH64 && header.e_type == ET_DYN;
  if (header.e_machine != kAiCoreMachine && !is_aicpu) {
    throw CompileError(fmt::format(
        "not an AI Core binary or an AICPU library: the ELF file is of type {} for machine {:#x}",
        header.e_type, header.e_machine));
  }
  if (header.e_type == ET_REL) throw CompileError("the AI Core binary has not been linked");

  Object object = is_aicpu ? read_aicpu(file) : read_aicore(file);
  if (const elf::Section* signature = file.find(kSignatureSection)) {
    apply_signature(signature->bytes, object.kernels);
  }
  return object;
}

}  // namespace stoker::backends::ascend

#include "tests/doubles/ascend/acl/binary.hpp"

#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {
namespace {

using Records = std::multimap<std::uint16_t, std::string_view>;

Records records_in(std::string_view meta) {
  Records records;
  for (std::size_t at = 0; at + 4 <= meta.size();) {
    const auto length = load<std::uint16_t>(meta, at + 2);
    if (at + 4 + length > meta.size()) break;
    if (length >= 4) records.emplace(load<std::uint16_t>(meta, at), meta.substr(at + 4, length));
    at += 4 + length;
  }
  return records;
}

std::uint32_t value_of(const Records& records, std::uint16_t type) {
  const auto found = records.find(type);
  return found == records.end() ? 0 : load<std::uint32_t>(found->second, 0);
}

void read_stand_in_code(const ElfImage& elf, const ElfImage::Symbol& symbol, Kernel& kernel) {
  const std::string_view code = elf.section(".text").bytes.substr(symbol.st_value, symbol.st_size);
  kernel.code = load<Code>(code, 0);
  kernel.reads.resize(kernel.code.parameter_count);
  for (std::size_t i = 0; i < kernel.reads.size(); ++i)
    kernel.reads[i] = load<Code::Read>(code, sizeof(Code) + i * sizeof(Code::Read));
}

// Real instructions cannot be read, so what they do is taken from the compiler's notes about them.
void infer_real_code(const ElfImage& elf, const ElfImage::Symbol& symbol, const Records& records,
                     Kernel& kernel) {
  const std::uint32_t processor = elf.header.e_flags >> 16;
  kernel.code.arch = processor >= 0x99 ? 3510 : processor >= 0x93 ? 2201 : 2002;
  const Records whole = records_in(elf.section(".ascend.meta").bytes);
  const bool loader_syncs = std::ranges::any_of(whole, [](const auto& record) {
    return record.first == 4 && load<std::uint32_t>(record.second, 0) == 2;
  });
  kernel.code.takes_sync_address = kernel.code.arch == 2201 && kernel.mix && !loader_syncs;

  const std::uint32_t first = kernel.code.takes_sync_address ? 8 : 0;
  kernel.reads.clear();
  for (const auto& [type, payload] : records) {
    if (type == 17 && load<Code::Read>(payload, 8).offset >= first)
      kernel.reads.push_back(load<Code::Read>(payload, 8));
  }
  const auto total = std::ranges::find(elf.symbols, symbol.name + "__", &ElfImage::Symbol::name);
  if (kernel.has_parameter_records || total == elf.symbols.end()) return;
  const auto bytes = load<std::uint32_t>(elf.section("__CCE_KernelArgSize").bytes, total->st_value);
  for (std::uint32_t at = first; at < bytes; at += 8) kernel.reads.push_back({at, 8});
}

void add_aicore_function(const ElfImage& elf, const ElfImage::Symbol& symbol, bool prefers_vector,
                         Binary& binary) {
  const Records records = records_in(elf.section(".ascend.meta." + symbol.name).bytes);
  const std::size_t suffix = symbol.name.find("_mix_ai");
  Kernel& kernel = binary.kernels[symbol.name.substr(0, suffix)];
  const std::uint32_t kind = value_of(records, 1);
  const bool states_cube = kind == 2 || kind == 6;
  if (states_cube || kind == 3 || kind == 7) {
    (states_cube ? kernel.cube : kernel.vector) = true;
    kernel.mix = value_of(records, 2) == 1;
  } else if (suffix != std::string::npos) {
    (symbol.name.ends_with('c') ? kernel.cube : kernel.vector) = true;
    kernel.mix = true;
  } else {
    (prefers_vector ? kernel.vector : kernel.cube) = true;
  }
  const std::uint32_t processor = elf.header.e_flags >> 16;
  kernel.on_wrong_core = kernel.cube && (processor == 0x93 || processor == 0x99);
  kernel.uses_simt |= value_of(records, 12) > 2;
  kernel.has_parameter_records = records.contains(16);
  kernel.reserved_ub_bytes =
      std::max(kernel.reserved_ub_bytes, value_of(records, 7) + (kernel.uses_simt ? 32 << 10 : 0));

  if (elf.sections.contains(".comment")) {  // Only the real compiler signs its work.
    infer_real_code(elf, symbol, records, kernel);
  } else {
    read_stand_in_code(elf, symbol, kernel);
  }
}

}  // namespace

std::optional<Binary> parse_binary(std::string_view bytes, bool is_aicpu, bool prefers_vector) try {
  const ElfImage elf(bytes);
  if (elf.header.e_machine != (is_aicpu ? EM_AARCH64 : 0x1029) ||
      elf.header.e_type != (is_aicpu ? ET_DYN : ET_EXEC)) {
    return std::nullopt;
  }
  Binary binary{.is_aicpu = is_aicpu};
  for (const ElfImage::Symbol& symbol : elf.symbols) {
    if (symbol.st_info != ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) || symbol.st_other == STV_HIDDEN)
      continue;
    if (!is_aicpu) {
      add_aicore_function(elf, symbol, prefers_vector, binary);
    } else if (symbol.name.ends_with("_interface")) {
      read_stand_in_code(elf, symbol, binary.kernels[symbol.name]);
    }
  }
  return binary;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

}  // namespace stoker::doubles::ascend

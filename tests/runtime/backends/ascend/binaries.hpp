#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/doubles/ascend/code.hpp"
#include "tests/doubles/ascend/elf_writer.hpp"

// AI Core binaries that are written record by record, for what the stand-in compiler never emits.

namespace stoker::test {

using doubles::ascend::Code;
using doubles::ascend::ElfWriter;
using doubles::ascend::packed;
using doubles::ascend::processor_flags;
using doubles::ascend::record;

inline const std::string kCubeKind = record(1, packed(2U));
inline const std::string kVectorKind = record(1, packed(3U));

inline std::string mix_kind(std::uint16_t cube, std::uint16_t vector) {
  return record(1, packed(cube != 0 ? 4U : 5U)) + record(2, packed(1U)) +
         record(3, packed(cube, vector));
}

// In reverse, since their order is not promised.
inline std::string parameter_records(const std::vector<Code::Read>& reads) {
  std::string records;
  for (std::uint32_t i = 0; i < reads.size(); ++i) {
    records.insert(0,
                   record(17, packed(0U, i, reads[i], std::uint16_t{4}) + std::string(18, '\0')));
  }
  return record(16, packed(static_cast<std::uint32_t>(reads.size()), std::uint64_t{0})) + records;
}

// One kernel, "k".
struct Sketch {
  std::uint32_t arch = 3510;
  std::vector<std::string> symbols = {"k"};
  std::string meta = kVectorKind;
  std::string binary_meta;
  std::vector<Code::Read> reads;
  bool takes_sync_address = false;
  std::uint32_t flags = 0;
  std::optional<std::uint32_t> argument_bytes;

  std::string bytes() const {
    std::string code =
        packed(Code{0, arch, takes_sync_address, false, static_cast<std::uint16_t>(reads.size())});
    for (const Code::Read& read : reads) code += packed(read);
    ElfWriter writer(flags);
    if (argument_bytes) {
      writer.add_section("__CCE_KernelArgSize", packed(0U, *argument_bytes));
      writer.add_value(symbols[0] + "__", 4, 0);
    }
    writer.add_section(".ascend.meta", binary_meta);
    for (const std::string& symbol : symbols) {
      writer.add_function(symbol, code);
      writer.add_section(".ascend.meta." + symbol, meta);
    }
    return writer.finish(ET_EXEC);
  }
};

}  // namespace stoker::test

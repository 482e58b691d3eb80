#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace stoker::doubles::ascend {

inline constexpr std::uint16_t kAiCoreMachine = 0x1029;

// The bytes of each value, without padding.
template <typename... T>
std::string packed(const T&... values) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  return bytes;
}

// One record of a meta section.
inline std::string record(std::uint16_t type, const std::string& payload) {
  return packed(type, static_cast<std::uint16_t>(payload.size())) + payload;
}

// e_flags, as in Huawei's binaries.
inline std::uint32_t processor_flags(std::uint32_t arch, bool is_vector_only) {
  return ((arch == 2201 ? 0x94U : 0x9aU) - (is_vector_only ? 1 : 0)) << 16;
}

// Writes an AI Core or AICPU object.
class ElfWriter {
 public:
  explicit ElfWriter(std::uint32_t flags = 0, std::uint16_t machine = kAiCoreMachine)
      : flags_(flags), machine_(machine) {}

  // `section` counts the calls of add_section() from 0. Without one the symbol is absolute.
  void add_value(const std::string& name, std::uint64_t value,
                 std::optional<Elf64_Half> section = std::nullopt) {
    symbols_ += packed(
        Elf64_Sym{.st_name = static_cast<Elf64_Word>(names_.size()),
                  .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE),
                  .st_shndx = static_cast<Elf64_Half>(section ? kSymbols + 1 + *section : SHN_ABS),
                  .st_value = value});
    names_ += name + '\0';
  }

  void add_function(const std::string& name, const std::string& code,
                    unsigned char binding = STB_GLOBAL, unsigned char visibility = STV_DEFAULT) {
    symbols_ +=
        packed(Elf64_Sym{.st_name = static_cast<Elf64_Word>(names_.size()),
                         .st_info = static_cast<unsigned char>(ELF64_ST_INFO(binding, STT_FUNC)),
                         .st_other = visibility,
                         .st_shndx = kText,
                         .st_value = text_.size(),
                         .st_size = code.size()});
    names_ += name + '\0';
    text_ += code;
  }

  void add_section(const std::string& name, const std::string& bytes) {
    others_.emplace_back(name, bytes);
  }

  std::string finish(std::uint16_t type) const {
    // One string table serves for the names of symbols and of sections.
    std::string names = names_;
    std::string body;
    std::vector<Elf64_Shdr> headers(1);
    const auto add = [&](const std::string& name, Elf64_Word kind, const std::string& bytes) {
      const auto name_at = static_cast<Elf64_Word>(names.size());
      names += name + '\0';
      headers.push_back({.sh_name = name_at,
                         .sh_type = kind,
                         .sh_offset = sizeof(Elf64_Ehdr) + body.size(),
                         .sh_size = bytes.size(),
                         .sh_addralign = 1});
      body += bytes;
      body.resize((body.size() + 7) / 8 * 8);
    };
    add(".text", SHT_PROGBITS, text_);
    add(type == ET_DYN ? ".dynsym" : ".symtab", type == ET_DYN ? SHT_DYNSYM : SHT_SYMTAB, symbols_);
    for (const auto& [name, bytes] : others_) add(name, SHT_PROGBITS, bytes);
    add(".strtab", SHT_STRTAB, names);
    const auto count = static_cast<Elf64_Half>(headers.size());
    headers[kText].sh_flags = SHF_ALLOC | SHF_EXECINSTR;
    headers[kSymbols].sh_link = count - 1;
    headers[kSymbols].sh_info = 1;
    headers[kSymbols].sh_entsize = sizeof(Elf64_Sym);

    std::string file = packed(Elf64_Ehdr{
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = type,
        .e_machine = machine_,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof(Elf64_Ehdr) + body.size(),
        .e_flags = flags_,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = count,
        .e_shstrndx = static_cast<Elf64_Half>(count - 1)});
    file += body;
    for (const Elf64_Shdr& header : headers) file += packed(header);
    return file;
  }

 private:
  static constexpr Elf64_Half kText = 1;
  static constexpr Elf64_Half kSymbols = 2;

  std::uint32_t flags_;
  std::uint16_t machine_;
  std::string text_;
  std::string symbols_ = packed(Elf64_Sym{});
  std::string names_ = std::string(1, '\0');
  std::vector<std::pair<std::string, std::string>> others_;
};

}  // namespace stoker::doubles::ascend

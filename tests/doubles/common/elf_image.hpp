#pragma once

#include <elf.h>

#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::doubles {

// Throws std::out_of_range.
template <typename T>
T load(std::string_view bytes, std::size_t offset) {
  if (bytes.substr(offset).size() < sizeof(T)) throw std::out_of_range("short read");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// The stand-ins' own reading of an ELF file. Throws std::out_of_range if it is malformed.
struct ElfImage {
  struct Section : Elf64_Shdr {
    std::string_view bytes;
  };
  struct Symbol : Elf64_Sym {
    std::string name;
  };

  explicit ElfImage(std::string_view bytes) : header(load<Elf64_Ehdr>(bytes, 0)) {
    if (!bytes.starts_with(ELFMAG)) throw std::out_of_range("not ELF");
    const auto section_at = [&](std::size_t index) {
      Section section{load<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr)), {}};
      if (section.sh_type != SHT_NOBITS) {
        section.bytes = bytes.substr(section.sh_offset, section.sh_size);
      }
      return section;
    };
    const auto name_at = [&](std::size_t table, std::size_t offset) {
      const std::string_view rest = section_at(table).bytes.substr(offset);
      return std::string(rest.substr(0, rest.find('\0')));
    };
    for (std::size_t index = 1; index < header.e_shnum; ++index) {
      const Section section = section_at(index);
      sections[name_at(header.e_shstrndx, section.sh_name)] = section;
      if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
      for (std::size_t at = 0; at < section.sh_size; at += sizeof(Elf64_Sym)) {
        const auto symbol = load<Elf64_Sym>(section.bytes, at);
        symbols.push_back({symbol, name_at(section.sh_link, symbol.st_name)});
      }
    }
  }

  // Empty if there is no such section.
  Section section(const std::string& name) const {
    const auto found = sections.find(name);
    return found == sections.end() ? Section{} : found->second;
  }

  Elf64_Ehdr header;
  std::map<std::string, Section> sections;
  std::vector<Symbol> symbols;
};

}  // namespace stoker::doubles

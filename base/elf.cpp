#include "base/elf.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include <stoker/error.hpp>

namespace stoker::elf {
namespace {

static_assert(std::endian::native == std::endian::little, "fields are read without swapping");

[[noreturn]] void malformed(const std::string& why) {
  throw CompileError("malformed ELF file: " + why);
}

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size,
                       const char* what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    malformed(std::string(what) + " reaches past the end of its " + std::to_string(bytes.size()) +
              " bytes");
  }
  return bytes.substr(offset, size);
}

template <typename Entry>
std::vector<Entry> read_table(std::string_view bytes, std::uint64_t offset, std::uint64_t count,
                              std::uint64_t entry_size, const char* what) {
  if (count == 0) return {};
  if (entry_size != sizeof(Entry) || count > bytes.size()) {
    malformed(std::string(what) + " has an impossible size");
  }
  Cursor cursor(slice(bytes, offset, count * sizeof(Entry), what));
  std::vector<Entry> entries(count);
  for (Entry& entry : entries) entry = cursor.read<Entry>();
  return entries;
}

std::string_view string_at(std::string_view table, std::uint32_t offset) {
  const std::size_t end = table.find('\0', offset);
  if (end == std::string_view::npos) malformed("a name lies outside its string table");
  return table.substr(offset, end - offset);
}

Elf64_Ehdr read_header(std::string_view bytes) {
  if (!bytes.starts_with(ELFMAG)) malformed("it does not start with the ELF signature");
  const auto header = Cursor(slice(bytes, 0, sizeof(Elf64_Ehdr), "the header")).read<Elf64_Ehdr>();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    malformed("it is not 64-bit and little-endian");
  }
  return header;
}

std::vector<Elf64_Shdr> read_section_headers(std::string_view bytes, const Elf64_Ehdr& header) {
  const auto read = [&](std::uint64_t count) {
    return read_table<Elf64_Shdr>(bytes, header.e_shoff, count, header.e_shentsize,
                                  "the section table");
  };
  if (header.e_shoff == 0) return {};
  // A count that does not fit the header's 16 bits is kept in the null section.
  return read(header.e_shnum != 0 ? header.e_shnum : read(1)[0].sh_size);
}

// NVIDIA marks some sections that take no room in the file with types of its own.
bool has_bytes(const Elf64_Ehdr& header, const Elf64_Shdr& section) {
  constexpr std::uint32_t kCudaGlobal = SHT_LOPROC + 7;
  constexpr std::uint32_t kCudaLocal = SHT_LOPROC + 9;
  constexpr std::uint32_t kCudaShared = SHT_LOPROC + 10;
  constexpr std::uint32_t kCudaReservedShared = SHT_LOPROC + 21;
  switch (section.sh_type) {
    case SHT_NULL:
    case SHT_NOBITS:
      return false;
    case kCudaGlobal:
    case kCudaLocal:
    case kCudaShared:
    case kCudaReservedShared:
      return header.e_machine != EM_CUDA;
    default:
      return true;
  }
}

}  // namespace

std::string_view Cursor::take(std::uint64_t count) {
  const std::string_view taken = slice(rest_, 0, count, "a record");
  rest_.remove_prefix(count);
  return taken;
}

std::uint32_t word_at(std::string_view bytes, std::size_t index) {
  return index < bytes.size() / 4 ? Cursor(bytes.substr(4 * index)).read<std::uint32_t>() : 0;
}

File::File(std::string_view bytes) : header_(read_header(bytes)) {
  for (const auto& segment : read_table<Elf64_Phdr>(bytes, header_.e_phoff, header_.e_phnum,
                                                    header_.e_phentsize, "the segment table")) {
    slice(bytes, segment.p_offset, segment.p_filesz, "a segment");
  }

  const std::vector<Elf64_Shdr> headers = read_section_headers(bytes, header_);
  if (headers.empty()) return;
  const std::size_t names_at =
      header_.e_shstrndx == SHN_XINDEX ? headers[0].sh_link : header_.e_shstrndx;
  if (names_at >= headers.size()) malformed("the section names are missing");
  const std::string_view names =
      slice(bytes, headers[names_at].sh_offset, headers[names_at].sh_size, "the name table");

  sections_.reserve(headers.size());
  for (const Elf64_Shdr& section : headers) {
    sections_.push_back({.name = string_at(names, section.sh_name),
                         .type = section.sh_type,
                         .flags = section.sh_flags,
                         .address = section.sh_addr,
                         .size = section.sh_size,
                         .link = section.sh_link,
                         .info = section.sh_info,
                         .bytes = has_bytes(header_, section) ? slice(bytes, section.sh_offset,
                                                                      section.sh_size, "a section")
                                                              : std::string_view()});
  }
}

const Section* File::find(std::string_view section_name) const {
  const auto found = std::ranges::find(sections_, section_name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

std::vector<Symbol> File::symbols(std::uint32_t table_type) const {
  const auto table = std::ranges::find(sections_, table_type, &Section::type);
  if (table == sections_.end()) return {};
  if (table->link >= sections_.size()) malformed("the symbol names are missing");

  std::vector<Symbol> symbols;
  for (Cursor cursor(table->bytes); !cursor.empty();) {
    const auto symbol = cursor.read<Elf64_Sym>();
    symbols.push_back({.name = string_at(sections_[table->link].bytes, symbol.st_name),
                       .type = static_cast<std::uint8_t>(ELF64_ST_TYPE(symbol.st_info)),
                       .binding = static_cast<std::uint8_t>(ELF64_ST_BIND(symbol.st_info)),
                       .other = symbol.st_other,
                       .section = symbol.st_shndx,
                       .value = symbol.st_value,
                       .size = symbol.st_size});
  }
  return symbols;
}

}  // namespace stoker::elf

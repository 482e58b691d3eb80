#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <vector>

// Reads little-endian ELF64 from memory. Every offset is checked, and a malformed file throws
// CompileError. Results borrow from the bytes. Constants such as STT_FUNC come from <elf.h>.

namespace stoker::elf {

// Takes values off the front of some bytes, at any alignment.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::size_t size() const { return rest_.size(); }
  std::string_view take(std::uint64_t count);

  template <typename T>
    requires std::is_trivially_copyable_v<T>
  T read() {
    T value;
    const std::string_view bytes = take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

 private:
  std::string_view rest_;
};

// The 32-bit word at `index`. Zero past the end, so a record that is shorter than expected says
// nothing.
std::uint32_t word_at(std::string_view bytes, std::size_t index);

struct Section {
  std::string_view name;
  std::uint32_t type = 0;
  std::uint64_t flags = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint32_t link = 0;
  std::uint32_t info = 0;
  std::string_view bytes;  // Empty for a section that takes no room in the file, such as .bss.
};

struct Symbol {
  std::string_view name;
  std::uint8_t type = 0;     // STT_
  std::uint8_t binding = 0;  // STB_
  std::uint8_t other = 0;    // STV_ in the low two bits, the vendor's flags above.
  std::uint16_t section = 0;
  std::uint64_t value = 0;
  std::uint64_t size = 0;

  bool is_defined() const { return section != SHN_UNDEF; }
};

class File {
 public:
  // Also checks that the program headers and their segments lie inside `bytes`, so the file is safe
  // to give to a loader that takes no length.
  explicit File(std::string_view bytes);

  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  // Null if there is none.
  const Section* find(std::string_view section_name) const;
  // In the table's order, its null symbol included. Empty if the file has no such table.
  std::vector<Symbol> symbols(std::uint32_t table_type = SHT_SYMTAB) const;

 private:
  Elf64_Ehdr header_;
  std::vector<Section> sections_;
};

}  // namespace stoker::elf

#include "tests/doubles/cuda/image.hpp"

#include <algorithm>
#include <functional>

#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::cuda {
namespace {

// Visits the id and the content of each attribute.
void for_each_attribute(std::string_view bytes,
                        const std::function<void(int, std::string_view)>& visit) {
  for (std::size_t at = 0; at < bytes.size(); at += 4) {
    const int id = load<std::uint8_t>(bytes, at + 1);
    if (bytes[at] == 4) {
      const auto length = load<std::uint16_t>(bytes, at + 2);
      visit(id, bytes.substr(at + 4, length));
      at += length;
    } else {
      visit(id, bytes.substr(at + 2, 2));
    }
  }
}

KernelImage parse_kernel(const ElfImage& elf, std::uint32_t symbol, int arch) {
  KernelImage kernel{.name = elf.symbols[symbol].name};
  for_each_attribute(elf.section(".nv.info." + kernel.name).bytes, [&](int id, auto content) {
    if (id == 0x17 || id == 0x45) {
      kernel.parameter_sizes[load<std::uint16_t>(content, 4)] =
          id == 0x17 ? load<std::uint16_t>(content, 10) / 4 : load<std::uint16_t>(content, 8);
    } else if (id == 0x05) {
      const auto bounds = load<Extent>(content, 0);
      kernel.max_threads = bounds[0] * bounds[1] * bounds[2];
    } else if (id == 0x3d) {
      kernel.cluster = load<Extent>(content, 0);
    }
  });
  for_each_attribute(elf.section(".nv.info").bytes, [&](int id, auto content) {
    if (id == 0x2f && load<std::uint32_t>(content, 0) == symbol) {
      kernel.registers = load<std::uint32_t>(content, 4);
    }
  });
  // An SM has 64K registers, which it hands out eight to a thread and by whole warps.
  const std::uint32_t per_warp = std::max((kernel.registers + 7) / 8, 1U) * 8 * 32;
  kernel.max_threads = std::min(kernel.max_threads, 65536 / per_warp * 32);

  kernel.shared_bytes = elf.section(".nv.shared." + kernel.name).sh_size;
  if (arch >= 90) kernel.shared_bytes -= std::min(kernel.shared_bytes, 1024U);
  return kernel;
}

}  // namespace

std::optional<Image> parse_image(const void* code) try {
  const char* start = static_cast<const char*>(code);
  if (std::strncmp(start, ELFMAG, SELFMAG) != 0) return std::nullopt;
  const auto header = load<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0);
  if (header.e_machine != EM_CUDA || header.e_type != ET_EXEC) return std::nullopt;
  // A copy of all that the header claims, so that a sanitizer sees a truncated image.
  const std::string copy(start, std::max(header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr),
                                         header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)));
  const ElfImage elf(copy);

  Image image;
  image.arch = (header.e_flags >> (header.e_ident[EI_OSABI] == 0x41 ? 8 : 0)) & 0xff;
  for_each_attribute(elf.section(".nv.compat").bytes, [&](int id, auto content) {
    if (id == 9) image.arch_specific = content[0] == 1;
  });
  for (std::uint32_t symbol = 0; symbol < elf.symbols.size(); ++symbol) {
    if (ELF64_ST_TYPE(elf.symbols[symbol].st_info) == STT_FUNC &&
        (elf.symbols[symbol].st_other & 0x10) != 0) {
      image.kernels.push_back(parse_kernel(elf, symbol, image.arch));
    }
  }
  return image;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

}  // namespace stoker::doubles::cuda

// ELF, as each back end reads it. Real cubins and CPU binaries join the seeds where they are run.

#include <stoker/error.hpp>

#include "base/elf.hpp"
#include "runtime/backends/ascend/entry.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "runtime/backends/cpu/common/binary.hpp"
#include "runtime/backends/cuda/cubin.hpp"
#include "tests/fuzz/targets/target.hpp"
#include "tests/runtime/backends/ascend/binaries.hpp"

namespace stoker::fuzz {
namespace {

using namespace backends;

bool run(std::string_view input) {
  const auto is_inside = [&](std::string_view part) {
    return part.empty() || (part.data() >= input.data() &&
                            part.data() + part.size() <= input.data() + input.size());
  };
  accepts<CompileError>([&] {
    const elf::File file(input);
    for (const elf::Section& section : file.sections())
      require(is_inside(section.name) && is_inside(section.bytes), "a section is in the file");
    for (const std::uint32_t table : {SHT_SYMTAB, SHT_DYNSYM}) {
      for (const elf::Symbol& symbol : file.symbols(table))
        require(is_inside(symbol.name), "a symbol's name is in the file");
    }
  });

  const bool is_cubin = accepts<CompileError>([&] { cuda::read_cubin(input); });
  const bool is_ascend = accepts<CompileError>([&] {
    ascend::Object object = ascend::read_object(input);
    const elf::File file(input);
    if (const elf::Section* section = file.find(".text"))
      accepts<CompileError>([&] { ascend::apply_signature(section->bytes, object.kernels); });
    for (const ascend::KernelMeta& kernel : object.kernels) kernel.info();
  });
  const bool is_host = accepts<CompileError>([&] {
    cpu::read_kernels(input);
    cpu::read_entry_symbol(input);
  });
  return is_cubin || is_ascend || is_host;
}

}  // namespace

Target binary_target() {
  using namespace test;
  const std::vector<Code::Read> reads = {{0, 8}, {8, 4}};
  return {{Sketch{.meta = kVectorKind + parameter_records(reads), .reads = reads}.bytes(),
           Sketch{.symbols = {"k_mix_aic", "k_mix_aiv"}, .meta = mix_kind(1, 2)}.bytes()},
          run};
}

}  // namespace stoker::fuzz

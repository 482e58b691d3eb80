#include "tests/doubles/ascend/elf_writer.hpp"
#include "tests/doubles/ascend/tools/tool.hpp"
#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {

void link(const Words& words) {
  std::string emulation;
  std::string text_address;
  std::string output;
  Words inputs;
  Words definitions;
  bool shared = false;
  bool strip_debug = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "-m") {
      emulation = take_value(words, i);
    } else if (word == "-Ttext" || word.starts_with("-Ttext=")) {
      text_address = word == "-Ttext" ? take_value(words, i) : word.substr(7);
    } else if (word == "-o") {
      output = take_value(words, i);
    } else if (word == "--strip-debug") {
      strip_debug = true;
    } else if (word == "-shared") {
      shared = true;
    } else if (word.starts_with("--defsym=") && word.ends_with("=1")) {
      definitions.push_back(word.substr(9, word.size() - 11));
    } else if (word.starts_with("--script=")) {
      slurp(word.substr(9));
    } else if (!word.starts_with('-')) {
      inputs.push_back(word);
    } else if (word != "--no-mmap-output-file" && word != "-static" && word != "-Bsymbolic" &&
               !word.starts_with("-soname=")) {
      throw Refusal("unknown argument '" + word + "'");
    }
  }
  const bool is_aicpu = emulation == "aicpulinux";
  if (!is_aicpu && emulation != "aicorelinux") throw Refusal("unknown emulation: " + emulation);
  if (!is_aicpu && text_address != "0") throw Refusal("ACL needs .text at address 0");
  if (shared != is_aicpu) throw Refusal("AICPU kernels, and no others, are shared libraries");
  if (inputs.size() != 1 || output.empty()) throw Refusal("expected one input file and -o");

  const std::string bytes = slurp(inputs[0]);
  if (!bytes.starts_with(ELFMAG)) {  // LLD 15 reads any other file as a linker script.
    throw Refusal(inputs[0] + ":1: unknown directive: " + bytes.substr(0, bytes.find(' ')) +
                  "\n>>> " + bytes.substr(0, bytes.find('\n')));
  }
  const ElfImage object(bytes);
  const std::uint16_t machine = is_aicpu ? EM_AARCH64 : kAiCoreMachine;
  if (object.header.e_machine != machine || object.header.e_type != ET_REL) {
    throw Refusal(inputs[0] + " is incompatible with " + emulation);
  }
  ElfWriter linked(object.header.e_flags, machine);
  for (const std::string& name : definitions) linked.add_value(name, 1);
  for (const ElfImage::Symbol& symbol : object.symbols) {
    if (symbol.name.empty()) continue;
    const auto code = object.section(".text").bytes.substr(symbol.st_value, symbol.st_size);
    linked.add_function(symbol.name, std::string(code));
  }
  for (const auto& [name, section] : object.sections) {
    if (section.sh_type != SHT_PROGBITS || name == ".text") continue;
    if (!strip_debug || !name.starts_with(".debug"))
      linked.add_section(name, std::string(section.bytes));
  }
  spill(output, linked.finish(shared ? ET_DYN : ET_EXEC));
}

}  // namespace stoker::doubles::ascend

#include "tests/doubles/ascend/elf_writer.hpp"
#include "tests/doubles/ascend/tools/tool.hpp"
#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {

void link(const Words& words) {
  std::string emulation;
  std::string text_address;
  std::string output;
  Words inputs;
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
    } else if (word.starts_with("--script=")) {
      slurp(word.substr(9));
    } else if (!word.starts_with('-')) {
      inputs.push_back(word);
    } else if (word != "--no-mmap-output-file" && word != "-static") {
      throw Refusal("unknown argument '" + word + "'");
    }
  }
  if (emulation != "aicorelinux") throw Refusal("unknown emulation: " + emulation);
  if (text_address != "0") throw Refusal("ACL needs .text at address 0");
  if (inputs.size() != 1 || output.empty()) throw Refusal("expected one input file and -o");

  const std::string bytes = slurp(inputs[0]);
  const ElfImage object(bytes);
  if (object.header.e_machine != kAiCoreMachine || object.header.e_type != ET_REL) {
    throw Refusal(inputs[0] + " is incompatible with aicorelinux");
  }
  ElfWriter linked;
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
  spill(output, linked.finish(ET_EXEC));
}

}  // namespace stoker::doubles::ascend

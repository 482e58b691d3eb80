#include <fstream>
#include <iostream>
#include <sstream>

#include "tests/doubles/ascend/tools/tool.hpp"

namespace stoker::doubles::ascend {

Installation::Installation() : program(fs::canonical("/proc/self/exe")), root(program) {
  while (!fs::exists(root / "stand-in.conf")) {
    if (root == root.root_path()) throw Refusal("no stand-in.conf above " + program.string());
    root = root.parent_path();
  }
  std::ifstream file(root / "stand-in.conf");
  for (std::string name, value; std::getline(file, name, '=') && std::getline(file, value);) {
    traits[name] = value;
  }
}

const std::string& take_value(const Words& words, std::size_t& index) {
  if (index + 1 == words.size()) throw Refusal("argument to '" + words[index] + "' is missing");
  return words[++index];
}

std::string slurp(const fs::path& file) {
  const std::ifstream in(file, std::ios::binary);
  if (!in) throw Refusal("no such file or directory: '" + file.string() + "'");
  std::ostringstream bytes;
  bytes << in.rdbuf();
  return bytes.str();
}

void spill(const fs::path& file, const std::string& bytes) {
  if (!(std::ofstream(file, std::ios::binary) << bytes))
    throw Refusal("cannot write " + file.string());
}

}  // namespace stoker::doubles::ascend

int main(int argc, char** argv) {
  using namespace stoker::doubles::ascend;
  const std::string name = fs::path(argv[0]).filename();
  const Words words(argv + 1, argv + argc);
  try {
    if (name == "ld.lld" && words == Words{"--version"}) {
      std::cout << "LLD 15.0.5 (stand-in)\n";
    } else if (name == "ld.lld") {
      link(words);
    } else {
      bisheng(Installation(), words);
    }
  } catch (const std::exception& error) {
    std::cerr << name << ": error: " << error.what() << '\n';
    return 1;
  }
}

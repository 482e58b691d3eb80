#pragma once

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

// The stand-ins for bisheng and ld.lld are one program, which goes by the name that it has.

namespace stoker::doubles::ascend {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Printed as "<program>: error: <what>".
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The toolkit that the program lies in. Its stand-in.conf has one `name=value` a line:
//
//   built         the time that --version shows
//   targets       the values of --npu-arch that it knows
//   records       yes, if meta sections describe parameters
//   dependencies  complete, last-pass, none (-MD writes nothing) or refused (-MD is unknown)
//   preload       optional, or fixed if it lacks -cce-aicore-dcpreload-args
//   sync          loader or argument: how a mix kernel gets the 2201's sync address
struct Installation {
  Installation();

  fs::path program;
  fs::path root;
  std::map<std::string, std::string> traits;
};

// Moves on to the word after the option at `index`.
const std::string& take_value(const Words& words, std::size_t& index);

std::string slurp(const fs::path& file);
void spill(const fs::path& file, const std::string& bytes);

void bisheng(const Installation& installation, const Words& words);
void link(const Words& words);

}  // namespace stoker::doubles::ascend

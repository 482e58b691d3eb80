#pragma once

#include <string>
#include <vector>

namespace stoker::backends::cuda::nvrtc {

struct Options {
  std::vector<std::string> words;
  std::vector<std::string> first_headers;  // From -include.
};

// What settled nvcc flags mean to NVRTC. Those that concern only host code or nvcc itself are
// dropped, and those that are not known here are left for NVRTC to judge. Throws InputError.
Options translate_flags(const std::vector<std::string>& flags);

}  // namespace stoker::backends::cuda::nvrtc

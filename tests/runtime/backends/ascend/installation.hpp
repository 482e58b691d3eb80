#pragma once

#include <string>

#include "base/files.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::test {

#ifdef __aarch64__
inline const std::string kHostDirectory = "aarch64-linux";
#else
inline const std::string kHostDirectory = "x86_64-linux";
#endif

// A copy of a stand-in toolkit's compiler. `traits` override the lines of its stand-in.conf.
inline void install_cann(const fs::path& root, const std::string& release,
                         const std::string& traits = "") {
  const fs::path original = doubles::cann_stand_in(release);
  fs::create_directories(root);
  for (const std::string& part : {std::string("bin"), std::string("share"), kHostDirectory}) {
    fs::copy(original / part, root / part, fs::copy_options::recursive);
  }
  write_file(root / "stand-in.conf", read_file(original / "stand-in.conf") + traits);
}

inline void write_script(const fs::path& file, const std::string& body = "") {
  write_file(file, "#!/bin/sh\n" + body + "\n");
  fs::permissions(file, fs::perms::owner_all);
}

}  // namespace stoker::test

#pragma once

#include <functional>
#include <string>

#include "base/files.hpp"

namespace stoker::test {

// Makes one directory behave like a troubled network file system while it lives. The linker routes
// the library's calls here. Use one at a
// time, from one thread.
class Faults {
 public:
  // The next `count` calls fail with `error`.
  struct Fault {
    int error = 0;
    int count = 0;
  };
  static constexpr int kAlways = 1 << 30;

  explicit Faults(const fs::path& troubled);
  ~Faults();

  Fault open;  // Of a bundle.
  Fault read;
  Fault list;
  Fault rename;
  Fault unlink;
  // A rename takes effect and then reports ENOENT, as when NFS loses the reply.
  bool rename_reply_lost = false;
  // Left out of listings.
  std::string hidden_name;
  // Runs once, before the next bundle is opened.
  std::function<void()> before_open;
  std::function<void(const fs::path&)> before_read;

  const std::string directory;
};

}  // namespace stoker::test

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"
#include "tools/virtual_gpu/card.hpp"

namespace stoker::virtual_gpu {

// The virtual GPU, written into the private directory of one run.
class Installation {
 public:
  // `sweeps` says whether a server is sent requests once it is ready. Throws StoreError.
  Installation(fs::path directory, const Card& card, bool sweeps, const Settings& settings);

  // Keeps the overlay off this run's directory, Stoker's own files, downloads and `others`.
  void allow_writes(const Settings& settings, const std::vector<std::string>& others) const;

  // Leads a command to the virtual GPU, and to a home directory that is thrown away.
  void add_to(TextMap& environment) const;

  // Each question that the virtual GPU could not answer, once.
  std::vector<std::string> gaps() const;
  // Moves the overlay to a new directory beside the run's. Returns its files.
  std::vector<std::string> keep_overlay() const;
  // Unset until a server is ready and any sweep has ended. Then what went wrong, or an empty text.
  std::optional<std::string> server_result() const;

 private:
  void make_home(const Settings& settings) const;

  fs::path directory_;
};

}  // namespace stoker::virtual_gpu

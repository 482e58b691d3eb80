#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

namespace stoker {

// Files' bytes by their names. A name has no slash, and does not start with ".stoker".
using ArtifactFiles = std::map<std::string, std::string>;

// The right to compile one key, which excludes all other users of the store and its remote tier.
// It ends with this object or its process.
class ArtifactClaim {
 public:
  ArtifactClaim(ArtifactClaim&&) noexcept;
  ArtifactClaim& operator=(ArtifactClaim&&) noexcept;
  ~ArtifactClaim();

 private:
  friend class Artifacts;
  struct State;
  explicit ArtifactClaim(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Keeps what another JIT has compiled in the store, and so in bundles and the remote tier. That JIT
// chooses the keys, and each must cover all that its files depend on.
//
// Thread-safe and fork-safe. Trouble with the store is a warning, and then a miss or a dropped put.
class Artifacts {
 public:
  // `jit` is the name that reports show, and keeps its keys apart from those of other JITs. Only
  // reads the settings. Throws InputError for a bad one.
  explicit Artifacts(std::string jit, const RuntimeOptions& options = {});
  Artifacts(Artifacts&&) noexcept;
  Artifacts& operator=(Artifacts&&) noexcept;
  ~Artifacts();

  std::optional<ArtifactFiles> get(std::string_view key) const;
  // As get(), but makes sure that `directory` has the files, and returns their names. Files that an
  // earlier call left there are not read or written again, unless they have changed.
  std::optional<std::vector<std::string>> extract(std::string_view key,
                                                  const std::filesystem::path& directory) const;

  // Call it after a miss, and keep the claim until after put(). It waits while someone else holds
  // the key, and returns nothing if the files have been stored meanwhile. Throws MissError where
  // ON_MISS forbids compiling. `name` is what messages and `stoker cache ls` show.
  std::optional<ArtifactClaim> claim(std::string_view key, std::string_view name) const;
  // Replaces what the key had. Throws InputError for a bad file name or over 512 MiB.
  void put(std::string_view key, std::string_view name, const ArtifactFiles& files,
           double compile_seconds = 0) const;

  // Tells the report of `stoker exec` of a compile that cannot be stored. Throws MissError where
  // ON_MISS forbids compiling.
  void pass_on(std::string_view name, std::string_view reason) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker

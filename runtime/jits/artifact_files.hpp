#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/artifacts.hpp>

#include "base/digest.hpp"
#include "base/files.hpp"

// An artifact's files as one blob, and as a directory.

namespace stoker::jits {

// Throws InputError for no files, a bad name or too many bytes.
std::string pack_files(const ArtifactFiles& files);
// Nothing if the blob is not one that pack_files() can have made.
std::optional<ArtifactFiles> unpack_files(std::string_view blob);

// Makes `directory` hold the files of `blob`, each of which appears all at once. A receipt beside
// them says how they were left. Throws StoreError.
void place_files(const fs::path& directory, const Digest& blob, const ArtifactFiles& files);
// The names of those files, if none has been touched since.
std::optional<std::vector<std::string>> placed_files(const fs::path& directory, const Digest& blob);

}  // namespace stoker::jits

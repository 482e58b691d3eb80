#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>
#include <stoker/plan.hpp>
#include <stoker/source.hpp>
#include <stoker/store_reports.hpp>
#include <stoker/tuning.hpp>
#include <stoker/value.hpp>

namespace stoker {

namespace core {
class RuntimeState;
}

struct StoredKernel {
  std::string key;
  std::string name;  // The template with its values, or the entry.
  std::string target;
  std::string symbol;
  std::uint64_t bytes = 0;  // 0 for history.
  // Seconds since 1970.
  std::int64_t created = 0;
  std::int64_t used = 0;
  // "kernel", "action" (a compiler call), "artifact" (what another JIT compiled itself), or
  // "history" (a request that is not compiled yet).
  std::string kind;
  std::string jit;             // Who asked for it: "FlashInfer", "Triton", or "Stoker".
  double compile_seconds = 0;  // 0 where it was not recorded.
};

struct StoredDetails {
  StoredKernel summary;
  std::string template_name;
  TextValues values;
  Source source;
  TextValues environment;
  std::string toolchain;
  TextValues headers;  // Each header's name below its include directory, and its hash.
  std::vector<KernelInfo> kernels;
  std::string log;
  TextValues versions;  // What each program of the toolchain answered to --version.
};

struct ExportOptions {
  // Only the entries that this plan would hit now. It is an error if one is missing.
  std::optional<Plan> plan;
  // Only these targets. With a plan, they replace its own.
  std::vector<std::string> targets;
};

// Looks after a Runtime's store, and is valid as long as the Runtime. Calls throw StoreError.
class Store {
 public:
  explicit Store(core::RuntimeState& runtime) : runtime_(&runtime) {}

  std::vector<StoredKernel> list() const;
  // One item for each entry under the key. A unique prefix of the key is enough.
  std::vector<StoredDetails> show(std::string_view key) const;
  StoreStats stats() const;
  // Checks the remote tier. Returns nullopt if REMOTE is unset. A problem is reported, not thrown.
  std::optional<RemoteStatus> remote() const;

  // The newest tuning result for each template, device model and shape.
  std::vector<Tuning> tunings() const;
  // Discards a template's tuning results for every target, and hides those in read-only layers. It
  // takes the name that tunings() shows, and returns the number of results.
  std::uint64_t forget_tunings(std::string_view template_name) const;

  // Reads every entry, and removes the damaged ones from the store.
  VerifyReport verify() const;
  // Evicts the least recently used down to CACHE_MAX_SIZE, and gives the space back.
  RemovalReport collect_garbage() const;
  RemovalReport clear() const;
  TransferReport export_bundle(const std::filesystem::path& file,
                               const ExportOptions& options = {}) const;
  TransferReport import_bundle(const std::filesystem::path& file) const;
  // The same two for a bundle at oci://registry/name:tag or s3://bucket/key. A pull also takes
  // oci://registry/name@sha256:HEX and https://. They throw InputError for any other reference.
  using Progress = std::function<void(std::uint64_t bytes_done, std::uint64_t bytes)>;
  TransferReport push(std::string_view reference, const ExportOptions& options = {},
                      const Progress& progress = {}) const;
  TransferReport pull(std::string_view reference, const Progress& progress = {}) const;
  // Adds the sources in a DeepGEMM or DeepJIT cache directory to the history, for a later prewarm
  // to compile. The engine's binaries are not taken. Throws InputError if the directory has no
  // kernel.
  TransferReport import_sources(const std::filesystem::path& directory) const;

 private:
  core::RuntimeState* runtime_;
};

// Writes a new Ed25519 key for SIGNING_KEY to `file`, which only its owner can read, and the public
// key for TRUSTED_KEYS to `file`.pub. Returns the public key. Throws StoreError, and replaces no
// file.
std::string write_new_keys(const std::filesystem::path& file);

}  // namespace stoker

#pragma once

// Winners of tuning in the store. Each is an entry of kind `tuning`, so it travels with kernels
// through bundles, shared directories and the remote tier:
//
//   key        from the template's name and the target
//   binary     the fields of a TuningRecord; see compile/fields.hpp
//   headers    the header list of the winner's kernel
//   toolchain  a digest of those fields, so that no record replaces another
//
// Records are only ever added, which makes any merge of stores safe. For a device model and a shape
// the newest record that still fits the template counts. The others fall out of use, and are
// evicted in time.

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <stoker/tuning.hpp>

#include "cache/entry.hpp"
#include "templates/manifest/tuning_space.hpp"

namespace stoker::core {

class KernelCompiler;

// The device model under which no winner is used or kept.
inline constexpr std::string_view kNoModel = "none";

struct TuningRecord {
  Tuning tuning;
  TextValues given;         // TuningSpace::given()
  std::string fingerprint;  // Of the winner's source and launch. Empty if the record only forgets.
  std::int64_t serial = 0;  // Microseconds since 1970, and above that of any record before it.
  cache::Entry entry;       // Where it was found. Not stored.

  // Such a record hides all earlier ones under its key.
  bool forgets() const { return fingerprint.empty(); }
};

// Thread-safe. What it has read of the store holds until the KernelCompiler's next refresh().
class Tunings {
 public:
  explicit Tunings(KernelCompiler& compiler) : compiler_(compiler) {}

  // DEVICE_MODEL if it is set, else `own`.
  std::string model_for(std::string_view own) const;

  // The template with the winners of a device model. With no model named, that is the only one that
  // has winners for the target.
  templates::Template tuned(std::string_view name, const std::string& target,
                            std::string_view model);
  // What a plan has to cover. With no model named, that is the defaults and every model's winners.
  std::vector<templates::Template> variants(std::string_view name, const std::string& target,
                                            std::string_view model);

  // The entries that variants() rests on. This takes the template's own name.
  std::vector<cache::Entry> notes(const std::string& template_name, const std::string& target,
                                  std::string_view model);

  // Stores a winner whose kernel is in the store. Returns whether that worked.
  bool keep(Tuning& tuning, const templates::TuningSpace& space);
  // Changes whenever the template's winners are forgotten.
  std::int64_t era(const std::string& template_name, const std::string& target);

  // These two throw StoreError.
  std::vector<Tuning> list();
  std::uint64_t forget(std::string_view template_name);

 private:
  using ByModel = std::map<std::string, templates::Template>;  // In lower case.

  ByModel by_model(std::string_view name, const std::string& target, std::string_view model);
  ByModel load(const templates::Template& untuned, const std::string& target,
               const std::string& model);
  // The newest first, down to the first that forgets.
  std::vector<TuningRecord> records(const std::string& template_name, const std::string& target);
  bool put(TuningRecord& record, std::string headers);

  KernelCompiler& compiler_;
  std::mutex mutex_;
  std::uint64_t generation_ = 0;
  std::map<std::tuple<std::string, std::string, std::string>, ByModel> loaded_;
};

}  // namespace stoker::core

#include "cache/bundle/bundle.hpp"

#include <fmt/core.h>

#include "base/fork.hpp"
#include "cache/local/atomic_file.hpp"

namespace stoker::cache {

std::uint64_t write_bundle(const fs::path& destination, const fs::path& build_directory,
                           const std::function<void(Writer&)>& fill) {
  const AtomicFile draft(build_directory);
  {
    const ForkGuard guard;
    Writer writer = Writer::create(draft.path());
    writer.transact([&] { fill(writer); });
  }
  const std::uint64_t bytes = size_of(draft.path());
  if (build_directory == destination.parent_path()) {
    draft.install(destination);
    return bytes;
  }
  const AtomicFile copy(destination.parent_path());
  if (std::error_code error; !fs::copy_file(draft.path(), copy.path(), error)) {
    throw StoreError(fmt::format("cannot write {}: {}", destination.string(), error.message()));
  }
  copy.install(destination);
  return bytes;
}

}  // namespace stoker::cache

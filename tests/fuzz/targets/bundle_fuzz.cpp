// Bundles, which come from other machines.

#include <array>

#include "cache/bundle/bundle.hpp"
#include "cache/compression.hpp"
#include "cache/local/reader.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

using namespace cache;

constexpr std::array<std::string_view, 3> kBlobs = {"headers", "binary binary binary", "details"};

Entry the_entry() {
  return {digest_of("key"),
          digest_of("toolchain"),
          digest_of(kBlobs[0]),
          digest_of(kBlobs[1]),
          digest_of(kBlobs[2]),
          "symbol",
          "name",
          "target",
          kBlobs[1].size()};
}

// No fuzzer can forge a checksum, so whatever is served has to be what was stored.
bool run(std::string_view input) {
  bool is_served = false;
  accepts<StoreError>([&] {
    Reader reader(as_file("in.bundle", input), cache::Access::guest);
    const Entry stored = the_entry();
    for (const Entry& entry : reader.find(stored.key)) {
      require(blobs_of(entry) == blobs_of(stored) && entry.toolchain == stored.toolchain &&
                  entry.symbol == stored.symbol && entry.target == stored.target,
              "an entry is as it was stored");
      is_served = true;
    }
    for (const std::string_view blob : kBlobs) {
      const auto bytes = reader.read(digest_of(blob));
      require(!bytes || *bytes == blob, "a blob is as it was stored");
    }
    reader.entries();
    reader.verify();
  });
  return is_served;
}

}  // namespace

Target bundle_target() {
  const BlobSource source = [](const Digest& digest) -> std::optional<PackedBlob> {
    for (const std::string_view blob : kBlobs) {
      if (digest_of(blob) == digest)
        return PackedBlob{digest, static_cast<std::int64_t>(blob.size()), pack(blob)};
    }
    return std::nullopt;
  };
  const fs::path file = as_file("seed.bundle", "");
  const Entry entry = the_entry();
  write_bundle(file, file.parent_path(),
               [&](Writer& writer) { writer.add({&entry, 1}, source, IfPresent::keep); });
  return {{read_file(file)}, run};
}

}  // namespace stoker::fuzz

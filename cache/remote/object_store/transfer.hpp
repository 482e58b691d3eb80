#pragma once

// Moves whole bundles to and from registries, S3 and web servers.
//
// In a registry a bundle is an ordinary OCI image with one uncompressed layer, so that a container
// runtime can mount it. In S3 it is one object, whose x-amz-meta-sha256 is its digest.

#include <map>
#include <string>

#include "base/files.hpp"
#include "cache/remote/network.hpp"
#include "cache/remote/object_store/reference.hpp"

namespace stoker::cache {

struct Shipment {
  std::string digest;       // "sha256:HEX" of the image's manifest, or else of the bundle.
  std::uint64_t moved = 0;  // The bytes that were sent or received.
  // After a pull: why anyone may have put the bundle there. Empty if the reference pins its digest,
  // or the server asks for credentials.
  std::string exposure;
};

// Both throw StoreError.

// The reference names the new bundle only once all of it is there. `annotations` go on an image.
Shipment push_bundle(const Reference& reference, const fs::path& bundle,
                     const std::map<std::string, std::string>& annotations, const Network& network,
                     const Progress& progress);
// Makes the file `bundle`, which the caller removes after a failure.
Shipment pull_bundle(const Reference& reference, const fs::path& bundle, const Network& network,
                     const Progress& progress);

}  // namespace stoker::cache

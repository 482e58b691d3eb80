#include "cache/remote/object_store/transfer.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/text.hpp"
#include "cache/local/atomic_file.hpp"
#include "cache/local/reader.hpp"
#include "cache/remote/object_store/layer.hpp"
#include "cache/remote/object_store/registry.hpp"
#include "cache/remote/object_store/s3_client.hpp"
#include "cache/remote/object_store/sha256.hpp"

namespace stoker::cache {
namespace {

using nlohmann::json;

constexpr const char* kManifestType = "application/vnd.oci.image.manifest.v1+json";
constexpr const char* kAcceptManifests =
    "Accept: application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json";
constexpr const char* kAsksForNothing = "the server asks for no credentials";
#ifdef __aarch64__
constexpr const char* kArchitecture = "arm64";
#else
constexpr const char* kArchitecture = "amd64";
#endif

std::string image_digest_of(const HttpBody& body) { return "sha256:" + Sha256::of(body); }

void require_digest(std::string_view actual, std::string_view expected) {
  if (actual != expected) {
    throw RemoteError(
        fmt::format("what it sent has the digest {}, and not {}", actual, printable(expected)));
  }
}

// A new file that a response's body is written to and hashed into.
class Download {
 public:
  explicit Download(const fs::path& file, std::uint64_t most_bytes = UINT64_MAX)
      : file_(file, DatabaseFiles::Use::create), most_bytes_(most_bytes) {}

  HttpRequest request(std::string url, const Progress& progress) {
    return {.url = std::move(url),
            .sink = std::bind_front(&Download::take, this),
            .progress = progress};
  }
  // Call it once, at the end.
  Shipment finish() {
    if (::ftruncate(file_.database(), static_cast<off_t>(bytes_)) != 0) {
      throw StoreError(
          fmt::format("cannot write {}: {}", file_.path().string(), error_text(errno)));
    }
    return {"sha256:" + hash_.hex(), bytes_};
  }

 private:
  void take(std::uint64_t offset, std::string_view bytes) {
    if (offset == 0) hash_ = Sha256();
    bytes_ = offset + bytes.size();
    if (bytes_ > most_bytes_) throw RemoteError("it sends more than it announced");
    hash_.add(bytes);
    file_.overwrite(static_cast<std::int64_t>(offset), bytes);
  }

  DatabaseFiles file_;
  const std::uint64_t most_bytes_;
  Sha256 hash_;
  std::uint64_t bytes_ = 0;
};

// Returns the bytes that it had to send.
std::uint64_t upload_blob(Registry& registry, const HttpBody& body, const std::string& digest,
                          const Progress& progress) {
  if (registry.send({.method = "HEAD", .url = "blobs/" + digest}).succeeded()) return 0;
  // A failed upload cannot be repeated at its own address, so each attempt starts a new one.
  for (int attempt = 1;; ++attempt) {
    const bool is_last = attempt == HttpLimits().attempts;
    const std::string place =
        registry.require({.method = "POST", .url = "blobs/uploads/"}).header("location");
    try {
      const HttpResponse response =
          registry.send({.method = "PUT",
                         .url = fmt::format("{}{}digest={}", place,
                                            contains(place, "?") ? '&' : '?', url_escape(digest)),
                         .headers = {"Content-Type: application/octet-stream"},
                         .body = body,
                         .progress = progress,
                         .may_repeat = false});
      if (response.succeeded()) return body.size();
      if (is_last || !response.is_transient()) throw RemoteError(registry.describe(response));
    } catch (const ConnectionLost&) {
      if (is_last) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100 << attempt));
  }
}

Shipment push_image(const Reference& reference, HttpBody layer,
                    const std::map<std::string, std::string>& annotations, const Network& network,
                    const Progress& progress) {
  const std::string head = layer_head(layer.file_bytes);
  const std::string tail = layer_tail(layer.file_bytes);
  layer.head = head;
  layer.tail = tail;
  const std::string layer_digest = image_digest_of(layer);
  // Nothing in it tells the time, so the same bundle makes the same image.
  const auto text_of = [](const json& value) {
    return value.dump(-1, ' ', false, json::error_handler_t::replace);
  };
  const std::string config =
      text_of({{"architecture", kArchitecture},
               {"os", "linux"},
               {"config", json::object()},
               {"rootfs", {{"type", "layers"}, {"diff_ids", {layer_digest}}}}});
  const std::string config_digest = image_digest_of({config});
  const auto descriptor = [](const char* type, const std::string& digest, std::uint64_t size) {
    return json{{"mediaType", type}, {"digest", digest}, {"size", size}};
  };
  const std::string manifest =
      text_of({{"schemaVersion", 2},
               {"mediaType", kManifestType},
               {"config", descriptor("application/vnd.oci.image.config.v1+json", config_digest,
                                     config.size())},
               {"layers", json::array({descriptor("application/vnd.oci.image.layer.v1.tar",
                                                  layer_digest, layer.size())})},
               {"annotations", annotations}});

  Registry registry(reference, true, network);
  Shipment shipment{image_digest_of({manifest}),
                    upload_blob(registry, layer, layer_digest, progress)};
  upload_blob(registry, {config}, config_digest, {});
  // Some registries refuse to write a tag twice, even with the same image.
  const std::string tag = "manifests/" + reference.tag;
  if (registry.send({.url = tag, .headers = {kAcceptManifests}}).body != manifest) {
    registry.require({.method = "PUT",
                      .url = tag,
                      .headers = {fmt::format("Content-Type: {}", kManifestType)},
                      .body = {manifest}});
  }
  return shipment;
}

// It goes into a URL, so a server must not be able to put anything else there.
std::string checked_digest(const json& descriptor) {
  std::string digest = descriptor.at("digest");
  if (!digest.starts_with("sha256:") ||
      digest.find_first_not_of("0123456789abcdef", 7) != std::string::npos) {
    throw RemoteError("the image names a digest that is not SHA-256");
  }
  return digest;
}

Shipment pull_image(const Reference& reference, const fs::path& bundle, const Network& network,
                    const Progress& progress) try {
  Registry registry(reference, false, network);
  const auto read_manifest = [&](const std::string& name) {
    std::string text =
        registry.require({.url = "manifests/" + name, .headers = {kAcceptManifests}}).body;
    if (name.starts_with("sha256:")) require_digest(image_digest_of({text}), name);
    return text;
  };
  const std::string first =
      read_manifest(reference.sha256.empty() ? reference.tag : "sha256:" + reference.sha256);
  Shipment shipment{image_digest_of({first})};
  if (!registry.is_logged_in()) shipment.exposure = kAsksForNothing;
  json manifest = json::parse(first);
  if (manifest.contains("manifests")) {
    // An index, as `docker buildx` makes. Its attestations have the architecture "unknown".
    const json& all = manifest["manifests"];
    const auto ours = std::find_if(all.begin(), all.end(), [](const json& one) {
      return one.value("/platform/architecture"_json_pointer, "") == kArchitecture;
    });
    manifest = json::parse(read_manifest(checked_digest(ours != all.end() ? *ours : all.at(0))));
  }
  const json& layers = manifest.at("layers");
  for (std::size_t i = layers.size(); i-- > 0;) {
    const std::string digest = checked_digest(layers.at(i));
    const AtomicFile layer(bundle.parent_path());
    Download download(layer.path(), layers.at(i).at("size"));
    registry.require(download.request("blobs/" + digest, progress));
    const Shipment received = download.finish();
    require_digest(received.digest, digest);
    shipment.moved += received.moved;
    if (extract_bundle(layer.path(), bundle)) return shipment;
  }
  throw RemoteError("the image holds no file whose name ends in .bundle");
} catch (const json::exception&) {
  throw RemoteError("its answer is not the manifest of an image");
}

Shipment push_object(const Reference& reference, const HttpBody& body, const Network& network,
                     const Progress& progress) {
  if (body.size() > std::uint64_t{5} << 30) throw RemoteError("S3 takes a bundle of up to 5 GiB");
  S3Client bucket(reference.host, network);
  const std::string hash = Sha256::of(body);
  if (bucket.send_one({.method = "HEAD", .url = reference.path}, {}).header("x-amz-meta-sha256") ==
      hash) {
    return {"sha256:" + hash};
  }
  const HttpResponse response =
      bucket.send_one({.method = "PUT",
                       .url = reference.path,
                       .headers = {"x-amz-content-sha256: " + hash, "x-amz-meta-sha256: " + hash},
                       .body = body,
                       .progress = progress},
                      {});
  if (!response.succeeded()) throw RemoteError(S3Client::describe(response));
  return {"sha256:" + hash, body.size()};
}

Shipment pull_object(const Reference& reference, const fs::path& bundle, const Network& network,
                     const Progress& progress) {
  Download download(bundle);
  HttpRequest request = download.request(reference.path, progress);
  HttpResponse response;
  bool is_exposed = true;
  if (reference.scheme == Reference::Scheme::s3) {
    S3Client bucket(reference.host, network);
    response = bucket.send_one(std::move(request), {});
    if (!response.succeeded()) throw RemoteError(S3Client::describe(response));
    is_exposed = reference.sha256.empty() && bucket.is_open_to_all(reference.path, {});
  } else {
    response = HttpClient(network).send_one(std::move(request), {});
  }
  if (!response.succeeded()) throw RemoteError(fmt::format("it answers {}", response.status));
  Shipment shipment = download.finish();
  for (const std::string& hash : {reference.sha256, response.header("x-amz-meta-sha256")}) {
    if (!hash.empty()) require_digest(shipment.digest, "sha256:" + hash);
  }
  if (is_exposed) shipment.exposure = kAsksForNothing;
  return shipment;
}

}  // namespace

Shipment push_bundle(const Reference& reference, const fs::path& bundle,
                     const std::map<std::string, std::string>& annotations, const Network& network,
                     const Progress& progress) try {
  const DatabaseFiles file(bundle, DatabaseFiles::Use::read);
  const HttpBody body{.file = file.database(), .file_bytes = size_of(bundle)};
  return reference.scheme == Reference::Scheme::oci
             ? push_image(reference, body, annotations, network, progress)
             : push_object(reference, body, network, progress);
} catch (const StoreError& error) {
  throw StoreError(fmt::format("cannot push to {}: {}", reference.shown, error.what()));
}

Shipment pull_bundle(const Reference& reference, const fs::path& bundle, const Network& network,
                     const Progress& progress) try {
  const auto pull = reference.scheme == Reference::Scheme::oci ? pull_image : pull_object;
  Shipment shipment = pull(reference, bundle, network, progress);
  if (!reference.sha256.empty()) shipment.exposure.clear();
  try {
    const ForkGuard guard;
    if (Reader(bundle, Access::snapshot).kind() == FileKind::bundle) return shipment;
  } catch (const Corruption&) {  // NOLINT(bugprone-empty-catch): its message names a scratch file.
  }
  throw RemoteError("what it sent is not a bundle");
} catch (const StoreError& error) {
  throw StoreError(fmt::format("cannot pull {}: {}", reference.shown, error.what()));
}

}  // namespace stoker::cache

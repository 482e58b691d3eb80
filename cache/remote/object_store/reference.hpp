#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::cache {

// Where a bundle is on a network:
//
//   oci://registry[:port]/name[:tag]      An image. The tag is `latest` if there is none.
//   oci://registry[:port]/name@sha256:HEX
//   s3://bucket/key[#sha256=HEX]
//   https://host/path[#sha256=HEX]        Also http://. It can only be pulled.
struct Reference {
  enum class Scheme { oci, s3, http };

  // Throws an InputError that quotes none of `text`, which may hold a credential.
  static Reference parse(std::string_view text);

  Scheme scheme{};
  std::string shown;  // For messages: without a URL's query, which may be a signature.
  std::string host;   // The registry, or the bucket.
  std::string path;   // The image's name, the object's key, or the whole URL.
  std::string tag;
  std::string sha256;  // In hex, if the reference pins its contents.
};

// Whether it starts with a scheme, and so names no file.
bool is_reference(std::string_view text);
bool is_bucket_name(std::string_view text);
// Splits CACHE_DIR at its colons. A reference runs up to the next colon before a slash, a dot, a
// tilde or another reference.
std::vector<std::string> split_locations(std::string_view list);

}  // namespace stoker::cache

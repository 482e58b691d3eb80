#include "cache/remote/object_store/reference.hpp"

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

// Whether it is not empty, and has only letters, digits, '_' and `others`.
bool is_made_of(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_identifier_char(c) || others.find(c) != std::string_view::npos;
  });
}

// Removes the marker and the digest after it, if they are there.
std::string cut_digest(std::string_view& text, std::string_view marker) {
  const std::size_t at = text.rfind(marker);
  if (at == std::string_view::npos) return {};
  std::string hex = to_lower(text.substr(at + marker.size()));
  if (hex.size() != 64 || hex.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw InputError("a SHA-256 digest has 64 hex digits");
  }
  text = text.substr(0, at);
  return hex;
}

}  // namespace

bool is_reference(std::string_view text) {
  return std::ranges::any_of(
      std::initializer_list<const char*>{"oci://", "s3://", "https://", "http://"},
      [&](const char* scheme) { return text.starts_with(scheme); });
}

bool is_bucket_name(std::string_view text) { return is_made_of(text, ".-"); }

Reference Reference::parse(std::string_view text) {
  text = trim(text);
  if (!is_reference(text)) {
    throw InputError("expected oci://registry/name:tag, s3://bucket/key or https://host/path");
  }
  Reference reference{.scheme = text.starts_with("oci")  ? Scheme::oci
                                : text.starts_with("s3") ? Scheme::s3
                                                         : Scheme::http,
                      .shown = std::string(text)};
  reference.sha256 = cut_digest(text, reference.scheme == Scheme::oci ? "@sha256:" : "#sha256=");
  std::string_view path = text.substr(text.find("//") + 2);
  reference.host = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(path.size(), reference.host.size() + 1));
  if (contains(reference.host, "@")) {
    throw InputError("a reference takes no user or password; log in with Docker's or AWS's tools");
  }

  if (reference.scheme == Scheme::http) {
    reference.path = text;
    reference.shown = text.substr(0, text.find('?'));
  } else if (reference.scheme == Scheme::s3) {
    if (!is_bucket_name(reference.host) || path.empty() || path.ends_with('/')) {
      throw InputError("expected s3://bucket/key, where the key names one object");
    }
    reference.path = path;
  } else {
    const std::size_t colon = path.find(':');
    reference.path = path.substr(0, colon);
    reference.tag = colon == std::string_view::npos ? "latest" : path.substr(colon + 1);
    if (!is_made_of(reference.host, ".-:[]") || !is_made_of(reference.path, "./-") ||
        contains(reference.path, "..") || reference.path != to_lower(reference.path) ||
        !is_made_of(reference.tag, ".-") || reference.tag.size() > 128) {
      throw InputError(
          "expected oci://registry/name:tag or oci://registry/name@sha256:HEX, with the name in "
          "lower case");
    }
  }
  return reference;
}

std::vector<std::string> split_locations(std::string_view list) {
  std::vector<std::string> locations;
  while (!list.empty()) {
    const bool has_colons = is_reference(list);
    std::size_t end = list.find(':', has_colons ? list.find("//") : 0);
    for (; has_colons && end != std::string_view::npos; end = list.find(':', end + 1)) {
      const std::string_view rest = list.substr(end + 1);
      if (rest.empty() || contains("/.~", rest.substr(0, 1)) || is_reference(rest)) break;
    }
    if (end != 0) locations.emplace_back(list.substr(0, end));
    list.remove_prefix(end == std::string_view::npos ? list.size() : end + 1);
  }
  return locations;
}

}  // namespace stoker::cache

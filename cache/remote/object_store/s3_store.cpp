#include "cache/remote/object_store/s3_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

constexpr std::string_view kEntriesDirectory = "entries-2/";

HttpRequest listing_request(const std::string& prefix, const std::string& token = {}) {
  return {.url = fmt::format("?{}list-type=2&prefix={}",
                             token.empty() ? "" : "continuation-token=" + url_escape(token) + "&",
                             url_escape(prefix))};
}

bool is_missing_object(const HttpResponse& response) {
  return response.status == 404 && !contains(response.body, "NoSuchBucket");
}

}  // namespace

std::string S3Store::blob_key(const Digest& blob) const {
  return address().prefix + "blob/" + blob.hex();
}

std::string S3Store::lease_key(const std::string& name) const {
  return address().prefix + replace_all(name, ":", "/");
}

void S3Store::probe(const HttpLimits& limits) {
  if (is_probed_) return;
  if (client_.is_open_to_all(address().prefix + "blob/write", limits)) is_open_to_all_ = true;
  is_probed_ = true;
}

RemoteStore::Answer<HttpResponse> S3Store::ask(std::vector<HttpRequest> requests,
                                               std::uint64_t expected_bytes) {
  std::vector<HttpResponse> responses;
  if (requests.empty()) return responses;
  std::uint64_t bytes = expected_bytes;
  for (const HttpRequest& request : requests) bytes += request.body.size();
  const auto exchange = [&](Clock::time_point deadline) {
    HttpLimits limits{.deadline = deadline, .stall = address().timeout};
    limits.most_bytes += expected_bytes;
    probe(limits);
    responses = client_.send(std::move(requests), limits);
    const auto busy = std::ranges::find_if(responses, &HttpResponse::is_transient);
    if (busy != responses.end()) throw RemoteError(S3Client::describe(*busy));
  };
  if (!attempt(1 + requests.size() / HttpClient::kMostAtOnce, bytes, exchange)) return std::nullopt;
  return responses;
}

bool S3Store::expect_success(const HttpResponse& response) {
  if (!response.succeeded() && !is_missing_object(response)) complain(S3Client::describe(response));
  return response.succeeded();
}

RemoteStore::Answer<bool> S3Store::ask_whether(std::vector<HttpRequest> requests) {
  const Answer<HttpResponse> responses = ask(std::move(requests));
  if (!responses) return std::nullopt;
  std::vector<bool> answers;
  for (const HttpResponse& response : *responses) answers.push_back(expect_success(response));
  return answers;
}

RemoteStore::Answer<std::vector<std::string>> S3Store::list(
    const std::vector<std::string>& prefixes) {
  std::vector<std::vector<std::string>> names(prefixes.size());
  std::map<std::size_t, std::string> tokens;  // Of the listings that have another page.
  for (std::size_t i = 0; i < prefixes.size(); ++i) tokens[i] = "";
  // Ten million names. It stops a server that never runs out of pages.
  constexpr int kMostPages = 10'000;
  for (int page = 0; !tokens.empty(); ++page) {
    std::vector<HttpRequest> requests;
    try {
      for (const auto& [i, token] : tokens) requests.push_back(listing_request(prefixes[i], token));
    } catch (const RemoteError& error) {
      complain(error.what());
      return std::nullopt;
    }
    const Answer<HttpResponse> responses = ask(std::move(requests));
    if (!responses) return std::nullopt;
    auto response = responses->begin();
    for (const auto& [i, token] : std::exchange(tokens, {})) {
      const std::vector<std::string> next = xml_values(response->body, "NextContinuationToken");
      const bool goes_on = !next.empty() && !next.front().empty();
      if (!response->succeeded() || !contains(response->body, "<ListBucketResult") ||
          page == kMostPages || (goes_on && next.front() == token)) {
        complain(response->succeeded() ? "its answer is not that of S3"
                                       : S3Client::describe(*response));
        return std::nullopt;
      }
      for (std::string& name : xml_values(response->body, "Key")) {
        if (name.starts_with(prefixes[i])) names[i].push_back(std::move(name));
      }
      if (goes_on) tokens[i] = next.front();
      ++response;
    }
  }
  return names;
}

RemoteStore::Answer<std::vector<RemoteStore::StoredEntry>> S3Store::get_entries(
    std::span<const Digest> keys) {
  std::vector<std::string> prefixes;
  for (const Digest& key : keys) {
    prefixes.push_back(fmt::format("{}{}{}/", address().prefix, kEntriesDirectory, key.hex()));
  }
  const auto names = list(prefixes);
  if (!names) return std::nullopt;
  std::vector<HttpRequest> requests;
  for (const auto& of_key : *names) {
    for (const std::string& name : of_key) requests.push_back({.url = name});
  }
  Answer<HttpResponse> responses = ask(std::move(requests));
  if (!responses) return std::nullopt;
  std::vector<std::vector<StoredEntry>> found(keys.size());
  auto response = responses->begin();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    for (std::size_t left = (*names)[i].size(); left > 0; --left, ++response) {
      if (expect_success(*response))
        found[i].push_back({kFormatVersion, std::move(response->body)});
    }
  }
  return found;
}

RemoteStore::Answer<std::optional<std::string>> S3Store::get_blobs(std::span<const Digest> blobs,
                                                                   std::uint64_t expected_bytes) {
  std::vector<HttpRequest> requests;
  for (const Digest& blob : blobs) requests.push_back({.url = blob_key(blob)});
  Answer<HttpResponse> responses = ask(std::move(requests), expected_bytes);
  if (!responses) return std::nullopt;
  std::vector<std::optional<std::string>> frames(blobs.size());
  for (std::size_t i = 0; i < blobs.size(); ++i) {
    if (expect_success((*responses)[i])) frames[i] = std::move((*responses)[i].body);
  }
  return frames;
}

RemoteStore::Answer<bool> S3Store::has_blobs(std::span<const Digest> blobs) {
  std::vector<HttpRequest> requests;
  for (const Digest& blob : blobs) requests.push_back({.method = "HEAD", .url = blob_key(blob)});
  return ask_whether(std::move(requests));
}

RemoteStore::Answer<bool> S3Store::put_blobs(std::span<const PackedBlob> blobs) {
  std::vector<HttpRequest> requests;
  for (const PackedBlob& blob : blobs) {
    requests.push_back({.method = "PUT", .url = blob_key(blob.digest), .body = {blob.data}});
  }
  return ask_whether(std::move(requests));
}

RemoteStore::Answer<bool> S3Store::put_entries(std::span<const NewEntry> entries) {
  std::vector<HttpRequest> requests;
  for (const NewEntry& entry : entries) {
    requests.push_back({.method = "PUT",
                        .url = fmt::format("{}{}{}/{}", address().prefix, kEntriesDirectory,
                                           entry.key.hex(), entry.slot),
                        .body = {entry.text}});
  }
  return ask_whether(std::move(requests));
}

RemoteStore::Answer<Digest> S3Store::list_keys() {
  const std::string prefix = fmt::format("{}{}", address().prefix, kEntriesDirectory);
  const auto names = list({prefix});
  if (!names) return std::nullopt;
  std::vector<Digest> keys;
  for (const std::string_view name : names->front()) {
    if (const auto key = Digest::from_hex(split(name.substr(prefix.size()), '/').front()))
      keys.push_back(*key);
  }
  return keys;
}

RemoteStatus S3Store::status() {
  RemoteStatus status{.address = address().text()};
  try {
    const HttpLimits limits{.deadline = Clock::now() + 3 * address().timeout,
                            .stall = address().timeout};
    const auto require = [&](HttpRequest request) {
      HttpResponse response = client_.send_one(std::move(request), limits);
      if (!response.succeeded()) throw RemoteError(S3Client::describe(response));
      return response;
    };
    probe(limits);
    const auto start = Clock::now();
    status.server = quote(require(listing_request(lease_key("doctor"))).header("server"));
    status.round_trip_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (address().read_only) return status;
    require({.method = "PUT", .url = lease_key("lease:doctor")});
    require({.method = "DELETE", .url = lease_key("lease:doctor")});
    status.writable = true;
  } catch (const RemoteError& error) {
    status.problem = error.what();
  }
  return status;
}

std::string S3Store::owner_in(const HttpResponse& response) const {
  const std::int64_t modified = parse_http_date(response.header("last-modified"));
  const std::int64_t now = parse_http_date(response.header("date"));
  // Both are cut to whole seconds.
  const bool is_live = modified > 0 && now > 0 && now >= modified - 1 &&
                       std::chrono::seconds(now - modified - 1) < address().lease;
  return response.succeeded() && is_live ? response.body : "";
}

std::optional<std::string> S3Store::take_lease(const std::string& name, const std::string& owner) {
  const auto put_if = [&](const std::string& condition) -> std::optional<std::string> {
    const auto responses =
        ask({{.method = "PUT", .url = lease_key(name), .headers = {condition}, .body = {owner}}});
    if (!responses) return std::nullopt;
    const long status = responses->front().status;
    if (status == 412 || status == 409 || is_missing_object(responses->front())) return "";
    // A server without conditional writes grants every lease.
    if (status == 501 || status == 400 || !expect_success(responses->front())) return std::nullopt;
    return owner;
  };
  if (auto outcome = put_if("If-None-Match: *"); outcome != "") return outcome;
  const auto responses = ask({{.url = lease_key(name)}});
  if (!responses) return std::nullopt;
  const HttpResponse& lease = responses->front();
  if (is_missing_object(lease)) return "";
  if (!expect_success(lease)) return std::nullopt;
  if (std::string holder = owner_in(lease); !holder.empty()) return holder;
  return put_if("If-Match: " + lease.header("etag"));
}

RemoteStore::Answer<std::string> S3Store::lease_owners(std::span<const std::string> names) {
  std::vector<HttpRequest> requests;
  for (const std::string& name : names) requests.push_back({.url = lease_key(name)});
  const Answer<HttpResponse> responses = ask(std::move(requests));
  if (!responses) return std::nullopt;
  std::vector<std::string> owners;
  for (const HttpResponse& response : *responses) owners.push_back(owner_in(response));
  return owners;
}

void S3Store::set_lease(const std::string& name, const std::string& owner) {
  renew_leases({{name, owner}});
}

RemoteStore::Answer<bool> S3Store::renew_leases(const LeaseOwners& leases) {
  std::vector<HttpRequest> requests;
  for (const auto& [name, owner] : leases) {
    requests.push_back({.method = "PUT", .url = lease_key(name), .body = {owner}});
  }
  return ask_whether(std::move(requests));
}

void S3Store::drop_leases(std::span<const std::string> names) {
  std::vector<HttpRequest> requests;
  for (const std::string& name : names)
    requests.push_back({.method = "DELETE", .url = lease_key(name)});
  ask(std::move(requests));
}

}  // namespace stoker::cache

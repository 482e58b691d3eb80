#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/http/client.hpp"

namespace stoker::cache {

// The text of each element of this name. S3's answers need no more of XML than that.
std::vector<std::string> xml_values(std::string_view xml, std::string_view name);

// One bucket, reached as AWS's own tools would reach it. The credentials are the first of:
// AWS_ACCESS_KEY_ID, AWS_WEB_IDENTITY_TOKEN_FILE, the profile's keys, and the profile's web
// identity. Without any, requests are not signed. Thread-safe; throws RemoteError.
class S3Client {
 public:
  S3Client(std::string bucket, const Network& network);

  // A request's `url` is an object's key here, or "?" and a query on the bucket whose names are in
  // order. Its body is hashed unless it has the header for that.
  std::vector<HttpResponse> send(std::vector<HttpRequest> requests, const HttpLimits& limits);
  HttpResponse send_one(HttpRequest request, const HttpLimits& limits);
  // Whether the server would take a write beside `key` without credentials.
  bool is_open_to_all(const std::string& key, const HttpLimits& limits);
  // What is wrong with a response that was not expected, in words that are safe to log.
  static std::string describe(const HttpResponse& response);

 private:
  using Profile = std::map<std::string, std::string>;
  struct Credentials {
    std::string key_id;
    std::string secret;
    std::string token;
    HttpLimits::Clock::time_point renew_at = HttpLimits::Clock::time_point::max();
  };

  // A variable's value, or else that of the profile.
  std::string setting(std::initializer_list<const char*> variables, const std::string& key) const;
  std::string url_of(const std::string& key) const;
  Credentials credentials(const HttpLimits& limits);
  Credentials find_credentials(const HttpLimits& limits);
  Credentials assume_role(const std::string& role, const std::string& token_file,
                          const HttpLimits& limits);

  const std::string bucket_;
  const Profile profile_;
  HttpClient http_;
  const std::string region_;
  std::mutex mutex_;
  std::optional<Credentials> credentials_;
};

}  // namespace stoker::cache

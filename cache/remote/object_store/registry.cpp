#include "cache/remote/object_store/registry.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cache/remote/object_store/docker_login.hpp"

namespace stoker::cache {
namespace {

// From `Bearer realm="...",service="..."`.
std::string challenge_parameter(std::string_view challenge, std::string_view name) {
  const std::size_t at = to_lower(challenge).find(fmt::format("{}=", name));
  if (at == std::string::npos) return {};
  challenge.remove_prefix(at + name.size() + 1);
  const bool is_quoted = challenge.starts_with('"');
  challenge.remove_prefix(is_quoted ? 1 : 0);
  return std::string(challenge.substr(0, challenge.find(is_quoted ? '"' : ',')));
}

std::string text_at(const std::string& json, const char* pointer) {
  const auto document = nlohmann::json::parse(json, nullptr, false);
  const nlohmann::json::json_pointer place(pointer);
  return document.contains(place) && document[place].is_string()
             ? document[place].get<std::string>()
             : "";
}

}  // namespace

Registry::Registry(const Reference& reference, bool pushes, const Network& network)
    : host_(reference.host), http_(network) {
  const bool is_hub = host_ == "docker.io";
  const std::string name =
      (is_hub && !contains(reference.path, "/") ? "library/" : "") + reference.path;
  scope_ = fmt::format("repository:{}:{}", name, pushes ? "pull,push" : "pull");
  base_ = fmt::format("https://{}/v2/{}/", is_hub ? "registry-1.docker.io" : host_, name);
}

HttpResponse Registry::send(HttpRequest request) {
  const std::string place = request.url;
  // Any request may be challenged, since a token runs out. A second challenge is a refusal.
  for (bool may_log_in = true;;) {
    const Url base = Url::parse(base_);
    const Url url = Url::parse(place, base_);
    request.url = url.text;
    request.secret_headers.clear();
    if (!authorization_.empty() && url.origin == base.origin) {
      request.secret_headers.push_back("Authorization: " + authorization_);
    }
    HttpResponse response;
    try {
      response = http_.send_one(request, {});
    } catch (const NoHandshake&) {
      // An image's name has no scheme. As for Docker, HTTPS is tried first.
      if (std::exchange(has_answered_, true)) throw;
      base_.erase(std::string_view("http").size(), 1);
      continue;
    }
    has_answered_ = true;
    // A challenge from where a redirect led must not be answered with this registry's password.
    if (response.status != 401 || response.origin != base.origin ||
        !std::exchange(may_log_in, false)) {
      return response;
    }
    log_in(response.header("www-authenticate"));
  }
}

HttpResponse Registry::require(HttpRequest request) {
  HttpResponse response = send(std::move(request));
  if (!response.succeeded()) throw RemoteError(describe(response));
  return response;
}

void Registry::log_in(const std::string& challenge) {
  const DockerLogin login = find_docker_login(host_, http_.network());
  is_logged_in_ = !login.empty();
  if (!to_lower(challenge).starts_with("bearer")) {
    if (!login.basic.empty()) authorization_ = "Basic " + login.basic;
    return;
  }
  const std::string realm = challenge_parameter(challenge, "realm");
  std::string query =
      fmt::format("service={}&scope={}", url_escape(challenge_parameter(challenge, "service")),
                  url_escape(scope_));
  HttpRequest request;
  if (login.identity_token.empty()) {
    request.url = realm + (contains(realm, "?") ? "&" : "?") + query;
    if (!login.basic.empty()) request.secret_headers = {"Authorization: Basic " + login.basic};
  } else {
    query += "&grant_type=refresh_token&client_id=stoker&refresh_token=" +
             url_escape(login.identity_token);
    request = {.method = "POST",
               .url = realm,
               .headers = {"Content-Type: application/x-www-form-urlencoded"},
               .body = {query}};
  }
  const HttpResponse response = http_.send_one(request, {});
  if (!response.succeeded()) throw RemoteError(describe(response));
  std::string token = text_at(response.body, "/token");
  if (token.empty()) token = text_at(response.body, "/access_token");
  if (token.empty()) throw RemoteError("its token service gives no token");
  authorization_ = "Bearer " + token;
}

std::string Registry::describe(const HttpResponse& response) const {
  // The rest of the answer may repeat a credential.
  std::string code = text_at(response.body, "/errors/0/code");
  if (code.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != std::string::npos) code.clear();
  std::string text =
      fmt::format("it answers {}{}{}", response.status, code.empty() ? "" : " ", printable(code));
  if (response.status == 404) text += "; there is no such image";
  if (response.status == 401 || response.status == 403) {
    text += is_logged_in_ ? "; the login that Docker has kept is wrong, or has no access"
                          : fmt::format("; run `docker login {}`", host_);
  }
  return text;
}

}  // namespace stoker::cache

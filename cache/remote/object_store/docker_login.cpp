#include "cache/remote/object_store/docker_login.hpp"

#include <fmt/core.h>
#include <sodium.h>

#include <nlohmann/json.hpp>

#include "base/process.hpp"
#include "base/text.hpp"

namespace stoker::cache {
namespace {

// The parser's own messages are not passed on, since they quote the text.
std::string member_text(const nlohmann::json& object, const std::string& name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

DockerLogin login_with(const std::string& user, const std::string& secret) {
  if (secret.empty()) return {};
  if (user == "<token>") return {.identity_token = secret};
  const std::string pair = user + ":" + secret;
  std::string text(sodium_base64_encoded_len(pair.size(), sodium_base64_VARIANT_ORIGINAL), '\0');
  sodium_bin2base64(text.data(), text.size(), reinterpret_cast<const unsigned char*>(pair.data()),
                    pair.size(), sodium_base64_VARIANT_ORIGINAL);
  text.pop_back();
  return {text};
}

DockerLogin ask_helper(const std::string& name, const std::string& server, const Network& network) {
  const std::string program = "docker-credential-" + name;
  // The shell only feeds the helper. Both words reach it as arguments, and not as code.
  Process process{
      .command = {"/bin/sh", "-c", R"(printf %s "$2" | "$1" get)", "sh", program, server},
      .directory = "/",
      .time_limit = std::chrono::seconds(60),
      .separate_errors = true};
  for (const auto& [variable, value] : network.environment) {
    process.environment.push_back(fmt::format("{}={}", variable, value));
  }
  ProcessResult result;
  try {
    result = run_process(process, [] { return false; });
  } catch (const Error&) {
    throw RemoteError(fmt::format("{} did not answer within a minute", printable(program)));
  }
  if (!result.succeeded && contains(result.output, "credentials not found")) return {};
  if (!result.succeeded) {
    constexpr int kNotFound = 127;
    throw RemoteError(fmt::format("Docker's credential helper {} {}", printable(program),
                                  result.status == kNotFound ? "is not in PATH" : "failed"));
  }
  const auto answer = nlohmann::json::parse(result.output, nullptr, false);
  return login_with(member_text(answer, "Username"), member_text(answer, "Secret"));
}

// Old entries are URLs.
std::string_view host_in(std::string_view server) {
  if (const std::size_t at = server.find("://"); at != std::string_view::npos)
    server.remove_prefix(at + 3);
  return server.substr(0, server.find('/'));
}

}  // namespace

DockerLogin find_docker_login(const std::string& registry, const Network& network) {
  const std::string named = network.variable({"DOCKER_CONFIG"});
  const std::string file =
      (named.empty() ? network.variable({"HOME"}) + "/.docker" : named) + "/config.json";
  nlohmann::json config;
  try {
    if (std::error_code ignored; !fs::exists(file, ignored)) return {};
    config = nlohmann::json::parse(read_file(file), nullptr, false);
  } catch (const InputError& error) {
    throw RemoteError(error.what());
  }
  if (!config.is_object()) throw RemoteError(fmt::format("{} is not a JSON object", file));

  const std::string server = registry == "docker.io" ? "https://index.docker.io/v1/" : registry;
  std::string helper = member_text(config["credHelpers"], server);
  if (helper.empty()) helper = member_text(config, "credsStore");
  if (!helper.empty()) {
    if (DockerLogin login = ask_helper(helper, server, network); !login.empty()) return login;
  }
  for (const auto& [name, entry] : config["auths"].items()) {
    if (host_in(name) != host_in(server)) continue;
    DockerLogin login{member_text(entry, "auth"), member_text(entry, "identitytoken")};
    return login.empty()
               ? login_with(member_text(entry, "username"), member_text(entry, "password"))
               : login;
  }
  return {};
}

}  // namespace stoker::cache

#include "cache/remote/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "cache/remote/object_store/reference.hpp"

namespace stoker::cache {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr const char* kForms =
    "expected redis://[[user:]password@]host[:port][/db], the same with rediss://, "
    "redis+unix://[[user:]password@]/path[?db=N], or s3://bucket[/prefix]";
constexpr std::chrono::seconds kS3Timeout{5};

// Removes and returns what follows the first `separator`.
std::string_view cut_after(std::string_view& text, char separator) {
  const std::size_t at = text.find(separator);
  const std::string_view after = at == kNowhere ? "" : text.substr(at + 1);
  text = text.substr(0, at);
  return after;
}

std::string decode(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%') {
      const char* digits = text.data() + i + 1;
      if (text.size() - i < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        throw InputError("a '%' needs two hex digits after it; write the sign itself as %25");
      }
      i += 2;
    }
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

int whole_number_in(std::string_view text, int least, int most, std::string_view what) {
  const auto number = parse_integer(text);
  if (!number || *number < least || *number > most) {
    throw InputError(fmt::format("the {} must be a number from {} to {}", what, least, most));
  }
  return static_cast<int>(*number);
}

int database_in(std::string_view text) { return whole_number_in(text, 0, 1 << 30, "database"); }

std::chrono::milliseconds seconds_in(std::string_view text, double least, std::string_view what) {
  constexpr double kMost = 3600;
  const double seconds = read_real(text).value_or(0);
  if (!(seconds >= least && seconds <= kMost)) {
    throw InputError(fmt::format("{} takes seconds, from {} to {}", what, least, kMost));
  }
  return std::chrono::milliseconds(std::llround(1000 * seconds));
}

void read_credentials(std::string_view text, RemoteAddress& address) {
  // The '@' may as well belong to a password among the options, whose end would pass for the host.
  if (contains(text, "?")) {
    throw InputError("in a user or a password, write '?' as %3F and '@' as %40");
  }
  // One word alone is the password, as for redis-cli.
  if (contains(text, ":")) {
    address.password = decode(cut_after(text, ':'));
    address.user = decode(text);
  } else {
    address.password = decode(text);
  }
}

void read_host(std::string_view text, RemoteAddress& address) {
  if (const std::string_view database = cut_after(text, '/'); !database.empty()) {
    address.database = database_in(database);
  }
  std::string_view port;
  if (text.starts_with('[') && contains(text, "]")) {
    port = cut_after(text, ']');
    if (!port.empty() && !port.starts_with(':')) throw InputError(kForms);
    port = cut_after(port, ':');
    address.host = decode(text.substr(1));
    in6_addr ignored{};
    const std::string without_zone = address.host.substr(0, address.host.find('%'));
    if (::inet_pton(AF_INET6, without_zone.c_str(), &ignored) != 1) {
      throw InputError("the brackets hold no IPv6 address");
    }
  } else {
    port = cut_after(text, ':');
    if (contains(port, ":")) throw InputError("an IPv6 address goes in brackets, as in [::1]:6379");
    address.host = decode(text);
    const auto fits = [](char c) { return is_identifier_char(c) || c == '.' || c == '-'; };
    if (address.host.empty() || !std::ranges::all_of(address.host, fits)) throw InputError(kForms);
  }
  if (!port.empty()) address.port = whole_number_in(port, 1, 65535, "port");
}

void read_socket(std::string_view text, RemoteAddress& address) {
  address.socket = decode(text);
  if (!address.socket.starts_with('/') || address.socket.find('\0') != kNowhere) {
    throw InputError("expected an absolute path, as in redis+unix:///run/redis.sock");
  }
  if (address.socket.size() >= sizeof(sockaddr_un::sun_path)) {
    throw InputError(
        fmt::format("a socket's path can have up to {} bytes", sizeof(sockaddr_un::sun_path) - 1));
  }
}

void read_bucket(std::string_view text, RemoteAddress& address) {
  address.prefix = cut_after(text, '/');
  if (!address.prefix.empty() && !address.prefix.ends_with('/')) address.prefix += '/';
  if (!is_bucket_name(text)) throw InputError(kForms);
  address.bucket = text;
  address.timeout = kS3Timeout;
}

void read_option(std::string_view name, RemoteAddress& address) {
  const std::string value = decode(cut_after(name, '='));
  const bool is_common = name == "timeout" || name == "lease" || name == "readonly";
  if (!address.bucket.empty() && !is_common) {
    throw InputError("unknown option; expected timeout, lease or readonly");
  }
  if (name == "ca" || name == "cert" || name == "key") {
    if (!address.tls) throw InputError("ca, cert and key need rediss://");
    (name == "ca"     ? address.ca_file
     : name == "cert" ? address.cert_file
                      : address.key_file) = absolute_path(value);
  } else if (name == "db") {
    address.database = database_in(value);
  } else if (name == "user" || name == "username") {
    address.user = value;
  } else if (name == "password") {
    address.password = value;
  } else if (name == "timeout") {
    address.timeout = seconds_in(value, 0.01, name);
  } else if (name == "lease") {
    address.lease = seconds_in(value, 0.1, name);
  } else if (name == "readonly") {
    const auto on = value.empty() ? true : read_boolean(value);
    if (!on) throw InputError("readonly takes 1 or 0");
    address.read_only = *on;
  } else {
    throw InputError(
        "unknown option; expected db, user, password, timeout, lease, readonly, ca, cert or key");
  }
}

}  // namespace

RemoteAddress RemoteAddress::parse(std::string_view url) {
  url = trim(url);
  std::string_view rest = cut_after(url, ':');
  const std::string scheme = replace_all(to_lower(url), "valkey", "redis");
  const bool is_socket = scheme == "unix" || scheme == "redis+unix";
  if ((!is_socket && scheme != "redis" && scheme != "rediss" && scheme != "s3") ||
      !rest.starts_with(is_socket ? "/" : "//")) {
    throw InputError(kForms);
  }
  if (rest.starts_with("//")) rest.remove_prefix(2);

  RemoteAddress address{.tls = scheme == "rediss"};
  // The last '@', so that a password may hold '@', '/' and '#' as they are.
  if (const std::size_t at = rest.rfind('@'); at != kNowhere && !(is_socket && rest[0] == '/')) {
    if (scheme == "s3") throw InputError("S3 takes its credentials from AWS's variables and files");
    read_credentials(rest.substr(0, at), address);
    rest.remove_prefix(at + 1);
  }
  const std::string_view options = cut_after(rest, '?');
  (scheme == "s3" ? read_bucket : is_socket ? read_socket : read_host)(rest, address);
  for (const std::string_view option : split(options, '&')) {
    if (!option.empty()) read_option(option, address);
  }
  return address;
}

std::string RemoteAddress::text() const {
  if (!bucket.empty()) return fmt::format("s3://{}/{}", bucket, prefix);
  const std::string who = user.empty() && password.empty() ? "" : user + ":***@";
  if (!socket.empty()) return fmt::format("redis+unix://{}{}?db={}", who, socket, database);
  return fmt::format("redis{}://{}{}:{}/{}", tls ? "s" : "", who,
                     contains(host, ":") ? "[" + host + "]" : host, port, database);
}

std::string RemoteAddress::text_with_options() const {
  const RemoteAddress usual;
  const auto seconds = [](auto time) { return std::chrono::duration<double>(time).count(); };
  std::vector<std::string> options;
  if (timeout != (bucket.empty() ? usual.timeout : kS3Timeout))
    options.push_back(fmt::format("timeout={}", seconds(timeout)));
  if (lease != usual.lease) options.push_back(fmt::format("lease={}", seconds(lease)));
  if (read_only) options.emplace_back("readonly=1");
  if (!ca_file.empty()) options.push_back("ca=" + ca_file);
  if (!cert_file.empty()) options.push_back("cert=" + cert_file);
  if (!key_file.empty()) options.push_back("key=" + key_file);
  return options.empty() ? text() : text() + (socket.empty() ? "?" : "&") + join(options, "&");
}

}  // namespace stoker::cache

#include "cache/remote/redis/socket.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "cache/remote/http/curl.hpp"

namespace stoker::cache {
namespace {

using Clock = std::chrono::steady_clock;

struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = 0;
};

struct Resolution {
  std::vector<Endpoint> endpoints;
  int status = 0;
};

Resolution look_up(const std::string& host, int port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  Resolution result;
  result.status = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list);
  if (result.status != 0) return result;
  for (const addrinfo* item = list; item != nullptr; item = item->ai_next) {
    Endpoint& endpoint = result.endpoints.emplace_back();
    std::memcpy(&endpoint.address, item->ai_addr, endpoint.size = item->ai_addrlen);
  }
  ::freeaddrinfo(list);
  return result;
}

// getaddrinfo() cannot be interrupted, so a name is resolved on a thread that can be left behind.
Resolution look_up_name(const std::string& host, int port, Deadline deadline) {
  std::packaged_task<Resolution()> task([host, port] { return look_up(host, port, 0); });
  std::future<Resolution> answer = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    throw RemoteError(fmt::format("its name cannot be resolved: {}", error.what()));
  }
  if (answer.wait_until(deadline) != std::future_status::ready) {
    throw RemoteError("its name was not resolved in time");
  }
  return answer.get();
}

std::vector<Endpoint> endpoints_of(const RemoteAddress& address, Deadline deadline) {
  if (!address.socket.empty()) {
    sockaddr_un local{.sun_family = AF_UNIX};
    address.socket.copy(local.sun_path, sizeof local.sun_path - 1);
    Endpoint endpoint{.size = sizeof local};
    std::memcpy(&endpoint.address, &local, sizeof local);
    return {endpoint};
  }
  Resolution found = look_up(address.host, address.port, AI_NUMERICHOST);
  if (found.status != 0) found = look_up_name(address.host, address.port, deadline);
  if (found.status != 0) {
    throw RemoteError(fmt::format("its name cannot be resolved: {}", ::gai_strerror(found.status)));
  }
  return std::move(found.endpoints);
}

// The events that came, or none by the deadline.
int await(int socket, int events, Deadline deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return 0;
    pollfd watch{.fd = socket, .events = static_cast<short>(events)};
    if (::poll(&watch, 1, static_cast<int>(left.count())) > 0) return watch.revents;
  }
}

// Returns an errno value.
int connect_to(const Endpoint& endpoint, Descriptor& socket, Deadline deadline) {
  const int family = endpoint.address.ss_family;
  socket = Descriptor(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return errno;
  const int on = 1;
  if (family != AF_UNIX) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto* address = reinterpret_cast<const sockaddr*>(&endpoint.address);
  while (::connect(socket.get(), address, endpoint.size) != 0) {
    if (errno == EINPROGRESS) {
      int error = ETIMEDOUT;
      socklen_t size = sizeof error;
      if (await(socket.get(), POLLOUT, deadline) != 0) {
        ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
      }
      return error;
    }
    // A Unix socket whose queue is full cannot be polled.
    if (errno != EAGAIN) return errno;
    if (Clock::now() >= deadline) return ETIMEDOUT;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return 0;
}

void check_transfer(ssize_t count) {
  if (count < 0 && errno != EAGAIN && errno != EINTR) {
    throw Disconnected(fmt::format("the connection broke: {}", error_text(errno)));
  }
}

}  // namespace

class Socket::Tls {
 public:
  Tls(const RemoteAddress& address, Deadline deadline) {
    const std::string host = contains(address.host, ":") ? "[" + address.host + "]" : address.host;
    // With CONNECT_ONLY the scheme only asks for the handshake. No HTTP is spoken.
    handle_.set(CURLOPT_URL, fmt::format("https://{}:{}", host, address.port).c_str());
    handle_.set(CURLOPT_CONNECT_ONLY, 1L);
    handle_.set(CURLOPT_SSL_ENABLE_ALPN, 0L);
    handle_.set(CURLOPT_PROXY, "");
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    handle_.set(CURLOPT_CONNECTTIMEOUT_MS, std::max<long>(left.count(), 1));
    if (!address.ca_file.empty()) {
      handle_.set(CURLOPT_CAINFO, address.ca_file.c_str());
      handle_.set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    if (!address.cert_file.empty()) handle_.set(CURLOPT_SSLCERT, address.cert_file.c_str());
    if (!address.key_file.empty()) handle_.set(CURLOPT_SSLKEY, address.key_file.c_str());
    if (const CURLcode code = curl().easy_perform(handle_.get())) {
      throw RemoteError(CurlHandle::describe(code));
    }
    curl().easy_getinfo(handle_.get(), CURLINFO_ACTIVESOCKET, &socket_);
  }
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls() {
    if (::getpid() == owner_) return;
    handle_.abandon();
    ::close(socket_);
  }

  std::string_view transfer(std::string_view& pending, std::span<char> buffer, Deadline deadline) {
    const auto check = [](CURLcode code) {
      if (code == CURLE_OK || code == CURLE_AGAIN) return code == CURLE_OK;
      throw Disconnected("the TLS connection broke; the server may want a client certificate");
    };
    // TLS may hold bytes that poll() cannot see, so reading comes before waiting.
    while (Clock::now() < deadline) {
      std::size_t count = 0;
      if (check(curl().easy_recv(handle_.get(), buffer.data(), buffer.size(), &count))) {
        if (count == 0) throw Disconnected("it closed the connection");
        return {buffer.data(), count};
      }
      if (!pending.empty() &&
          check(curl().easy_send(handle_.get(), pending.data(), pending.size(), &count))) {
        pending.remove_prefix(count);
      } else {
        await(socket_, pending.empty() ? POLLIN : POLLIN | POLLOUT, deadline);
      }
    }
    throw RemoteError("it did not answer in time");
  }

 private:
  CurlHandle handle_;
  curl_socket_t socket_ = -1;
  const pid_t owner_ = ::getpid();
};

Socket::Socket(Socket&&) noexcept = default;
Socket::~Socket() = default;

Socket::Socket(const RemoteAddress& address, Deadline deadline) {
  if (address.tls) {
    tls_ = std::make_unique<Tls>(address, deadline);
    return;
  }
  const std::vector<Endpoint> endpoints = endpoints_of(address, deadline);
  int error = 0;
  auto untried = static_cast<int>(endpoints.size());
  for (const Endpoint& endpoint : endpoints) {
    // An address that swallows packets must leave time for the others.
    const auto now = Clock::now();
    error = connect_to(endpoint, socket_, now + (deadline - now) / untried--);
    if (error == 0) return;
  }
  throw RemoteError(fmt::format("cannot connect: {}", error_text(error)));
}

std::string_view Socket::transfer(std::string_view& pending, std::span<char> buffer,
                                  Deadline deadline) {
  if (tls_) return tls_->transfer(pending, buffer, deadline);
  while (true) {
    const int events = await(socket_.get(), pending.empty() ? POLLIN : POLLIN | POLLOUT, deadline);
    if (events == 0) throw RemoteError("it did not answer in time");
    if (events == POLLOUT) {
      const ssize_t count = ::send(socket_.get(), pending.data(), pending.size(), MSG_NOSIGNAL);
      check_transfer(count);
      if (count > 0) pending.remove_prefix(count);
      continue;
    }
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    check_transfer(count);
    if (count == 0) throw Disconnected("it closed the connection");
    if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
  }
}

}  // namespace stoker::cache

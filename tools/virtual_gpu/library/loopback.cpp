// A server on the virtual GPU gives meaningless answers, so no other machine may reach it. A socket
// that would listen on every address gets the loopback address.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int bind(int socket, const sockaddr* address, socklen_t size) noexcept {
  sockaddr_in v4{};
  sockaddr_in6 v6{};
  if (size >= sizeof v4 && address->sa_family == AF_INET) {
    std::memcpy(&v4, address, sizeof v4);
    if (v4.sin_addr.s_addr == INADDR_ANY) v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address = reinterpret_cast<const sockaddr*>(&v4);
  } else if (size >= sizeof v6 && address->sa_family == AF_INET6) {
    std::memcpy(&v6, address, sizeof v6);
    int is_v6_only = 0;
    socklen_t length = sizeof is_v6_only;
    ::getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &is_v6_only, &length);
    // A socket for both protocols gets ::ffff:127.0.0.1, since its clients use 127.0.0.1.
    constexpr in6_addr kMapped = {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 127, 0, 0, 1}}};
    if (IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr))
      v6.sin6_addr = is_v6_only != 0 ? in6addr_loopback : kMapped;
    address = reinterpret_cast<const sockaddr*>(&v6);
  }
  return static_cast<int>(::syscall(SYS_bind, socket, address, size));
}

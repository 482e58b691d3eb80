// Servers that no real one can be made to imitate, and a resolver that asks nobody.

#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "base/text.hpp"
#include "tests/cache/remote/fixture.hpp"

extern "C" int __real_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**);

namespace {
std::atomic<bool> resolver_hangs = false;
}

extern "C" int __wrap_getaddrinfo(const char* host, const char* port, const addrinfo* hints,
                                  addrinfo** list) {
  if ((hints->ai_flags & AI_NUMERICHOST) != 0) return __real_getaddrinfo(host, port, hints, list);
  resolver_hangs.wait(true);
  return EAI_NONAME;
}

namespace stoker::test {
namespace {

using namespace std::chrono_literals;
using cache::Cache;

// Answers each request with `first`, and then with `again` until the client hangs up.
class Impostor {
 public:
  struct Script {
    std::string first;
    std::string again;
    std::chrono::milliseconds pause{};  // Before each of them.
  };

  explicit Impostor(Script script) : script_(std::move(script)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path().copy(address.sun_path, sizeof address.sun_path - 1);
    REQUIRE(::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
    REQUIRE(::listen(listener_.get(), 4) == 0);
    thread_ = std::jthread([this] {
      while (const Descriptor client{::accept(listener_.get(), nullptr, nullptr)}) serve(client);
    });
  }
  ~Impostor() { ::shutdown(listener_.get(), SHUT_RDWR); }

  std::string path() const { return directory_ / "socket"; }

 private:
  void serve(const Descriptor& client) const {
    const auto say = [&](const std::string& bytes) {
      std::this_thread::sleep_for(script_.pause);
      return !bytes.empty() && ::send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
    };
    std::vector<char> request(4096);
    while (::recv(client.get(), request.data(), request.size(), 0) > 0 && say(script_.first)) {
      while (!script_.again.empty() && say(script_.again)) continue;
    }
  }

  Script script_;
  TempDirectory directory_{"/tmp"};
  Descriptor listener_{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

// A look-up is two commands, one for each format.
TEST_CASE_FIXTURE(FleetFixture, "garbage costs one warning") {
  for (const auto& [script, words] : std::vector<std::pair<Impostor::Script, std::string>>{
           {{"HTTP/1.1 400 Bad Request\r\n\r\n"}, "not that of Valkey or Redis"},
           {{"\x01" + noise(1, 3000)}, "not that of Valkey or Redis"},
           {{"*2000000000\r\n"}, "not that of Valkey or Redis"},
           {{"*1\r\n*1\r\n*1\r\n"}, "not that of Valkey or Redis"},
           {{"+OK\r\n+OK\r\n+OK\r\n"}, "not that of Valkey or Redis"},
           {{"$2000000000\r\n", std::string(1 << 20, 'x')}, "too long"},
           {{":7\r\n:7\r\n"}, "makes no sense"},
           {{"*1\r\n$5\r\n9999\n\r\n*0\r\n"}, "damaged data"},
           {{"-LOADING \x1b[2J\r\n*0\r\n"}, "it says 'LOADING ?[2J'"},
           {{""}, "closed the connection"}}) {
    const Impostor impostor(script);
    Cache cache(machine_at("unix://" + impostor.path()));
    CHECK_FALSE(fetches(cache, record_of(0)));
    CHECK_FALSE(fetches(cache, record_of(1)));
    expect_warning(words);
  }
}

TEST_CASE_FIXTURE(FleetFixture, "a server that hangs up during an upload raises no signal") {
  const Impostor impostor({""});
  Cache cache(machine_at("unix://" + impostor.path()));
  CHECK(put(cache, record_of(0, 2 << 20)));
  expect_warning("connection");
}

TEST_CASE_FIXTURE(FleetFixture, "a password that the server repeats is not shown") {
  const Impostor impostor({"-ERR unknown command 'AUTH', with args beginning with: 'hunt\r\n"});
  Cache cache(machine_at("unix://hunter2@" + impostor.path()));
  CHECK_FALSE(fetches(cache, record_of(0)));
  CHECK_FALSE(contains(join(warnings, ""), "hunt"));
  expect_warning("does not accept");
}

TEST_CASE_FIXTURE(FleetFixture, "an answer that drips for ever is cut off") {
  const Impostor impostor({"$1000000\r\n", "x", 10ms});
  Cache cache(machine_at("unix://" + impostor.path() + "?timeout=0.2"));
  CHECK_FALSE(fetches(cache, record_of(0)));
  expect_warning("did not answer in time");
}

TEST_CASE_FIXTURE(FleetFixture, "a server that always answers, but slowly, is left alone") {
  const Impostor impostor({"*0\r\n*0\r\n", "", 100ms});
  Cache cache(machine_at("unix://" + impostor.path() + "?timeout=0.5"));
  for (int number = 0; number < 20; ++number) CHECK_FALSE(fetches(cache, record_of(number)));
  CHECK(cache.counts().remote_errors == 1);
  expect_warning("the remote tier");
}

TEST_CASE_FIXTURE(FleetFixture, "a name that does not resolve is not waited for") {
  Cache unknown(machine_at("redis://nowhere.invalid"));
  CHECK_FALSE(fetches(unknown, record_of(0)));
  expect_warning("its name cannot be resolved");

  resolver_hangs = true;
  Cache hanging(machine_at("redis://nowhere.invalid?timeout=0.1"));
  CHECK_FALSE(fetches(hanging, record_of(0)));
  expect_warning("its name was not resolved in time");
  resolver_hangs = false;
  resolver_hangs.notify_all();
}

}  // namespace
}  // namespace stoker::test

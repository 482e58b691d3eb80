#include "runtime/action/standby/broker.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <cerrno>
#include <memory>
#include <random>
#include <thread>

#include "base/fork.hpp"
#include "base/text.hpp"
#include "runtime/action/standby/choice.hpp"

namespace stoker::action::standby {
namespace {

std::string random_address() {
  std::random_device random;
  return fmt::format("stoker-broker-{:08x}{:08x}{:08x}", random(), random(), random());
}

// The directory that takes the store's writes.
std::string store_directory(const Settings& settings) {
  std::vector<fs::path> locations = settings.cache_dir;
  if (locations.empty()) locations = {settings.default_cache_dir()};
  for (const fs::path& location : locations) {
    if (::access((location / "").c_str(), W_OK) == 0 && !location.empty()) return location;
  }
  throw Doubt("the store has no directory that can be written");
}

bool has_hung_up(int socket) {
  pollfd event{.fd = socket, .events = POLLIN};
  return ::poll(&event, 1, 0) > 0;
}

}  // namespace

Broker::Broker(Options& options, fs::path scratch, std::string log)
    : options_(options),
      scratch_(std::move(scratch)),
      log_(std::move(log)),
      address_(random_address()),
      listener_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) {
  const preload::Address name(address_.c_str());
  if (::bind(listener_.get(), name.get(), name.size) != 0 ||
      ::listen(listener_.get(), SOMAXCONN) != 0)
    throw Doubt(fmt::format("cannot open a local socket: {}", error_text(errno)));
  threads_.start([this] { accept_clients(); });
}

Broker::~Broker() {
  is_ending_ = true;
  // Linux ends a wait in accept() at the second of these, and a sandbox's kernel may not.
  Connection::to(address_);
  ::shutdown(listener_.get(), SHUT_RDWR);
  threads_.join();
}

void Broker::accept_clients() {
  while (!is_ending_) {
    const auto client =
        std::make_shared<Descriptor>(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (is_ending_) break;
    if (!*client) {
      // The host may be out of descriptors for a moment. The front end waits in the queue.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    const auto answer = [this, client] {
      serve(client->get());
      ::shutdown(client->get(), SHUT_RDWR);
    };
    try {
      threads_.start(answer);  // `nvcc --threads` runs several front ends at once.
    } catch (const Error&) {
      answer();
    }
  }
}

void Broker::serve(int client) {
  std::string name = "a front end";
  try {
    const pid_t process = preload::trusted_peer(client);
    if (process == 0) return;
    const Call call = Call::of_process(process);
    name = call.name();
    const std::optional<Work> work = Work::of(call, options_.layout);
    if (!work) return;
    const Settings& settings = options_.settings;
    const Site site{scratch_ / std::to_string(process), store_directory(settings),
                    settings.standby_time, settings.compile_timeout,
                    [&] { return is_ending_ || has_hung_up(client); }};
    fs::create_directory(site.scratch);
    const std::string errors = site.scratch / "errors";
    const std::optional<Usage> usage = run_in_standby(*work, options_, site, errors, log_);
    if (!usage) return;
    {
      const Lock lock(mutex_);
      options_.usage += *usage;
    }
    options_.say(fmt::format("a standby ran {}", name));
    ::send(client, errors.data(), errors.size(), MSG_NOSIGNAL);
  } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the front end has been killed.
  } catch (const std::exception& error) {
    options_.say(fmt::format("{} runs without a standby: {}", name, error.what()));
  }
}

}  // namespace stoker::action::standby

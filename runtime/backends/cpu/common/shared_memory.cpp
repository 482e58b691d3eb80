#include "runtime/backends/cpu/common/shared_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <random>
#include <system_error>

#include <stoker/error.hpp>

#include "base/files.hpp"

namespace stoker::backends::cpu {
namespace {

// The token is in the memory's name. It tells the memory from whatever else has come to have the
// same process id and descriptor.
struct SharedHandle {
  std::string name() const { return fmt::format("stoker-peer-{:x}", token); }

  std::uint64_t token;
  std::int32_t process;
  std::int32_t descriptor;
};

[[noreturn]] void fail_to_share(std::string_view action) {
  throw DriverError(fmt::format("cannot {}: {}", action, std::system_category().message(errno)));
}

// The file stays open as long as the mapping, since other processes find it by its descriptor.
DeviceMemory map_shared(Descriptor file, std::size_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_to_share(fmt::format("map {} bytes of peer memory", bytes));
  return {memory, [bytes, file = std::make_shared<Descriptor>(std::move(file))](void* start) {
            ::munmap(start, bytes);
          }};
}

}  // namespace

DeviceMemory make_shared_memory(std::size_t bytes, std::string& handle) {
  std::random_device random;
  SharedHandle own{std::uint64_t{random()} << 32 | random(), ::getpid()};
  Descriptor file(::memfd_create(own.name().c_str(), MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    fail_to_share(fmt::format("allocate {} bytes of peer memory", bytes));
  }
  own.descriptor = file.get();
  handle.assign(reinterpret_cast<const char*>(&own), sizeof(own));
  return map_shared(std::move(file), bytes);
}

DeviceMemory open_shared_memory(std::size_t bytes, std::string_view handle) {
  SharedHandle theirs{};
  if (handle.size() != sizeof(theirs)) throw InputError("a handle of peer memory is damaged");
  std::memcpy(&theirs, handle.data(), sizeof(theirs));
  const std::string path = fmt::format("/proc/{}/fd/{}", theirs.process, theirs.descriptor);
  std::error_code missing;
  if (!std::filesystem::read_symlink(path, missing)
           .native()
           .starts_with("/memfd:" + theirs.name())) {
    throw DriverError("cannot find another rank's peer memory");
  }
  Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) fail_to_share("open another rank's peer memory");
  return map_shared(std::move(file), bytes);
}

}  // namespace stoker::backends::cpu

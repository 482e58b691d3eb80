#include <stoker/peer_memory.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "runtime/launch/device_state.hpp"
#include "templates/include/stoker/peer_header.hpp"

namespace stoker {
namespace {

constexpr std::string_view kHandleMark = "Stoker peer memory";

// A handle is this line, and then the driver's own bytes. The line is padded, since ranks usually
// gather their handles as items of one size.
std::string heading_of(const Device& device, std::size_t bytes) {
  const std::string line = fmt::format("{} of {} bytes on {}", kHandleMark, bytes,
                                       device.info().is_cpu ? "the CPU" : "a GPU");
  return fmt::format("{:\n<64}", line);
}

void check_handles(std::span<const std::string> handles, std::string_view heading) {
  if (handles.size() > kMaxRanks) {
    throw InputError(fmt::format("peer memory connects at most {} ranks, but got {} handles",
                                 kMaxRanks, handles.size()));
  }
  const auto first_line = [](std::string_view text) { return text.substr(0, text.find('\n')); };
  for (std::size_t rank = 0; rank < handles.size(); ++rank) {
    const std::string& handle = handles[rank];
    if (!handle.starts_with(kHandleMark)) {
      throw InputError(fmt::format("the handle of rank {} is not that of a PeerMemory", rank));
    }
    if (!handle.starts_with(heading)) {
      throw InputError(fmt::format("rank {} has {}, but this rank has {}; they must be the same",
                                   rank, first_line(handle), first_line(heading)));
    }
    if (std::ranges::count(handles, handle) > 1) {
      throw InputError(fmt::format("the handle of rank {} is given more than once", rank));
    }
  }
}

}  // namespace

PeerMemory::PeerMemory(const Device& device, std::size_t bytes) : device_(device), bytes_(bytes) {
  if (bytes < kPeerHeaderBytes) {
    throw InputError(
        fmt::format("peer memory needs at least {} bytes, but got {}", kPeerHeaderBytes, bytes));
  }
  own_ = device.state_->driver.allocate_shared(device.info().ordinal, bytes, handle_);
  handle_.insert(0, heading_of(device, bytes));
  const PeerHeader alone{};
  device.copy_in(own_.get(), &alone, sizeof(alone));
}

void PeerMemory::connect(std::span<const std::string> handles) {
  if (!ranks_.empty()) throw InputError("the peer memory is already connected; make a new one");
  const std::string heading = heading_of(device_, bytes_);
  check_handles(handles, heading);
  const auto own = std::ranges::find(handles, handle_);
  if (own == handles.end()) {
    throw InputError("this rank's own handle is not among those given; pass those of all ranks");
  }

  PeerHeader header{.rank = static_cast<std::uint32_t>(own - handles.begin()),
                    .ranks = static_cast<std::uint32_t>(handles.size())};
  std::vector<DeviceMemory> ranks;
  for (const std::string_view handle : handles) {
    const std::size_t rank = ranks.size();
    try {
      ranks.push_back(rank == header.rank
                          ? own_
                          : device_.state_->driver.open_shared(device_.info().ordinal, bytes_,
                                                               handle.substr(heading.size())));
    } catch (const DriverError& error) {
      throw DriverError(fmt::format("{}. Check that rank {} is running, as another process of this "
                                    "machine and user",
                                    error.what(), rank),
                        error.code());
    }
    header.addresses[rank] = reinterpret_cast<std::uintptr_t>(ranks.back().get());
  }
  // A rank that connected sooner may already have written its arrival.
  device_.copy_in(own_.get(), &header, offsetof(PeerHeader, arrivals));
  ranks_ = std::move(ranks);
}

}  // namespace stoker

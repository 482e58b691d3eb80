// Ranks exchange nothing. A collective acts as if every rank had sent what this one has.

#include <array>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

struct Communicator {
  int ranks = 1;
  int rank = 0;
  int device = current_device();
};

using UniqueId = std::array<char, 128>;

std::size_t bytes_of(std::size_t count, std::size_t type) {
  constexpr std::array<std::size_t, 10> kSizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return count * (type < kSizes.size() ? kSizes.at(type) : 1);
}

}  // namespace

extern "C" {

int ncclGetVersion(int* version) { return give(version, 23007); }
const char* ncclGetLastError() { return ""; }
int ncclGetUniqueId(UniqueId* id) { return give(id, UniqueId()); }

int ncclCommInitRank(Communicator** result, int ranks, UniqueId /*id*/, int rank) {
  return give(result, new Communicator{ranks, rank});
}

int ncclCommInitRankScalable(Communicator** result, int ranks, int rank) {
  return give(result, new Communicator{ranks, rank});
}

int ncclCommCount(const Communicator* group, int* ranks) { return give(ranks, group->ranks); }
int ncclCommUserRank(const Communicator* group, int* rank) { return give(rank, group->rank); }
int ncclCommCuDevice(const Communicator* group, int* device) { return give(device, group->device); }
int ncclCommGetAsyncError(const Communicator* /*group*/, int* status) { return give(status, 0); }

int ncclAllReduce(const void* sent, void* received, std::size_t count, unsigned type) {
  copy_bytes(received, sent, bytes_of(count, type));
  return 0;
}

int ncclAllGather(const void* sent, char* received, std::size_t count, unsigned type,
                  const Communicator* group) {
  const std::size_t size = bytes_of(count, type);
  for (int rank = 0; rank < group->ranks; ++rank) copy_bytes(received + rank * size, sent, size);
  return 0;
}

int ncclCommRegister(const Communicator* /*group*/, void* /*buffer*/, std::size_t /*size*/,
                     Handle* registration) {
  return give(registration, new_handle());
}

}  // extern "C"
}  // namespace stoker::virtual_gpu

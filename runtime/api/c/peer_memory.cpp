#include <stoker/peer_memory.hpp>

#include "runtime/api/c/handles.hpp"

struct stoker_peer_memory : stoker::PeerMemory {
  using PeerMemory::PeerMemory;
};

stoker_status stoker_peer_memory_create(stoker_device* device, size_t bytes,
                                        stoker_peer_memory** peers) {
  using namespace stoker::capi;
  return guarded([&] {
    stoker_peer_memory*& result = need(peers, "peers");
    result = new stoker_peer_memory(device_of(device), bytes);
  });
}

stoker_status stoker_peer_memory_handle(const stoker_peer_memory* peers, const void** handle,
                                        size_t* bytes) {
  using namespace stoker::capi;
  return guarded([&] {
    const std::string& own = need(peers, "peers").handle();
    need(handle, "handle") = own.data();
    need(bytes, "bytes") = own.size();
  });
}

stoker_status stoker_peer_memory_connect(stoker_peer_memory* peers, const void* handles,
                                         size_t ranks) {
  using namespace stoker::capi;
  return guarded([&] {
    const std::size_t each = need(peers, "peers").handle().size();
    const auto all = array_of(static_cast<const char*>(handles), ranks * each, "handles");
    std::vector<std::string> list;
    for (std::size_t at = 0; at < all.size(); at += each) list.emplace_back(&all[at], each);
    peers->connect(list);
  });
}

void* stoker_peer_memory_address(const stoker_peer_memory* peers) {
  return peers != nullptr ? const_cast<void*>(peers->tensor().data()) : nullptr;
}

void stoker_peer_memory_destroy(stoker_peer_memory* peers) { delete peers; }

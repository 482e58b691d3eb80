#include "runtime/api/python/peer_memory.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <stoker/peer_memory.hpp>

#include "runtime/api/python/session.hpp"

namespace stoker::python {
namespace {

struct HeldPeerMemory {
  std::pair<int, int> dlpack_device() const {
    const DeviceInfo& info = device.info();
    return {info.is_cpu ? nb::device::cpu::value : nb::device::cuda::value, info.ordinal};
  }

  SessionRef session;  // It comes first, and so outlives the memory.
  Device device;
  PeerMemory memory;
};

void make_peer_memory(HeldPeerMemory* self, Session& session, std::size_t bytes, int ordinal) {
  const Device device = session.device(ordinal);
  new (self) HeldPeerMemory{SessionRef(session), device,
                            blocking([&] { return PeerMemory(device, bytes); })};
}

void connect_peers(HeldPeerMemory& self, const std::vector<nb::bytes>& given) {
  std::vector<std::string> handles;
  handles.reserve(given.size());
  for (const nb::bytes& handle : given) handles.emplace_back(handle.c_str(), handle.size());
  self.memory.connect(handles);
}

nb::ndarray<std::uint8_t> export_peer_memory(HeldPeerMemory& self) {
  const Tensor tensor = self.memory.tensor();
  const auto [type, ordinal] = self.dlpack_device();
  return {const_cast<void*>(tensor.data()),
          {static_cast<std::size_t>(tensor.shape()[0])},
          nb::find(self),
          {},
          nb::dtype<std::uint8_t>(),
          type,
          ordinal};
}

}  // namespace

void bind_peer_memory(nb::module_& module) {
  nb::class_<HeldPeerMemory>(module, "PeerMemory")
      .def("__init__", make_peer_memory)
      .def("handle",
           [](const HeldPeerMemory& self) {
             return nb::bytes(self.memory.handle().data(), self.memory.handle().size());
           })
      .def("connect", connect_peers)
      .def("capsule", export_peer_memory)
      .def("dlpack_device", &HeldPeerMemory::dlpack_device);
}

}  // namespace stoker::python

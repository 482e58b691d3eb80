// NVML sees every card, whatever CUDA_VISIBLE_DEVICES says. All are joined by NVLink.

#include <strings.h>

#include <array>
#include <cstdint>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

constexpr int kNvmlInvalidArgument = 2;
constexpr int kNvmlNotSupported = 3;
constexpr int kNvmlNotFound = 6;

std::array<char, kMostGpus> nvml_devices;  // A handle points at its card's byte.

int index_of(const char* device) { return static_cast<int>(device - nvml_devices.data()); }

int find_card(char** device, std::string (*name_of)(int), const char* name) {
  for (int index = 0; index < card().count; ++index) {
    if (::strcasecmp(name_of(index).c_str(), name) == 0) return give(device, &nvml_devices[index]);
  }
  return kNvmlNotFound;
}

struct PciInfo {
  std::array<char, 16> short_text;
  std::array<unsigned, 5> numbers;  // The domain, bus, device, and two identifiers.
  std::array<char, 32> text;
};

}  // namespace

extern "C" {

const char* nvmlErrorString(int status) {
  return status == 0 ? "Success" : "Not supported by Stoker's virtual GPU";
}

int nvmlDeviceGetCount_v2(unsigned* count) { return give(count, card().count); }

int nvmlDeviceGetHandleByIndex_v2(int index, char** device) {
  if (index < 0 || index >= card().count) return kNvmlInvalidArgument;
  return give(device, &nvml_devices[index]);
}

int nvmlDeviceGetHandleByUUID(const char* uuid, char** device) {
  return find_card(device, uuid_text, uuid);
}

// The domain may be written with four digits or with eight.
int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, char** device) {
  return find_card(device, pci_bus_text, std::string_view(bus).find(':') == 8 ? bus + 4 : bus);
}

int nvmlDeviceGetIndex(const char* device, unsigned* index) {
  return give(index, index_of(device));
}

int nvmlDeviceGetName(const char* /*device*/, char* name, unsigned size) {
  return give_text(name, size, card().name.data());
}

int nvmlDeviceGetUUID(const char* device, char* uuid, unsigned size) {
  return give_text(uuid, size, uuid_text(index_of(device)));
}

int nvmlDeviceGetPciInfo_v3(const char* device, PciInfo* info) {
  const std::string text = pci_bus_text(index_of(device));
  *info = {.numbers = {0, static_cast<unsigned>(pci_bus_of(index_of(device)))}};
  give_text(info->short_text.data(), info->short_text.size(), text);
  return give_text(info->text.data(), info->text.size(), "0000" + text);
}

int nvmlDeviceGetCudaComputeCapability(const char* /*device*/, int* major, int* minor) {
  give(major, attribute(kMajor));
  return give(minor, attribute(kMinor));
}

int nvmlDeviceGetMemoryInfo(const char* device, std::array<std::uint64_t, 3>* info) {
  const std::uint64_t free = free_bytes(index_of(device));
  return give(info, std::array{card().total_bytes, free, card().total_bytes - free});
}

int nvmlDeviceGetP2PStatus(const char* /*device*/, const char* /*peer*/, int /*kind*/,
                           int* status) {
  return give(status, 0);
}

int nvmlDeviceGetComputeRunningProcesses(const char* /*device*/, unsigned* count) {
  return give(count, 0);
}

int nvmlSystemGetCudaDriverVersion(int* version) { return give(version, card().driver_version); }

// Confidential computing is off.
int nvmlSystemGetConfComputeState(std::array<unsigned, 3>* state) {
  return give(state, std::array<unsigned, 3>());
}

int nvmlSystemGetConfComputeSettings(std::array<unsigned, 5>* settings) {
  return give(settings, std::array<unsigned, 5>{settings->front()});  // The first is a version.
}

// No card is nearer to some cores or memory than to others.
int nvmlDeviceGetNumaNodeId() { return kNvmlNotSupported; }

}  // extern "C"
}  // namespace stoker::virtual_gpu

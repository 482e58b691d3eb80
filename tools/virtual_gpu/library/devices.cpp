// Devices, their properties, and their contexts. Each device has only its primary context.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

using Uuid = std::array<unsigned char, 16>;

thread_local int device_of_thread = 0;
thread_local std::vector<int> pushed_devices;
std::array<std::atomic<bool>, kMostGpus> contexts;  // Whether each is active.

int device_of(Handle context) {
  return static_cast<int>(static_cast<std::atomic<bool>*>(context) - contexts.data());
}

Uuid uuid_of(int card_index) { return {0x57, 0x0c, static_cast<unsigned char>(card_index)}; }

int attribute_of(int card_index, int number) {
  return number == kPciBus ? pci_bus_of(card_index) : attribute(number);
}

// Fills a C struct, field by field.
class FieldWriter {
 public:
  FieldWriter(void* start, int card_index) : start_(static_cast<char*>(start)), card_(card_index) {}

  template <typename T>
  FieldWriter& add(const T& value) {
    offset_ = (offset_ + alignof(T) - 1) / alignof(T) * alignof(T);
    std::memcpy(start_ + offset_, &value, sizeof value);
    offset_ += sizeof value;
    return *this;
  }
  FieldWriter& ints(std::initializer_list<int> attributes) {
    for (const int number : attributes) add(attribute_of(card_, number));
    return *this;
  }
  FieldWriter& sizes(std::initializer_list<int> attributes) {
    for (const int number : attributes) add(static_cast<std::size_t>(attribute_of(card_, number)));
    return *this;
  }

 private:
  char* start_;
  int card_;
  std::size_t offset_ = 0;
};

}  // namespace

int pci_bus_of(int card_index) { return 16 + card_index; }

std::string pci_bus_text(int card_index) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "0000:%02X:00.0", pci_bus_of(card_index));
  return text.data();
}

std::string uuid_text(int card_index) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "GPU-570c%02x00-0000-0000-0000-000000000000", card_index);
  return text.data();
}

std::vector<int> visible_cards() {
  std::vector<int> cards;
  const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int index = 0; index < card().count; ++index) cards.push_back(index);
    return cards;
  }
  // As for the real driver, the list ends at its first item that names no card.
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    int index = 0;
    while (index < card().count && item != std::to_string(index) && item != uuid_text(index))
      ++index;
    if (index == card().count || std::ranges::count(cards, index) != 0) break;
    cards.push_back(index);
  }
  return cards;
}

int card_of(int device) {
  const std::vector<int> cards = visible_cards();
  return device >= 0 && device < std::ssize(cards) ? cards[device] : -1;
}

int current_device() { return device_of_thread; }
Handle context_of(int device) { return &contexts.at(device); }
void activate_context(int device) { contexts.at(device) = true; }

extern "C" {

Status cuInit() { return visible_cards().empty() ? kNoDevice : kSuccess; }
Status cuDriverGetVersion(int* version) { return give(version, card().driver_version); }
Status cudaRuntimeGetVersion(int* version) { return give(version, 13000); }

Status cuDeviceGetCount(int* count) {
  give(count, visible_cards().size());
  return cuInit();
}

Status cuDeviceGet(int* handle, int device) {
  return card_of(device) < 0 ? kInvalidDevice : give(handle, device);
}

Status cuDeviceGetName(char* name, int size, int device) {
  return card_of(device) < 0 ? kInvalidDevice : give_text(name, size, card().name.data());
}

Status cuDeviceGetUuid(Uuid* uuid, int device) {
  return card_of(device) < 0 ? kInvalidDevice : give(uuid, uuid_of(card_of(device)));
}

Status cuDeviceGetPCIBusId(char* text, int size, int device) {
  return card_of(device) < 0 ? kInvalidDevice
                             : give_text(text, size, pci_bus_text(card_of(device)));
}

Status cuDeviceTotalMem_v2(std::size_t* bytes) { return give(bytes, card().total_bytes); }

Status cuDeviceComputeCapability(int* major, int* minor) {
  give(major, attribute(kMajor));
  return give(minor, attribute(kMinor));
}

Status cuDeviceGetAttribute(int* value, int number, int device) {
  const int index = card_of(device);
  if (index < 0) return kInvalidDevice;
  if (number > 0 && number <= kLastAttribute && card().attributes.at(number))
    return give(value, attribute_of(index, number));
  report_gap("device attribute " + std::to_string(number) + " is not in the profile, and reads 0");
  return give(value, 0);
}

// Fills CUDA 13's cudaDeviceProp. The numbers are those of the attributes, in the fields' order.
Status cudaGetDeviceProperties(void* properties, int device) {
  const int index = card_of(device);
  if (index < 0) return kInvalidDevice;
  FieldWriter(properties, index)
      .add(card().name)
      .add(uuid_of(index))
      .add(std::array<int, 3>())  // The identifiers that only Windows has.
      .add(card().total_bytes)
      .sizes({8})
      .ints({12, 10})
      .sizes({11})
      .ints({1, 2, 3, 4, 5, 6, 7})
      .sizes({9})
      .ints({kMajor, kMinor})
      .sizes({14, 51})
      .ints({kMultiprocessors, 18, 19})
      .ints({21, 77, 22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49})  // Textures.
      .ints({52, 42, 43, 27, 28, 29, 53, 54})
      .ints({55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68})  // Surfaces.
      .sizes({30})
      .ints({31, 32, kPciBus, 34, 50, 35, 40, 41, 37, 38, 108, 39, 78, 79, 80})
      .sizes({kSharedBytesPerMultiprocessor})
      .ints({82, 83, 84, 85, 86, 88, 89, 90, 91, 95})
      .sizes({kOptInSharedBytes})
      .ints({100, 101, 106, 109})
      .sizes({kReservedSharedBytes})
      .ints({99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129})
      .ints({130, 131, 133, 134, 139, 140, 143})
      .add(std::array<int, 56>());
  return kSuccess;
}

Status cuDeviceCanAccessPeer(int* can, int device, int peer) { return give(can, device != peer); }

Status cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  give(least, card().least_priority);
  return give(greatest, card().greatest_priority);
}

// Of all limits, programs read only the stack's size, to raise it.
Status cuCtxGetLimit(std::size_t* value, int limit) {
  if (limit != 0) report_gap("context limit " + std::to_string(limit) + " is not known");
  return give(value, 1024);
}

Status cudaSetDevice(int device) {
  if (card_of(device) < 0) return kInvalidDevice;
  device_of_thread = device;
  activate_context(device);
  return kSuccess;
}

Status cuCtxGetDevice(int* device) { return give(device, device_of_thread); }

Status cuCtxGetDevice_v2(int* device, Handle context) {
  return give(device, context != nullptr ? device_of(context) : device_of_thread);
}

Status cuDevicePrimaryCtxRetain(Handle* context, int device) {
  if (card_of(device) < 0) return kInvalidDevice;
  activate_context(device);
  return give(context, context_of(device));
}

Status cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  if (card_of(device) < 0) return kInvalidDevice;
  give(flags, 0);
  return give(active, contexts.at(device).load());
}

Status cuCtxGetCurrent(Handle* context) { return give(context, context_of(device_of_thread)); }

Status cuCtxSetCurrent(Handle context) {
  return context != nullptr ? cudaSetDevice(device_of(context)) : kSuccess;
}

Status cuCtxPushCurrent_v2(Handle context) {
  pushed_devices.push_back(device_of_thread);
  return cuCtxSetCurrent(context);
}

Status cuCtxPopCurrent_v2(Handle* context) {
  if (pushed_devices.empty()) return kInvalidValue;
  cuCtxGetCurrent(context);
  device_of_thread = pushed_devices.back();
  pushed_devices.pop_back();
  return kSuccess;
}

}  // extern "C"
}  // namespace stoker::virtual_gpu

// What DeepGEMM's wheel calls of CUDA and of PyTorch's CUDA half, so that it chooses, compiles and
// loads its kernels on a machine without a GPU. Nothing is launched.

#include <cuda_runtime_api.h>
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constexpr int kInvalidImage = 200;
constexpr int kEntryFlag = 0x10;

template <typename T>
T at(const char* image, std::size_t offset) {
  T value{};
  std::memcpy(&value, image + offset, sizeof value);
  return value;
}

int give(void** handle) {
  static char anything;
  *handle = &anything;
  return 0;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = std::atoi(std::getenv("ABSENT_GPU_MAJOR"));
  properties->multiProcessorCount = std::atoi(std::getenv("ABSENT_GPU_SMS"));
  properties->sharedMemPerBlockOptin = 227 * 1024;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

// A library's handle is the number of kernels in its cubin.
int cuLibraryLoadData(std::size_t* library, const char* bytes) {
  const auto header = at<Elf64_Ehdr>(bytes, 0);
  if (header.e_machine != EM_CUDA) return kInvalidImage;
  *library = 0;
  for (int i = 0; i < header.e_shnum; ++i) {
    const auto table = at<Elf64_Shdr>(bytes, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (table.sh_type != SHT_SYMTAB) continue;
    for (std::size_t offset = 0; offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
      const auto symbol = at<Elf64_Sym>(bytes, table.sh_offset + offset);
      *library += ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kEntryFlag);
    }
  }
  return 0;
}

int cuLibraryLoadFromFile(std::size_t* library, const char* path) {
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  return bytes.size() < sizeof(Elf64_Ehdr) ? kInvalidImage
                                           : cuLibraryLoadData(library, bytes.data());
}

int cuLibraryGetKernelCount(unsigned* count, std::size_t library) {
  *count = library;
  return 0;
}

int aoti_torch_get_current_cuda_stream(int, void** stream) { return give(stream); }
int aoti_torch_get_current_device_index(int* device) { return cudaGetDevice(device); }
int cublasLtCreate(void** handle) { return give(handle); }
int cuKernelGetFunction(void** function) { return give(function); }
int cuLibraryEnumerateKernels(void** kernel) { return give(kernel); }

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaFree(void*) { return cudaSuccess; }
int cublasLtDestroy() { return 0; }
int cuFuncSetAttribute() { return 0; }
int cuLaunchKernelEx() { return 0; }
int cuLibraryUnload() { return 0; }
int cuTensorMapEncodeTiled() { return 0; }
}

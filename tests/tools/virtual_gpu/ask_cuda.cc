// Holds the virtual GPU's library against the toolkit's own headers, on two virtual H100s.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define EXPECT(condition) ((condition) ? void() : (std::puts(#condition), std::exit(1)))

namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;

void check_properties() {
  cudaDeviceProp card{};
  EXPECT(cudaGetDeviceProperties(&card, 2) == cudaErrorInvalidDevice);
  EXPECT(cudaGetDeviceProperties(&card, 1) == cudaSuccess);
  EXPECT(std::string(card.name) == "NVIDIA H100 80GB HBM3" && card.totalGlobalMem / kGiB == 79);
  EXPECT(card.major == 9 && card.minor == 0 && card.multiProcessorCount == 132);
  EXPECT(card.warpSize == 32 && card.maxGridSize[1] == 65535 && card.l2CacheSize == 50 << 20);
  EXPECT(card.sharedMemPerBlockOptin == 227 << 10 && card.sharedMemPerMultiprocessor == 228 << 10);
  EXPECT(card.reservedSharedMemPerBlock == 1024 && card.maxBlocksPerMultiProcessor == 32);
  EXPECT(card.pciBusID == 17 && card.clusterLaunch == 1 && card.deviceNumaId == -1);

  cudaFuncAttributes function{};
  EXPECT(cudaFuncGetAttributes(&function, &card) == cudaSuccess);
  EXPECT(function.maxThreadsPerBlock == 1024 && function.binaryVersion == 90);
  cudaLaunchAttribute cluster = {.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  const cudaLaunchConfig_t config = {.attrs = &cluster, .numAttrs = 1};
  int clusters = 0;
  EXPECT(cudaOccupancyMaxActiveClusters(&clusters, &card, &config) == cudaSuccess &&
         clusters == 66);
  for (const int allowed : {1, 0}) {
    int size = 0;
    EXPECT(cudaFuncSetAttribute(&card, cudaFuncAttributeNonPortableClusterSizeAllowed, allowed) ==
           cudaSuccess);
    EXPECT(cudaOccupancyMaxPotentialClusterSize(&size, &card, &config) == cudaSuccess &&
           size == (allowed != 0 ? 16 : 8));
  }
}

void check_memory() {
  std::size_t before = 0, after = 0, total = 0;
  char* memory = nullptr;
  void* more = nullptr;
  EXPECT(cudaSetDevice(1) == cudaSuccess && cudaMemGetInfo(&before, &total) == cudaSuccess);
  EXPECT(cudaMalloc(reinterpret_cast<void**>(&memory), 70 * kGiB) == cudaSuccess);
  EXPECT(cudaMemGetInfo(&after, &total) == cudaSuccess && before - after == 70 * kGiB);
  EXPECT(cudaMalloc(&more, 10 * kGiB) == cudaErrorMemoryAllocation);
  cudaPointerAttributes pointer{};
  EXPECT(cudaPointerGetAttributes(&pointer, memory + kGiB) == cudaSuccess);
  EXPECT(pointer.type == cudaMemoryTypeDevice && pointer.device == 1);

  int value = 7;
  cudaMemcpy(memory + 9000, &value, sizeof value, cudaMemcpyDefault);
  value = 0;
  cudaMemcpy(&value, memory + 9000, sizeof value, cudaMemcpyDefault);
  EXPECT(value == 7);
  cudaMemset(memory + 1, 0, 60 * kGiB);
  cudaMemcpy(&value, memory + 9000, sizeof value, cudaMemcpyDefault);
  EXPECT(value == 0);
  cudaMemset(memory, 1, kGiB);
  cudaMemcpy(memory + kGiB, memory, kGiB, cudaMemcpyDefault);
  rusage usage{};
  EXPECT(getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss < 200 << 10);

  EXPECT(cudaFree(memory) == cudaSuccess);
  const CUmemAllocationProp where = {.location = {CU_MEM_LOCATION_TYPE_DEVICE, 1}};
  CUmemGenericAllocationHandle physical{};
  EXPECT(cuMemCreate(&physical, kGiB, &where, 0) == CUDA_SUCCESS);
  EXPECT(cuMemGetInfo(&after, &total) == CUDA_SUCCESS && before - after == kGiB);
}

void check_capture() {
  cudaStream_t first{}, second{};
  cudaEvent_t event{};
  cudaGraph_t graph{};
  cudaStreamCaptureStatus status{};
  cudaStreamCreate(&first);
  cudaStreamCreate(&second);
  cudaEventCreate(&event);
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  cudaEventRecord(event, first);
  cudaStreamWaitEvent(second, event);
  EXPECT(cudaStreamGetCaptureInfo(second, &status) == cudaSuccess && status == 1);
  EXPECT(cudaStreamEndCapture(first, &graph) == cudaSuccess && graph != nullptr);
  EXPECT(cudaStreamIsCapturing(second, &status) == cudaSuccess && status == 0);
}

}  // namespace

int main() {
  check_properties();
  check_memory();
  check_capture();

  // These are gaps.
  int value = 1;
  const void* table = nullptr;
  EXPECT(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH, 0) == 0);
  EXPECT(cuGreenCtxDestroy(nullptr) == CUDA_ERROR_NOT_SUPPORTED);
  EXPECT(cuGetExportTable(&table, nullptr) == CUDA_ERROR_NOT_SUPPORTED);
}

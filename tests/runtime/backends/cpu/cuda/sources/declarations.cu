// The ways in which a kernel can be declared.

struct Wide {
  alignas(64) char bytes[128];
};

struct Triple {
  __host__ __device__ Triple(short a, short b, short c) : a(a), b(b), c(c) {}
  short a, b, c;
};

template <bool kCondition>
struct VoidIf {
  using Type = void;
};

__device__ __noinline__ int twice(int x) { return 2 * x; }

__global__ void by_value(double* out, char small, const __grid_constant__ Wide wide, Triple triple,
                         bool flag, double real);

__global__ void by_value(double* out, char small, const __grid_constant__ Wide wide, Triple triple,
                         bool flag, double real) {
  assert(reinterpret_cast<size_t>(&wide) % 64 == 0);
  triple.c += 1;  // Each thread has a copy.
  out[threadIdx.x] = small + wide.bytes[127] + twice(triple.c) + flag + real;
}

namespace outer {

extern "C" {
__launch_bounds__(96) __global__ void c_linkage(int values[], int value = (3 > 2)) {
  values[0] = value;
}
}

template <typename T, int kThreads, typename... Rest>
static __global__ typename VoidIf<(kThreads > 0)>::Type __launch_bounds__(kThreads * 2)
    variadic(T* __restrict__ out, Rest... rest) {
  __shared__ T sum[kThreads];
  extern __shared__ char unused[];
  sum[threadIdx.x] = (rest + ... + 0);
  __syncthreads();
  *out = sum[0];
}

}  // namespace outer

namespace {
__global__ auto hidden(void) -> void {}
}  // namespace

constexpr int count_down(int n) {
  while (int before = n--) {
  }
  do n += 2;
  while (n < 4);
  return n;
}
static_assert(count_down(3) == 5);

const char* const kText = R"x(__global__ void no() { asm("a;"); )" )x";

// The launch is what instantiates it.
void launch(int* out, cudaStream_t stream) {
  outer::variadic<int, 4><<<dim3(1, 1), 4, 0, stream>>>(out, 'a', 2LL);
  hidden<<<1, 1>>>();
}

// Never called, so it need not run on the CPU.
inline __device__ unsigned lane() {
  unsigned id;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(id));
  return id;
}

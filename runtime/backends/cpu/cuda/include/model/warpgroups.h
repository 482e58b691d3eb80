#pragma once

// wgmma, behind <stoker/wgmma.cuh>. Its operands are in shared memory, so each thread works out its
// own sums and none waits. It does so as late as a device may: when the thread waits for them.

#include "../cuda_runtime.h"

namespace stoker_host {

// The descriptor's 16 bytes numbered `chunk` of a row, as a place in shared memory. Rows run along
// k, and bits 7 to 9 of an address change bits 4 to 6.
inline unsigned described_chunk(unsigned long long descriptor, int row, int chunk) {
  if (descriptor >> 46 != 1 << 16)
    fail({"wgmma: only the 128-byte swizzle is modelled", nullptr, 0});
  const unsigned start = (descriptor & 0x3fff) << 4;
  const unsigned stride = (descriptor >> 32 & 0x3fff) << 4;
  const unsigned address = start + row / 8 * stride + row % 8 * 128 + chunk * 16;
  return address ^ (address >> 3 & 0x70);
}

struct WarpgroupProduct {
  void (*run)(const WarpgroupProduct&);
  float* d;
  unsigned long long a, b;
  unsigned short n;
  bool accumulate;
  unsigned group;
};

template <const Format& kFormat, typename Code>
STOKER_HOST_UNCHECKED void run_warpgroup_product(const WarpgroupProduct& product) {
  constexpr int kDepth = 32 / sizeof(Code);
  const auto read = [](float* to, unsigned long long descriptor, int row) {
    for (int chunk = 0; chunk < 2; ++chunk) {
      const unsigned address = described_chunk(descriptor, row, chunk);
      if (address + 16 > block->shared_bytes) fail({"wgmma reads past shared memory", nullptr, 0});
      Code codes[kDepth / 2];
      __builtin_memcpy(codes, static_cast<const char*>(block->shared) + address, 16);
      for (const Code code : codes) *to++ = decode(kFormat, code);
    }
  };
  const int lane = block->thread % warpSize;
  const int row = block->thread / warpSize % 4 * 16 + lane / 4;
  float a[2][kDepth], b[kDepth];
  read(a[0], product.a, row);
  read(a[1], product.a, row + 8);
  for (int i = 0; i < product.n / 4; ++i) {
    read(b, product.b, i / 2 * 8 + lane % 4 * 2 + i % 2);
    for (int half = 0; half < 2; ++half) {
      float sum = 0;
      for (int k = 0; k < kDepth; ++k) sum += a[half][k] * b[k];
      float& d = product.d[i / 2 * 4 + half * 2 + i % 2];
      d = product.accumulate ? d + sum : sum;
    }
  }
}

// One thread's products in flight, oldest first.
class WarpgroupProducts {
 public:
  STOKER_HOST_UNCHECKED static WarpgroupProducts& own() {
    static thread_local WarpgroupProducts all[kMaxThreads];
    WarpgroupProducts& products = all[block->thread];
    if (products.entry_ != blocks_entered) {
      products.entry_ = blocks_entered;
      products.begin_ = products.end_ = products.groups_ = 0;
    }
    return products;
  }

  STOKER_HOST_UNCHECKED void start(WarpgroupProduct product) {
    if (end_ - begin_ == kCapacity) finish_oldest();
    product.group = groups_;
    ring_[end_++ % kCapacity] = product;
  }

  void commit() { ++groups_; }

  STOKER_HOST_UNCHECKED void wait(unsigned pending_groups) {
    while (begin_ != end_ && ring_[begin_ % kCapacity].group + pending_groups < groups_) {
      finish_oldest();
    }
  }

 private:
  static constexpr unsigned kCapacity = 8;

  STOKER_HOST_UNCHECKED void finish_oldest() {
    const WarpgroupProduct& product = ring_[begin_++ % kCapacity];
    product.run(product);
  }

  unsigned long long entry_;  // What an earlier block left in flight is dropped.
  unsigned begin_, end_, groups_;
  WarpgroupProduct ring_[kCapacity];
};

}  // namespace stoker_host

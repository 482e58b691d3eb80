#pragma once

// All that the host driver and a kernel's binary know of each other. Both include this file, so it
// includes nothing itself.
//
// A block runs on one thread of the operating system, and its threads are fibers that take turns.
// So a thread_local variable of the binary is memory of the block, and needs no lock.

namespace stoker_host {

// Raise it when a change below would break a binary that was built before.
constexpr unsigned kAbiVersion = 2;

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr unsigned kMaxSharedBytes = 232448;  // As on sm_90 and sm_100.
constexpr unsigned kMaxClusterBlocks = 8;
constexpr unsigned kMaxLocalBytes = 512 * 1024;
// Above the first frame of a thread's stack, this many bytes belong to nothing else.
constexpr unsigned kStackMargin = 8 * 1024;

struct Index {
  unsigned x, y, z;
};

// A call in the user's source, for messages.
struct Site {
  const char* what;  // "__syncthreads()"
  const char* file;
  int line;
};

// One lane's part in an operation of a warp. A caller adds its operands by deriving from it.
struct Lane {
  // Runs once, when all of `mask` have come, and leaves each lane's result in its record.
  using Combine = void (*)(Lane* const* lanes, unsigned mask);

  Site site;
  unsigned mask;
  Combine combine;  // Lanes meet if their masks and their functions are the same.
};

// The running block. Its functions are for its own threads; those before fail() may let others run.
// If every thread waits and none can be released, the launch fails and names each one's site.
struct Block {
  Index index;
  Index size;
  Index grid;
  unsigned thread;  // The running thread's rank, with x counting fastest.
  unsigned votes;   // How many voted at the last barrier.
  unsigned shared_bytes;
  void* shared;  // The same for every block on one thread of the operating system.

  // Waits until all of the block's threads are at the same site.
  void (*barrier)(Block*, const Site*, bool vote);
  // The same for the whole grid of a cooperative launch.
  void (*grid_barrier)(Block*, const Site*);
  // Waits until the lanes of the mask have come, and have been combined.
  void (*meet)(Block*, Lane*);
  // Waits until no thread can run, then sets the mask to those at the same site.
  void (*converge)(Block*, Lane*);
  // Waits until `done(context)`, which only the threads of this block's cluster may bring about.
  void (*wait)(Block*, const Site*, bool (*done)(const void*), const void* context);
  // Lets the other threads run. For loops that spin.
  void (*pause)(Block*);
  // Ends the launch with a DriverError that says `what`. It does not return, and unwinds nothing.
  void (*fail)(Block*, const Site*);
  // Whether the address is on the running thread's stack.
  bool (*is_local)(Block*, const void* address);

  Index cluster;          // Its size in blocks.
  unsigned cluster_rank;  // This block's, with x counting fastest.
  // Waits until all threads of the cluster have called it, from any site.
  void (*cluster_barrier)(Block*, const Site*);
  // Where another block of the cluster has what this one has at `address`, which is in dynamic
  // shared memory or in a thread_local variable. Fails the launch if that block may not be running.
  void* (*in_block)(Block*, const Site*, const void* address, unsigned rank);
};

// What the driver puts in the 128 bytes of a tensor map. Axis 0 is the innermost.
struct TensorMap {
  static constexpr unsigned kMark = 0x70616d74;

  unsigned mark;  // Distinguishes it from zeros, and from a map that a GPU's driver made.
  unsigned rank;
  unsigned element_bytes;
  unsigned swizzle_bytes;
  unsigned long long address;
  unsigned long long strides[5];  // In bytes.
  unsigned sizes[5];
  unsigned box[5];
};

// What a kernel's declaration says beside its parameters. Zero means that it does not say.
struct Traits {
  unsigned max_threads;
  Index cluster;
  unsigned exited_threads_arrive;  // A thread that has returned holds up no barrier.
  unsigned flavour;                // For the source language's own use.
};

// Each kernel holds one as its local static `stoker_kernel`, so the variable's symbol spells the
// kernel's. The sizes of the parameters follow it, one unsigned each.
struct Descriptor {
  unsigned abi_version;
  unsigned parameter_count;
  Traits traits;
  // Called before each block. Returns where the binary keeps the running thread's index.
  void* (*enter)(Block*);
  // Runs one thread. `kernel` is the function's address, and each argument is unaligned bytes.
  void (*invoke)(void* kernel, const void* const* arguments);
};

// A binary exports one as `stoker_write_hooks`.
struct WriteHooks {
  // Null if the running kernel may write there, and else the fault's message.
  const char* (*check)(const void* address, __SIZE_TYPE__ bytes);
  // The kernel has taken this memory from the heap.
  void (*allocated)(const void* memory, __SIZE_TYPE__ bytes);
};

}  // namespace stoker_host

#pragma once

#include <array>
#include <set>
#include <vector>

#include "tools/check/ascend/core.hpp"

namespace stoker::check {

// A core's memories and queues. Each public call models the same-named one of
// stoker::ascend::Machine.
class Buffers {
 public:
  explicit Buffers(Core& core);

  void place();
  void add_buffer();
  void add_queue();
  void reset_pipe();
  void allocate();
  void enqueue();
  void dequeue();
  void release();
  void counts();
  void pointer() const;
  void span_at();

  // The running call accesses at least `bytes` through a raw pointer.
  void reach(const SpanView& pointer, std::optional<std::int64_t> bytes);
  // The running call is one of a vector function, whose arguments may be raw pointers.
  void run_vector_function(bool has_threads);

  void finish(std::vector<Counts>& exits);

 private:
  struct Budget {
    std::size_t used;  // A count.
    Fill layout;       // Since the last reset.
    Fill fullest;
    Trace overflow;  // The first buffer that does not fit.
    Trace doubt;     // The first that may not.
    // Of the accesses through raw pointers: the end of the farthest, and the first whose end is
    // not known.
    std::uint64_t reached = 0;
    Trace farthest;
    Trace unknown_reach;
    std::set<Trace> raw_calls;
    bool is_farthest_certain = false;
    bool has_overrun = false;
  };

  struct Queue {
    Memory memory;
    Scalar address;  // Of its first buffer, which stands for all.
    Scalar bytes;
    std::optional<std::int64_t> buffers;
    std::int64_t depth;
    std::size_t queued;  // These two are counts.
    std::size_t busy;
    Trace last_enqueue;
    Trace repeated_allocation;
    bool is_dequeued = false;
    bool is_released = false;
    bool is_faulty = false;
  };

  std::optional<Memory> local_memory(const Record& memory);
  // Lays out the next buffers, and returns the first one's address.
  Scalar reserve(Memory memory, const Scalar& count, const Scalar& bytes);
  void note_buffer(Memory memory, const Scalar& address, std::int64_t count, const Scalar& bytes,
                   Range end);
  void check_limit(std::size_t count, const Scalar& more, std::int64_t limit, const char* what);
  // The running call's queue, or null if it could be one of several.
  Queue* find_queue();
  void give_tensor(const Queue* queue) const;
  void check_owner(const Queue& queue);
  void fault(Queue& queue, std::string message);
  // Adds the kernel's `__ubuf__` arrays to what is in UB.
  void add_arrays(Budget& budget);
  void add_raw_accesses(Budget& budget);
  void report_budget(const Budget& budget);

  Core& core_;
  std::array<Budget, ascend::kMemories> budgets_;
  std::vector<Queue> queues_;
  CallSite first_array_over_;
  Trace first_simt_call_;
  std::size_t buffers_;  // These two hold counts.
  std::array<std::size_t, std::size(ascend::kPositionMemory)> buffers_at_;
};

}  // namespace stoker::check

#pragma once

// What a kernel asks of the model. The headers beside this one only describe each call. The library
// (runtime/backends/cpu/ascend) checks it and carries it out, which keeps compiles short.
//
// Sizes, strides and offsets are in bytes unless a comment says otherwise.

#include <stdint.h>

#include <host/abi.h>
#include <stoker/ascend_chips.hpp>

namespace stoker::ascend {

using stoker_host::Site;

// stoker_host::Traits::flavour: the cores of one block, and what the compiler's flags ask for.
namespace trait {
constexpr unsigned kVectorCores = 3;  // A count.
constexpr unsigned kCubeCore = 4;
constexpr unsigned kCores = kVectorCores | kCubeCore;  // None if the kernel does not say.
constexpr unsigned kManualSync = 8;                    // --cce-auto-sync=off
constexpr unsigned kLibraryUb = 16;                    // --cce-disable-asc-reserved-ubuf
constexpr unsigned kStackUb = 32;                      // --cce-disable-vf-stack-reserved-ubuf
}  // namespace trait

// A tensor: where it starts, and the buffer that it must stay in.
struct Span {
  static constexpr uint64_t kEndless = ~uint64_t{0};

  bool valid = false;
  Memory memory = Memory::gm;
  Type type = Type::other;
  uint64_t address = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Identity {
  int64_t block;
  int64_t blocks;
  int64_t sub_block;
  int64_t sub_blocks;  // The block's cores of this one's kind.
};

// The elements that a vector operation works on.
struct Lanes {
  enum class Form {
    count,    // The first `count`, whatever the strides.
    leading,  // The first `count` of each repeat.
    bits,
    preset,  // As SetVectorMask() left it.
  };

  Form form;
  int64_t count = 0;
  uint64_t bits[2] = {};
  int64_t repeats = 0;
};

struct Operand {
  Span span;
  int64_t block_stride = 1;  // Both in blocks of 32 bytes.
  int64_t repeat_stride = 8;
};

enum class Function {
  add,
  sub,
  mul,
  div,
  max,
  min,
  bit_and,
  bit_or,
  shift_left,
  shift_right,
  leaky_relu,
  abs,
  sqrt,
  rsqrt,
  exp,
  ln,
  reciprocal,
  relu,
  bit_not,
  copy,
  cast,
  add_product,  // dst += a * b
  scale_add,    // dst = a * dst + b
  fill,
  index,
  select,
  less,
  greater,
  equal,
  less_equal,
  greater_equal,
  not_equal,
  bit_xor,
  negate,
  abs_sub,
  exp_sub,
};

// dst = function(a, b). `scalar` has the type of `a`, or else of `dst`, and stands for a missing b.
struct VectorCall {
  Function function;
  Lanes lanes;
  Operand dst;
  Operand a = {};
  Operand b = {};
  const void* scalar = nullptr;
  Rounding rounding = Rounding::rint;
  Span choice = {};             // One bit for each element of a select.
  bool choice_repeats = false;  // Every repeat uses the bits of the first.
};

struct ShuffleCall {
  enum class Form { broadcast, gather, transpose };

  Form form;
  Operand dst;
  Span src;
  int64_t count = 0;  // Repeats of a broadcast, elements of a gather.
  Span offsets = {};
  uint64_t base = 0;
};

// Packs the chosen elements of every repeat. Without a pattern in UB, a built-in one chooses.
struct CompactCall {
  Span dst;
  Operand src;
  int64_t count;  // Elements in each repeat.
  int64_t repeats;
  Operand pattern = {};
  unsigned built_in = 0;
  uint64_t* kept = nullptr;
};

struct ReduceCall {
  enum class Scope { all, repeat, block, pair };
  // In the order of AscendC::ReduceOrder.
  enum class Result { value_index, index_value, value, index };

  Function function;  // add, max or min.
  Scope scope;
  Result result;
  Lanes lanes;
  Span dst;
  Operand src;
  int64_t dst_stride = 1;  // In units of one repeat's results.
  Span scratch = {};
};

// Sorts runs of 32, and with `scratch` merges them too.
struct SortCall {
  Span dst;
  Span scores;
  Span indices;
  int64_t repeats;
  const Span* scratch;
};

struct MergeCall {
  Span dst;
  Span lists[4];
  const uint16_t* lengths;
  unsigned valid_bits;
  int64_t repeats;
  bool stop_when_one_ends;
};

struct ExtractCall {
  Span scores;
  Span indices;
  Span records;
  int64_t repeats;
};

// `count` pieces with gaps between them. DataCopy counts in blocks. DataCopyPad counts the length
// and gaps in GM in bytes.
struct CopyCall {
  Mover mover;
  Span dst;
  Span src;
  int64_t count;
  int64_t length;
  int64_t src_gap = 0;
  int64_t dst_gap = 0;
  bool length_in_bytes = false;  // Of a DataCopy, to be rounded down to whole blocks.
  unsigned sub_block = 0;        // Whose UB a cube core writes.
  unsigned left = 0;             // Elements of padding.
  unsigned right = 0;
  const void* padding = nullptr;
};

// The fields of AscendC::Nd2NzParams.
struct NzCopyCall {
  Mover mover;
  Span dst;
  Span src;
  int64_t matrices, rows, columns, src_matrix_stride, src_pitch;  // In elements.
  int64_t dst_column_stride, dst_row_stride;                      // In blocks.
  int64_t dst_matrix_stride;                                      // In elements.
};

// Moves `rows` by `columns` pieces of fractals. Positions are in fractals.
struct LoadCall {
  Mover mover;
  Span dst;
  Span src;
  bool transpose;
  int64_t first;
  int64_t rows;
  int64_t columns;
  int64_t src_stride;  // From one column to the next.
  int64_t dst_stride;
  int64_t src_part_stride = 1;  // Between the two fractals of a square.
  int64_t dst_part_stride = 1;
};

// In blocks for L1, and in fractals for L0A and L0B.
struct FillCall {
  Span dst;
  int64_t count;
  int64_t length;
  int64_t gap;
  const void* value;
};

struct MmadCall {
  enum class Start { zero, accumulator, bias };

  Span c;
  Span a;
  Span b;
  Span bias;
  int64_t m, n, k;
  Start start;
  unsigned unit_flag;
  bool gemv;  // If m is 1.
  bool align_k;
};

struct FixpipeCall {
  enum class Order { nz, row_major, column_major };  // As in AscendC::CO2Layout.
  enum class Conversion { none };                    // A row of table::kFixpipeModes.

  Mover mover;
  Span dst;
  Span src;
  Order order;
  bool to_ub;
  Conversion conversion;
  uint64_t scale;
  bool relu;
  bool split_channels;
  unsigned unit_flag;
  int64_t m, n;
  int64_t src_stride, dst_stride;  // These and the next in elements.
  int64_t matrices = 1, src_matrix_stride = 0, dst_matrix_stride = 0;
  int64_t src_row_step = 1;
  unsigned dual = 0;  // 1 splits the rows between the two vector cores, and 2 the columns.
  unsigned sub_block = 0;
  Span scales = {};  // Read only by modes with a scale for each column. Older binaries lack it.
};

// What a queue orders.
struct Route {
  Memory memory;
  Pipe producer;
  Pipe consumer;
};

// A queue's state, for its owner to read.
struct QueueCounts {
  int queued;
  int idle;
};

enum class Use { read, write, reference };

// The running core. A call that would fail or hang on the chip ends the launch, without unwinding
// the kernel's stack.
class Machine : public stoker_host::Block {
 public:
  virtual Identity identity() = 0;
  virtual bool is_unit(const Site&, Unit) = 0;
  // For a kernel that says what it is in its body. The launch may start again.
  virtual void declare(const Site&, unsigned cores) = 0;

  // A loop with an empty body, or with its condition last, goes round again.
  virtual void spin(const Site&) = 0;

  virtual Span place(const Site&, Memory, uint64_t address, uint64_t bytes) = 0;
  virtual void* element(const Site&, const Span&, uint64_t offset, unsigned bytes, Use) = 0;
  // Access through the result goes unchecked.
  virtual void* pointer(const Site&, const Span&) = 0;

  virtual void open_pipe(const Site&, void* pipe) = 0;
  virtual void reset_pipe(const Site&, bool close) = 0;
  virtual void* pipe(const Site&) = 0;
  virtual Span add_buffer(const Site&, Memory, uint64_t bytes) = 0;
  // Returns the queue's number, which is never 0.
  virtual int add_queue(const Site&, int position, Route, int depth, unsigned buffers,
                        uint64_t bytes) = 0;
  virtual Span allocate(const Site&, int queue) = 0;
  virtual void enqueue(const Site&, int queue, const Span&, const Route* instead) = 0;
  virtual Span dequeue(const Site&, int queue) = 0;
  virtual void release(const Site&, int queue, const Span&) = 0;
  virtual QueueCounts counts(const Site&, int queue) = 0;
  virtual int find_event(const Site&, Pipe from, Pipe to, bool keep) = 0;
  virtual void release_event(const Site&, Pipe from, Pipe to, int id) = 0;

  virtual void set_flag(const Site&, Pipe from, Pipe to, int id) = 0;
  virtual void wait_flag(const Site&, Pipe from, Pipe to, int id) = 0;
  virtual void drain(const Site&, Pipe) = 0;
  virtual void drain_all(const Site&) = 0;
  virtual void set_cross_core(const Site&, unsigned mode, Pipe, unsigned id) = 0;
  virtual void wait_cross_core(const Site&, unsigned mode, Pipe, unsigned id) = 0;
  virtual void sync_all(const Site&, bool vector_only) = 0;

  virtual void set_mask(uint64_t high, uint64_t low) = 0;
  virtual void set_mask_counts(bool counts) = 0;
  // For DataCopyPad calls that give no value themselves.
  virtual void set_padding(uint64_t bits) = 0;
  // How later writes to GM combine with what is there: add, max, min, or copy for not at all.
  virtual void set_atomic(Function, Type) = 0;
  // How many records the last merge took from each list.
  virtual const uint16_t* merged() = 0;

  virtual void run(const Site&, const VectorCall&) = 0;
  virtual void run(const Site&, const ShuffleCall&) = 0;
  virtual void run(const Site&, const ReduceCall&) = 0;
  virtual void run(const Site&, const SortCall&) = 0;
  virtual void run(const Site&, const MergeCall&) = 0;
  virtual void run(const Site&, const ExtractCall&) = 0;
  virtual void run(const Site&, const CopyCall&) = 0;
  virtual void run(const Site&, const NzCopyCall&) = 0;
  virtual void run(const Site&, const LoadCall&) = 0;
  virtual void run(const Site&, const FillCall&) = 0;
  virtual void run(const Site&, const MmadCall&) = 0;
  virtual void run(const Site&, const FixpipeCall&) = 0;
  virtual void run(const Site&, const CompactCall&) = 0;

 protected:
  ~Machine() = default;
};

}  // namespace stoker::ascend

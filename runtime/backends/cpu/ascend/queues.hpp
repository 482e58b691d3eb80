#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "runtime/backends/cpu/ascend/core.hpp"

namespace stoker::ascend {

// A core's TPipe: its buffers, its queues and its event ids. Calls throw Fault.
class Queues {
 public:
  explicit Queues(Core& core) : core_(core) {}

  void open(void* pipe);
  // Waits for every pipe, and forgets all buffers.
  void reset(bool close);
  void* pipe() const;

  Span add_buffer(Memory memory, std::uint64_t bytes);
  int add_queue(int position, Route route, int depth, unsigned buffers, std::uint64_t bytes);

  Span allocate(const Site& site, int number);
  void enqueue(const Site& site, int number, const Span& tensor, const Route* instead);
  Span dequeue(const Site& site, int number);
  void release(const Site& site, int number, const Span& tensor);
  QueueCounts counts(int number);

  int find_event(Pipe from, Pipe to, bool keep);
  void release_event(Pipe from, Pipe to, int id);

  // For the end of the kernel.
  void check_drained() const;

 private:
  enum class State { idle, held, queued };

  struct Buffer {
    Span span;
    State state = State::idle;
    Site since = {};
    // What its next user waits for, and on which pipe once it is dequeued.
    Clock ready = {};
    Pipe consumer = Pipe::s;
  };

  struct Queue {
    Route route;
    std::size_t depth;
    std::vector<Buffer> buffers = {};
    std::size_t next = 0;  // Buffers are handed out in rotation.
    std::deque<std::size_t> waiting = {};
  };

  struct Layout {
    std::array<std::uint64_t, kMemories> used = {};
    unsigned buffers = 0;
    std::map<int, unsigned> buffers_at;  // How many queue buffers each position has.
    std::map<int, Queue> queues;
    std::map<std::pair<Pipe, Pipe>, unsigned> events;  // A bit for each id that is kept.
  };

  Queue& find(int number);
  static Buffer& held(Queue& queue, const Span& tensor);

  Core& core_;
  void* pipe_ = nullptr;
  int last_number_ = 0;
  Layout layout_;
};

}  // namespace stoker::ascend

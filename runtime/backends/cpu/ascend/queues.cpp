#include "runtime/backends/cpu/ascend/queues.hpp"

#include <algorithm>
#include <bit>

#include "runtime/backends/cpu/ascend/fault.hpp"

namespace stoker::ascend {

void Queues::open(void* pipe) {
  if (pipe_ != nullptr) refuse("the core has a TPipe already; Destroy() that one first");
  pipe_ = pipe;
}

void Queues::reset(bool close) {
  check_drained();
  core_.pipeline.drain_all();
  layout_ = {};
  if (close) pipe_ = nullptr;
}

void* Queues::pipe() const {
  if (pipe_ == nullptr) refuse("the core has no TPipe; construct one first");
  return pipe_;
}

Span Queues::add_buffer(Memory memory, std::uint64_t bytes) {
  if (++layout_.buffers > kMaxBuffers) refuse("a TPipe has at most {} buffers", kMaxBuffers);
  std::uint64_t& used = layout_.used[static_cast<int>(memory)];
  const Span span = core_.place(memory, used, round_up(bytes, kBlockBytes));
  used = span.end;
  return span;
}

int Queues::add_queue(int position, Route route, int depth, unsigned buffers, std::uint64_t bytes) {
  if (buffers == 0 || bytes == 0) refuse("a queue needs at least one buffer of at least one byte");
  layout_.buffers_at[position] += buffers;
  if (layout_.buffers_at[position] > kMaxQueueBuffers) {
    refuse("the queues of one position have at most {} buffers, and these make {}",
           kMaxQueueBuffers, layout_.buffers_at[position]);
  }
  Queue queue{route, static_cast<std::size_t>(depth)};
  for (unsigned i = 0; i < buffers; ++i) queue.buffers.push_back({add_buffer(route.memory, bytes)});
  layout_.queues.emplace(++last_number_, std::move(queue));
  return last_number_;
}

Span Queues::allocate(const Site& site, int number) {
  Queue& queue = find(number);
  for (std::size_t tries = 0; tries < queue.buffers.size(); ++tries) {
    Buffer& buffer = queue.buffers[queue.next];
    queue.next = (queue.next + 1) % queue.buffers.size();
    if (buffer.state != State::idle) continue;
    core_.pipeline.await(queue.route.producer, buffer.ready);
    buffer.state = State::held;
    buffer.since = site;
    return buffer.span;
  }
  refuse(
      "deadlock: no buffer of the queue is free; it has {}, one in use since {}, and "
      "FreeTensor gives them back",
      queue.buffers.size(), place_of(queue.buffers[queue.next].since));
}

void Queues::enqueue(const Site& site, int number, const Span& tensor, const Route* instead) {
  Queue& queue = find(number);
  Buffer& buffer = held(queue, tensor);
  if (queue.waiting.size() == queue.depth) {
    refuse("the queue is full: its depth is {}; call DeQue first, or raise the depth", queue.depth);
  }
  const Route& route = instead != nullptr ? *instead : queue.route;
  buffer = {buffer.span, State::queued, site, core_.pipeline.signal(route.producer),
            route.consumer};
  queue.waiting.push_back(&buffer - queue.buffers.data());
}

Span Queues::dequeue(const Site& site, int number) {
  Queue& queue = find(number);
  if (queue.waiting.empty()) refuse("deadlock: the queue is empty, as no EnQue comes before");
  Buffer& buffer = queue.buffers[queue.waiting.front()];
  queue.waiting.pop_front();
  core_.pipeline.await(buffer.consumer, buffer.ready);
  buffer.state = State::held;
  buffer.since = site;
  return buffer.span;
}

void Queues::release(const Site& site, int number, const Span& tensor) {
  Queue& queue = find(number);
  Buffer& buffer = held(queue, tensor);
  buffer = {buffer.span, State::idle, site, core_.pipeline.signal(queue.route.consumer)};
}

QueueCounts Queues::counts(int number) {
  const Queue& queue = find(number);
  return {static_cast<int>(queue.waiting.size()),
          static_cast<int>(std::ranges::count(queue.buffers, State::idle, &Buffer::state))};
}

int Queues::find_event(Pipe from, Pipe to, bool keep) {
  unsigned& kept = layout_.events[{from, to}];
  const unsigned id = std::countr_one(kept);
  if (id == kEventIds) {
    refuse("all {} ids of the event {}_{} are taken", kEventIds, name_of(from), name_of(to));
  }
  if (keep) kept |= 1U << id;
  return static_cast<int>(id);
}

void Queues::release_event(Pipe from, Pipe to, int id) {
  check_range("the event id", id, 0, kEventIds - 1);
  layout_.events[{from, to}] &= ~(1U << id);
}

void Queues::check_drained() const {
  for (const auto& [number, queue] : layout_.queues) {
    if (queue.waiting.empty()) continue;
    throw Fault("unmatched flag: no DeQue takes this tensor, so the queue's flag stays set",
                queue.buffers[queue.waiting.front()].since);
  }
}

Queues::Queue& Queues::find(int number) {
  const auto found = layout_.queues.find(number);
  if (found == layout_.queues.end()) refuse("the queue has no buffers; it needs InitBuffer first");
  return found->second;
}

Queues::Buffer& Queues::held(Queue& queue, const Span& tensor) {
  for (Buffer& buffer : queue.buffers) {
    if (!tensor.valid || tensor.memory != buffer.span.memory || tensor.begin != buffer.span.begin) {
      continue;
    }
    if (buffer.state == State::held) return buffer;
    if (buffer.since.file == nullptr) break;
    refuse("the tensor was {} at {} already", buffer.state == State::idle ? "freed" : "enqueued",
           place_of(buffer.since));
  }
  refuse("the tensor did not come from this queue");
}

}  // namespace stoker::ascend

#include "tools/check/ascend/buffers.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/check/ascend/instructions.hpp"

namespace stoker::check {
namespace {

// The low bits of a queue's number are its memory, which stays known when two queues are merged.
constexpr unsigned kMemoryBits = 3;
constexpr std::size_t kListedBuffers = 16;
constexpr std::uint64_t kSimtCacheBytes = std::uint64_t{32} << 10;  // Taken from the end of UB.

std::int64_t round_up(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::string subject_of(const Trace& trace) {
  for (auto site = trace.rbegin(); site != trace.rend(); ++site) {
    if (!(*site)->subject.empty()) return (*site)->subject;
  }
  return trace.empty() ? "buffer" : fmt::format("line {}", trace.back()->place.line);
}

void keep_fuller(Fill& kept, const Fill& other) {
  const bool is_exact = kept.is_exact && other.is_exact;
  if (other.used > kept.used || kept.buffers.empty()) kept = other;
  kept.is_exact = is_exact;
}

}  // namespace

Buffers::Buffers(Core& core) : core_(core), buffers_(core.new_count()) {
  for (std::size_t& count : buffers_at_) count = core.new_count();
  for (int i = 0; i < ascend::kMemories; ++i) {
    const auto memory = static_cast<Memory>(i);
    const Fill empty{memory, core.block.capacity(memory)};
    budgets_[i] = {core.new_count(), empty, empty};
  }
}

std::optional<Memory> Buffers::local_memory(const Record& memory) {
  if (!memory.number()) {
    core_.skip(Rule::capacity, "the buffer's position is known only at run time");
    return std::nullopt;
  }
  if (static_cast<Memory>(*memory.number()) != Memory::gm)
    return static_cast<Memory>(*memory.number());
  core_.error(Rule::tensor,
              fmt::format("this position is GM on {}, and has no buffers", core_.chip.target));
  return std::nullopt;
}

void Buffers::note_buffer(Memory memory, const Scalar& address, std::int64_t count,
                          const Scalar& bytes, Range end) {
  Budget& budget = budgets_[static_cast<int>(memory)];
  const Trace& trace = core_.now->trace;
  const Buffer buffer{subject_of(trace), address.number() ? address.bits : 0,
                      static_cast<std::uint32_t>(count), bytes.number() ? bytes.bits : 0,
                      trace.empty() ? Place{} : trace.back()->place};
  Fill& fill = budget.layout;
  if (std::ranges::none_of(fill.buffers, [&](const Buffer& other) {
        return other.place == buffer.place && other.name == buffer.name &&
               (other.address == buffer.address || core_.now->is_repeated);
      })) {
    fill.buffers.push_back(buffer);
  }
  if (address.number()) core_.buffer_names[{memory, *address.number()}] = buffer.name;
  fill.used = std::max<std::uint64_t>(fill.used, end.least);
  fill.is_exact &= end.is_exact();
  const auto capacity = static_cast<std::int64_t>(fill.capacity);
  if (end.least > capacity && budget.overflow.empty()) budget.overflow = trace;
  if (end.most > capacity && budget.doubt.empty()) budget.doubt = trace;
}

Scalar Buffers::reserve(Memory memory, const Scalar& count, const Scalar& bytes) {
  Range& used = core_.count(budgets_[static_cast<int>(memory)].used);
  // After a buffer of unknown size, an address only has to tell buffers apart and be aligned.
  const Scalar address = Scalar::constant(
      used.is_exact() ? used.least : round_up(used.least + 1, ascend::kAccumulatorAlignment));
  const std::int64_t least =
      count.number().value_or(1) * round_up(bytes.number().value_or(0), ascend::kBlockBytes);
  used.add(least, count.number() && bytes.number() ? least : Range::kEndless);
  note_buffer(memory, address, count.number().value_or(1), bytes, used);
  check_limit(buffers_, count, ascend::kMaxBuffers, "a TPipe has");
  return address;
}

void Buffers::check_limit(std::size_t count, const Scalar& more, std::int64_t limit,
                          const char* what) {
  Range& total = core_.count(count);
  const bool did_fit = total.least <= limit;
  total.add(more.number().value_or(1), more.number().value_or(Range::kEndless));
  if (did_fit && total.least > limit) {
    core_.error(Rule::capacity,
                fmt::format("{} at most {} buffers, and these make {}", what, limit, total.least));
  }
}

void Buffers::place() {
  const Scalar& address = core_.argument(2).value();
  const Scalar& bytes = core_.argument(3).value();
  const auto memory = local_memory(core_.argument(1));
  if (!memory) return;
  const std::int64_t least = address.number().value_or(0) + bytes.number().value_or(0);
  note_buffer(*memory, address, 1, bytes,
              {least, address.number() && bytes.number() ? least : Range::kEndless});
  SpanView(core_.now->result).set(*memory, address, bytes);
}

void Buffers::add_buffer() {
  const auto memory = local_memory(core_.argument(1));
  if (!memory) return;
  Scalar bytes = core_.argument(2).value();
  if (bytes.number()) bytes = Scalar::constant(round_up(*bytes.number(), ascend::kBlockBytes));
  SpanView(core_.now->result).set(*memory, reserve(*memory, Scalar::constant(1), bytes), bytes);
}

void Buffers::add_queue() {
  const auto memory = local_memory(core_.argument(2)["memory"]);
  if (!memory) return;
  const Scalar& buffers = core_.argument(4).value();
  Scalar bytes = core_.argument(5).value();
  if (bytes.number()) bytes = Scalar::constant(round_up(*bytes.number(), ascend::kBlockBytes));
  if (buffers.number() == 0 || bytes.number() == 0)
    core_.error_if_reached(Rule::queue, "a queue needs at least one buffer of at least one byte");
  check_limit(buffers_at_.at(core_.argument(1).number().value()), buffers, ascend::kMaxQueueBuffers,
              "the queues of one position have");
  queues_.push_back({*memory, reserve(*memory, buffers, bytes), bytes, buffers.number(),
                     core_.argument(3).number().value(), core_.new_count(), core_.new_count()});
  core_.now->result.value() =
      Scalar::constant(std::ssize(queues_) << kMemoryBits | static_cast<int>(*memory));
}

void Buffers::reset_pipe() {
  core_.count(buffers_) = {};
  for (const std::size_t count : buffers_at_) core_.count(count) = {};
  for (Budget& budget : budgets_) {
    core_.count(budget.used) = {};
    keep_fuller(budget.fullest, budget.layout);
    // Another path may go on with these buffers.
    if (core_.argument(1).number() == 0)
      budget.layout = {budget.layout.memory, budget.layout.capacity};
  }
}

Buffers::Queue* Buffers::find_queue() {
  const Scalar& number = core_.argument(1).value();
  if (number.number()) return &queues_.at((*number.number() >> kMemoryBits) - 1);
  if (number.kind == Scalar::Kind::unset) {
    core_.error_if_reached(Rule::queue, "the queue has no buffers; it needs InitBuffer first");
    return nullptr;
  }
  for (std::size_t i = 0; i < queues_.size(); ++i) {
    Queue& queue = queues_[i];
    const auto own = static_cast<std::int64_t>((i + 1) << kMemoryBits);
    if (!number.may_equal(Scalar::constant(own | static_cast<int>(queue.memory)))) continue;
    core_.count(queue.queued) = Range::anything();
    core_.count(queue.busy) = Range::anything();
    queue.is_dequeued = queue.is_released = true;
  }
  return nullptr;
}

void Buffers::give_tensor(const Queue* queue) const {
  const SpanView tensor(core_.now->result);
  const Scalar& number = core_.argument(1).value();
  if (queue != nullptr) {
    tensor.set(queue->memory, queue->address, queue->bytes);
  } else if (number.kind == Scalar::Kind::number && number.known >= kMemoryBits) {
    tensor.set(static_cast<Memory>(number.bits % (1 << kMemoryBits)),
               Scalar::multiple_of(ascend::kAccumulatorAlignment), {});
  }
}

void Buffers::fault(Queue& queue, std::string message) {
  if (queue.is_faulty) return;
  queue.is_faulty = core_.now->is_certain;
  core_.error_if_reached(Rule::queue, std::move(message));
}

void Buffers::check_owner(const Queue& queue) {
  const SpanView tensor(core_.argument(2));
  if (tensor.memory().value_or(queue.memory) == queue.memory &&
      tensor.begin().may_equal(queue.address)) {
    return;
  }
  if (!tensor.begin().number()) return;
  core_.error(Rule::queue, "the tensor did not come from this queue");
  for (Queue& other : queues_) other.is_faulty = true;
}

void Buffers::allocate() {
  Queue* queue = find_queue();
  give_tensor(queue);
  if (queue == nullptr) return;
  if (queue->buffers && core_.count(queue->busy).least >= *queue->buffers) {
    fault(*queue, fmt::format("no buffer of the queue is free, which is a deadlock: it has {}, and "
                              "FreeTensor gives them back",
                              *queue->buffers));
  }
  core_.count(queue->busy).add(1);
  if (core_.now->is_repeated && core_.now->is_certain)
    queue->repeated_allocation = core_.now->trace;
}

void Buffers::enqueue() {
  Queue* queue = find_queue();
  if (queue == nullptr) return;
  check_owner(*queue);
  if (core_.count(queue->queued).least >= queue->depth)
    fault(*queue, fmt::format("the queue is full: its depth is {}", queue->depth));
  core_.count(queue->queued).add(1);
  queue->last_enqueue = core_.now->trace;
}

void Buffers::dequeue() {
  Queue* queue = find_queue();
  give_tensor(queue);
  if (queue == nullptr) return;
  if (core_.count(queue->queued).most <= 0)
    fault(*queue, "the queue is empty, which is a deadlock: no EnQue comes before this DeQue");
  core_.count(queue->queued).add(-1);
  queue->is_dequeued = true;
}

void Buffers::release() {
  Queue* queue = find_queue();
  if (queue == nullptr) return;
  check_owner(*queue);
  core_.count(queue->busy).add(-1);
  queue->is_released = true;
}

void Buffers::counts() {
  const Queue* queue = find_queue();
  if (queue == nullptr) return;
  if (const Range queued = core_.count(queue->queued); queued.is_exact())
    core_.now->result["queued"].value() = Scalar::constant(queued.least);
  if (const Range busy = core_.count(queue->busy); busy.is_exact() && queue->buffers)
    core_.now->result["idle"].value() = Scalar::constant(*queue->buffers - busy.least);
}

void Buffers::pointer() const {
  const SpanView tensor(core_.argument(1));
  Scalar address = tensor.address();
  if (address.kind == Scalar::Kind::number && tensor.memory())
    address.space = static_cast<std::uint8_t>(*tensor.memory()) + 1;
  core_.now->result.value() = address;
}

// bisheng refuses a pointer of another address space, so one that is not known is in the right one.
void Buffers::span_at() {
  const auto wanted = static_cast<Memory>(core_.argument(1).number().value());
  Scalar address = core_.argument(2).value();
  if (const Memory actual = memory_of(address).value_or(wanted); actual != wanted) {
    core_.error(Rule::data_path,
                fmt::format("{} takes a pointer to {} here, and this one points to {}",
                            core_.callee(), name_of(wanted), name_of(actual)));
    address = Scalar::constant(0);
  }
  SpanView(core_.now->result).set_raw(wanted, address);
}

void Buffers::reach(const SpanView& pointer, std::optional<std::int64_t> bytes) {
  const Memory memory = *pointer.memory();
  Budget& budget = budgets_[static_cast<int>(memory)];
  const auto address = pointer.address().number();
  if ((!address || !bytes) && budget.unknown_reach.empty()) budget.unknown_reach = core_.now->trace;
  const bool is_first_turn = budget.raw_calls.insert(core_.now->trace).second;
  if (!address) return;
  const auto capacity = static_cast<std::int64_t>(budget.layout.capacity);
  const std::int64_t end = std::min(*address, Range::kEndless) + bytes.value_or(0);
  if (*address < 0) {
    core_.error_if_reached(Rule::capacity,
                           fmt::format("{} starts {} bytes before {}", core_.callee(),
                                       with_commas(-pointer.address().bits), name_of(memory)));
  } else if (end > capacity) {
    if (budget.has_overrun) return;  // Each turn of a loop would say it again.
    std::string message = fmt::format("{} overflows by {} bytes: {} ends at byte {}, and {} has {}",
                                      name_of(memory), with_commas(end - capacity), core_.callee(),
                                      with_commas(end), core_.chip.target, with_commas(capacity));
    // A loop's later turns may lie behind a condition that never holds, but not its first.
    budget.has_overrun = core_.now->is_certain || is_first_turn;
    budget.has_overrun ? core_.error(Rule::capacity, std::move(message))
                       : core_.error_if_reached(Rule::capacity, std::move(message));
  } else if (std::cmp_greater(end, budget.reached)) {
    budget.reached = end;
    budget.farthest = core_.now->trace;
    budget.is_farthest_certain = core_.now->is_certain;
  }
}

void Buffers::run_vector_function(bool has_threads) {
  if (!core_.issues(Unit::vector)) return;
  note_work(core_.block.flow.vector_work, core_.callee());
  if (has_threads && first_simt_call_.empty()) first_simt_call_ = core_.now->trace;
  for (const Record& argument : core_.now->arguments) {
    const auto memory = argument.shape == nullptr ? memory_of(argument.value()) : std::nullopt;
    // An integer may carry a GM address anywhere, so only the on-chip memories are told apart.
    if (!memory || memory == Memory::gm || memory == Memory::ub) continue;
    core_.error(Rule::data_path,
                fmt::format("{} gets a pointer to {}, which the vector unit cannot reach; {}",
                            core_.callee(), name_of(*memory),
                            route_between(core_.chip, *memory, Memory::ub)));
  }
}

void Buffers::add_raw_accesses(Budget& budget) {
  Fill& fill = budget.fullest;
  if (budget.reached > fill.used) {
    fill.buffers.push_back({"raw pointers", fill.used, 1, budget.reached - fill.used,
                            budget.farthest.empty() ? Place{} : budget.farthest.back()->place});
    fill.used = budget.reached;
    fill.is_exact = false;  // Vector functions may reach further.
  }
  const std::uint64_t beside_threads = fill.capacity - kSimtCacheBytes;
  if (fill.memory == Memory::ub && !first_simt_call_.empty() && budget.reached > beside_threads &&
      budget.is_farthest_certain) {
    core_.block.report(
        Severity::error, Rule::capacity, budget.farthest,
        fmt::format("UB overflows by {} bytes: this ends at byte {}, and SIMT code leaves {}",
                    with_commas(budget.reached - beside_threads), with_commas(budget.reached),
                    with_commas(beside_threads)),
        {{first_simt_call_.back()->place,
          "this function's threads take 32 KiB of UB as their cache"}});
  } else if (!budget.unknown_reach.empty() && !budget.has_overrun) {
    core_.block.report(
        Severity::unchecked, Rule::capacity, budget.unknown_reach,
        fmt::format("whether the raw pointers stay within {} depends on run-time values; the known "
                    "accesses reach {} of its {} bytes",
                    name_of(fill.memory), with_commas(budget.reached), with_commas(fill.capacity)));
  }
}

void Buffers::add_arrays(Budget& budget) {
  Fill& fill = budget.fullest;
  for (const SharedArray& array : core_.block.signature.shared) {
    if (array.bytes == 0) continue;
    fill.buffers.push_back({array.name, fill.used, 1, array.bytes, array.place});
    fill.used += array.bytes;
    if (fill.used <= fill.capacity || !budget.overflow.empty()) continue;
    first_array_over_.place = array.place;
    budget.overflow = {&first_array_over_};
  }
}

void Buffers::report_budget(const Budget& budget) {
  const Fill& fill = budget.fullest;
  const char* name = name_of(fill.memory);
  if (budget.overflow.empty()) {
    if (budget.doubt.empty()) return;
    return core_.block.report(
        Severity::unchecked, Rule::capacity, budget.doubt,
        fmt::format("whether the buffers fit in {} depends on run-time values; those that are "
                    "constant take {} of its {} bytes",
                    name, with_commas(fill.used), with_commas(fill.capacity)));
  }
  std::vector<Note> notes;
  for (const Buffer& buffer : fill.buffers) {
    if (buffer.bytes == 0 || notes.size() == kListedBuffers) continue;
    notes.push_back(
        {buffer.place, fmt::format("{} takes {}{} bytes", buffer.name,
                                   buffer.count > 1 ? fmt::format("{} x ", buffer.count) : "",
                                   with_commas(buffer.bytes))});
  }
  core_.block.report(
      Severity::error, Rule::capacity, budget.overflow,
      fmt::format("{} overflows by {}{} bytes: the buffers take {}, and {} has {}", name,
                  fill.is_exact ? "" : "at least ", with_commas(fill.used - fill.capacity),
                  with_commas(fill.used), core_.chip.target, with_commas(fill.capacity)),
      std::move(notes));
}

void Buffers::finish(std::vector<Counts>& exits) {
  std::vector<Fill>& fills = core_.block.flow.fills;
  for (Budget& budget : budgets_) {
    keep_fuller(budget.fullest, budget.layout);
    if (budget.fullest.memory == Memory::ub && core_.unit == Unit::vector) add_arrays(budget);
    report_budget(budget);
    add_raw_accesses(budget);
    if (budget.fullest.memory == Memory::gm) continue;
    const auto known = std::ranges::find(fills, budget.fullest.memory, &Fill::memory);
    known == fills.end() ? fills.push_back(budget.fullest) : keep_fuller(*known, budget.fullest);
  }

  for (const Queue& queue : queues_) {
    if (queue.is_faulty) continue;
    const bool is_left =
        std::ranges::any_of(exits, [&](Counts& counts) { return counts[queue.queued].least > 0; });
    if (!queue.last_enqueue.empty() && (is_left || !queue.is_dequeued)) {
      core_.block.error_unless_lost(Rule::queue, queue.last_enqueue,
                                    "no DeQue takes this tensor, so the queue's flag stays set");
    } else if (!queue.repeated_allocation.empty() && !queue.is_released) {
      core_.block.error_unless_lost(
          Rule::queue, queue.repeated_allocation,
          "this loop runs out of buffers, which is a deadlock: no FreeTensor gives them back");
    }
  }
}

}  // namespace stoker::check

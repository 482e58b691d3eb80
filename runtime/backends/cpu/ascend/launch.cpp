#include "runtime/backends/cpu/ascend/launch.hpp"

#include <algorithm>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/backends/cpu/ascend/c_api/threads.hpp"
#include "runtime/backends/cpu/ascend/cross_core.hpp"
#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/instruction.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"
#include "runtime/backends/cpu/ascend/queues.hpp"
#include "runtime/backends/cpu/common/fiber.hpp"

namespace stoker::ascend {
namespace {

using backends::cpu::Fiber;
using backends::cpu::Grid;
using backends::cpu::Range;

constexpr std::size_t kListedWaits = 6;
constexpr std::uint32_t kMaxSpins = 1 << 24;  // With no other call to the model between.
constexpr unsigned kChecksPerSlice = 256;     // Of its loops, before a busy core lets others run.

// A core that has started and not ended.
struct Task {
  Task(Setup& setup, std::shared_ptr<BlockMemories> of_block, std::int64_t block, Unit unit,
       unsigned sub_block)
      : memories(std::move(of_block)), core(setup, *memories, block, unit, sub_block) {}

  // The core's own, or that of the SIMT thread which it is running.
  Fiber& running_fiber() const {
    return threads.running() != nullptr ? *threads.running() : *fiber;
  }

  std::shared_ptr<BlockMemories> memories;
  Core core;
  Queues queues{core};
  std::unique_ptr<Fiber> fiber;
  Threads threads;
  // What the running vector function's own code reads and writes counts as this one instruction.
  std::optional<Instruction> vector_function;
  Site last_call = {};
  std::optional<CrossCoreFlags::Wait> wait;
  Site wait_site = {};
  bool paused = false;  // In a loop, to let other cores run.
  unsigned loop_checks = 0;
  std::vector<std::byte> dynamic_ub;  // Its bytes while another core runs.
};

// A binary binds its `extern __ubuf__` arrays once for each thread. So each core's bytes are copied
// to this one address while it runs.
std::byte* running_dynamic_ub() {
  struct alignas(kBlockBytes) Block {
    std::byte bytes[kBlockBytes];
  };
  constexpr unsigned kBytes = std::ranges::max(kChips, {}, &Chip::dynamic_ub).dynamic_ub;
  thread_local const auto memory = std::make_unique_for_overwrite<Block[]>(kBytes / kBlockBytes);
  return reinterpret_cast<std::byte*>(memory.get());
}

// Each core is a fiber, which runs until it ends, waits for another core or has looped for long. A
// fiber that faults or is left waiting is dropped without unwinding, so no frame on it may own
// anything at that point.
class Scheduler final : public RawMachine {
 public:
  Scheduler(const Chip& chip, unsigned traits, Grid& grid)
      : RawMachine(), grid_(grid), setup_{chip, traits, grid.config.grid.x, grid.bounds} {
    shared = running_dynamic_ub();
    shared_bytes = grid.config.shared_bytes;
    fail = [](Block* block, const Site* site) { static_cast<Scheduler*>(block)->abort(*site); };
    is_local = [](Block* block, const void* address) {
      return static_cast<Scheduler*>(block)->running_->running_fiber().holds(address);
    };
  }

  // Returns the cores that the kernel's body asked for, if the launch has to start again.
  std::optional<unsigned> run_blocks() {
    const backends::cpu::CheckedWrites checked(
        grid_.bounds, [this](std::uintptr_t address) { return local_memory_at(address); });
    grid_.descriptor.enter(this);
    for (std::int64_t block = 0; block < setup_.blocks && !stopped_; ++block) {
      const auto memories = std::make_shared<BlockMemories>();
      for (const Unit unit : {Unit::cube, Unit::vector}) {
        for (unsigned i = 0; i < setup_.cores(unit); ++i) {
          tasks_.emplace_back(setup_, memories, block, unit, i);
        }
      }
      run_ready(block + 1 < setup_.blocks);
    }
    grid_.descriptor.enter(nullptr);
    if (!stopped_) finish();
    return redeclared_;
  }

  Identity identity() override {
    const Unit unit = setup_.is_declared() ? core().unit() : Unit::vector;
    return {core().block, setup_.blocks, core().sub_block, setup_.cores(unit)};
  }

  bool is_unit(const Site& site, Unit unit) override {
    return guarded(site, [&] {
      if (!setup_.is_declared())
        refuse("the kernel must say __vector__, __cube__ or __mix__(c, v)");
      return core().unit() == unit;
    });
  }

  STOKER_FIBER_FRAME void declare(const Site& site, unsigned cores) override {
    if (cores == (setup_.traits & trait::kCores)) return;
    guarded(site, [&] {
      if (setup_.is_declared()) refuse("the kernel is declared as another kind already");
      if (core().block != 0 || core().has_begun()) refuse("this must open the kernel's body");
    });
    redeclared_ = cores;
    stop();
  }

  STOKER_FIBER_FRAME void spin(const Site& site) override {
    if (spins_ > 0) ++core().idle_turns;
    if (++spins_ < kMaxSpins) return;
    report(site, "deadlock: it waits for memory to change, and no core that is running changes it");
    stop();
  }

  STOKER_FIBER_FRAME void check_loop(const Site& site) override {
    if (report_timeout(site)) stop();
    const bool is_waiting = std::exchange(core().idle_turns, 0) >= kTurnsPerCheck / 4;
    if (!is_waiting && ++running_->loop_checks % kChecksPerSlice != 0) return;
    if (core().vector_function) return;  // It counts as one instruction.
    if (!is_waiting) spins_ = setup_.polls = 0;
    running_->paused = true;
    running_->fiber->switch_to(home_);
  }

  int64_t cycles() override { return static_cast<int64_t>(loop_turns) + ++cycle_reads_; }

  Span place(const Site& site, Memory memory, uint64_t address, uint64_t bytes) override {
    return guarded(site, [&] { return core().place(memory, address, bytes); });
  }

  void* element(const Site& site, const Span& tensor, uint64_t offset, unsigned bytes,
                Use use) override {
    return guarded(site, [&]() -> void* {
      const Memory memory = tensor.valid && tensor.memory == Memory::gm ? Memory::gm : Memory::ub;
      check_tensor("the tensor", tensor, memory, std::min(bytes & -bytes, size_of(tensor.type)));
      if (memory == Memory::ub && !core().issues(Unit::vector)) {
        skipped_element_.assign(bytes, std::byte{});
        return skipped_element_.data();
      }
      Instruction instruction(core(), Pipe::s, site);
      const auto at = static_cast<std::int64_t>(offset);
      if (use == Use::write) return instruction.write(tensor, at, bytes);
      return const_cast<std::byte*>(instruction.read(tensor, at, bytes));
    });
  }

  void* pointer(const Site& site, const Span& tensor) override {
    return guarded(site, [&] {
      check_tensor("the tensor", tensor, tensor.memory, 1);
      core().place(tensor.memory, tensor.address, 0);
      return core().storage(tensor.memory, core().sub_block).bytes.data() + tensor.address;
    });
  }

  void open_pipe(const Site& site, void* pipe) override {
    guarded(site, [&] { queues().open(pipe); });
  }
  void reset_pipe(const Site& site, bool close) override {
    guarded(site, [&] { queues().reset(close); });
  }
  void* pipe(const Site& site) override {
    return guarded(site, [&] { return queues().pipe(); });
  }
  Span add_buffer(const Site& site, Memory memory, uint64_t bytes) override {
    return guarded(site, [&] { return queues().add_buffer(memory, bytes); });
  }
  int add_queue(const Site& site, int position, Route route, int depth, unsigned buffers,
                uint64_t bytes) override {
    return guarded(site,
                   [&] { return queues().add_queue(position, route, depth, buffers, bytes); });
  }
  Span allocate(const Site& site, int queue) override {
    return guarded(site, [&] { return queues().allocate(site, queue); });
  }
  void enqueue(const Site& site, int queue, const Span& tensor, const Route* instead) override {
    guarded(site, [&] { queues().enqueue(site, queue, tensor, instead); });
  }
  Span dequeue(const Site& site, int queue) override {
    return guarded(site, [&] { return queues().dequeue(site, queue); });
  }
  void release(const Site& site, int queue, const Span& tensor) override {
    guarded(site, [&] { queues().release(site, queue, tensor); });
  }
  QueueCounts counts(const Site& site, int queue) override {
    return guarded(site, [&] { return queues().counts(queue); });
  }
  int find_event(const Site& site, Pipe from, Pipe to, bool keep) override {
    return guarded(site, [&] { return queues().find_event(from, to, keep); });
  }
  void release_event(const Site& site, Pipe from, Pipe to, int id) override {
    guarded(site, [&] { queues().release_event(from, to, id); });
  }

  void set_flag(const Site& site, Pipe from, Pipe to, int id) override {
    guarded(site, [&] {
      if (core().issues(from) && core().issues(to)) core().pipeline.set_flag(site, from, to, id);
    });
  }
  void wait_flag(const Site& site, Pipe from, Pipe to, int id) override {
    guarded(site, [&] {
      if (core().issues(from) && core().issues(to)) core().pipeline.wait_flag(from, to, id);
    });
  }
  void drain(const Site& site, Pipe pipe) override {
    guarded(site, [&] {
      core().pipeline.drain(pipe);
      if (pipe == Pipe::s) core().cache_is_fresh = true;
    });
  }
  void drain_all(const Site& site) override {
    guarded(site, [&] { core().pipeline.drain_all(); });
  }

  void set_cross_core(const Site& site, unsigned mode, Pipe pipe, unsigned id) override {
    guarded(site, [&] { cross_core_.set(core(), site, mode, pipe, id); });
  }
  STOKER_FIBER_FRAME void wait_cross_core(const Site& site, unsigned mode, Pipe pipe,
                                          unsigned id) override {
    wait_for(site, guarded(site, [&] { return cross_core_.prepare_wait(core(), mode, pipe, id); }));
  }
  STOKER_FIBER_FRAME void sync_all(const Site& site, bool vector_only) override {
    wait_for(site, guarded(site, [&] {
               return cross_core_.arrive_at_barrier(core(), site, vector_only);
             }));
  }

  void set_mask(uint64_t high, uint64_t low) override { core().mask = {low, high}; }
  void set_mask_counts(bool counts) override { core().mask_counts = counts; }
  void set_padding(uint64_t bits) override { core().padding = bits; }
  void set_atomic(Function function, Type type) override {
    core().atomic = function;
    core().atomic_type = type;
  }
  const uint16_t* merged() override { return core().merged.data(); }

  void run(const Site& site, const VectorCall& call) override { issue(site, call); }
  void run(const Site& site, const ShuffleCall& call) override { issue(site, call); }
  void run(const Site& site, const ReduceCall& call) override { issue(site, call); }
  void run(const Site& site, const SortCall& call) override { issue(site, call); }
  void run(const Site& site, const MergeCall& call) override { issue(site, call); }
  void run(const Site& site, const ExtractCall& call) override { issue(site, call); }
  void run(const Site& site, const CopyCall& call) override { issue(site, call); }
  void run(const Site& site, const NzCopyCall& call) override { issue(site, call); }
  void run(const Site& site, const LoadCall& call) override { issue(site, call); }
  void run(const Site& site, const FillCall& call) override { issue(site, call); }
  void run(const Site& site, const MmadCall& call) override { issue(site, call); }
  void run(const Site& site, const FixpipeCall& call) override { issue(site, call); }
  void run(const Site& site, const CompactCall& call) override { issue(site, call); }

  uint64_t ub_start() override {
    if (core().unit() == Unit::cube) return 0;
    return guarded({"a cast to a pointer into UB"}, [&] {
      return reinterpret_cast<uint64_t>(core().storage(Memory::ub, core().sub_block).bytes.data());
    });
  }
  void* ub_array(const Site& site, unsigned declaration, uint64_t bytes) override {
    return guarded(site, [&] { return core().ub_array(declaration, bytes, shared_bytes); });
  }
  Span span_at(const Site& site, Memory memory, const void* pointer) override {
    return guarded(site, [&] { return core().span_at(memory, pointer); });
  }

  STOKER_FIBER_FRAME void observe(const void* address, uint64_t bytes, bool writes) override {
    if (!is_shared_with_pipes(address)) return;
    const Site last = running_->last_call;
    const Site site = core().vector_function.value_or(Site{
        last.file != nullptr ? "scalar code after the call" : "scalar code", last.file, last.line});
    const std::uint32_t spins = spins_;  // A loop that only reads memory may still be stuck.
    access(site, address, [&](Instruction& instruction, const Span& span) {
      const auto size = static_cast<std::int64_t>(bytes);
      writes ? instruction.write(span, 0, size) : instruction.read(span, 0, size);
    });
    spins_ = spins;
  }
  void observe_atomic(const Site& site, const void* address, uint64_t bytes) override {
    if (!is_shared_with_pipes(address)) return;
    access(site, address, [&](Instruction& instruction, const Span& span) {
      check_tensor("the address", span, span.memory, bytes);
      instruction.update(span, static_cast<std::int64_t>(bytes));
    });
  }

  CopyRegisters& copy_registers() override { return core().copy_registers; }
  // DeepGEMM's kernels, which run on the chip, end with such flags set.
  void notify(const Site& site, Pipe from, Pipe to, int id) override {
    guarded(site, [&] {
      if (core().issues(from) && core().issues(to))
        core().pipeline.set_flag(site, from, to, id, false);
    });
  }
  void lock(const Site& site, Pipe pipe, int id, bool waits) override {
    guarded(site, [&] {
      if (core().issues(pipe)) core().pipeline.lock(site, pipe, id, waits);
    });
  }
  void unlock(const Site& site, Pipe pipe, int id) override {
    guarded(site, [&] {
      if (core().issues(pipe)) core().pipeline.unlock(pipe, id);
    });
  }

  bool enter_vector_function(const Site& site) override {
    return guarded(site, [&] {
      if (core().vector_function)
        refuse("a vector function can call only __simd_callee__ or __simt_callee__ functions");
      if (!core().issues(Unit::vector)) return false;
      core().vector_function = site;
      running_->vector_function.emplace(core(), Pipe::v, site);
      return true;
    });
  }
  void leave_vector_function() override {
    core().vector_function.reset();
    running_->vector_function.reset();
  }
  STOKER_FIBER_FRAME void sync_threads(const Site& site) override {
    guarded(site, [&]() STOKER_FIBER_FRAME { running_->threads.wait_at_barrier(); });
  }
  STOKER_FIBER_FRAME void meet(const Site& site, WarpCall& call) override {
    guarded(site, [&]() STOKER_FIBER_FRAME { running_->threads.meet(site, call); });
  }
  STOKER_FIBER_FRAME void run(const Site& site, const ThreadsCall& call) override {
    guarded(site, [&]() STOKER_FIBER_FRAME { running_->threads.run(*running_->fiber, call); });
  }

  void run(const Site& site, const BurstCall& call) override { issue(site, call); }
  void run(const Site& site, const ScalesCall& call) override { issue(site, call); }
  void run(const Site& site, const ScaledMmadCall& call) override { issue(site, call); }
  void run(const Site& site, const RegisterCall& call) override { issue(site, call); }
  void run(const Site& site, const TransferCall& call) override { issue(site, call); }

 private:
  Core& core() { return running_->core; }
  Queues& queues() { return running_->queues; }

  std::optional<Range> local_memory_at(std::uintptr_t address) {
    const auto is_there = [&](const Range& range) { return range.holds({address, address + 1}); };
    for (const Range range : {running_->running_fiber().stack(), running_->fiber->stack(),
                              Range::of(shared, shared_bytes),
                              Range::of(skipped_element_.data(), skipped_element_.size())}) {
      if (is_there(range)) return range;
    }
    BlockMemories& memories = *running_->memories;
    for (const auto group :
         {std::span<Storage>(memories.ub), std::span<Storage>(memories.of_cube)}) {
      for (const Storage& storage : group) {
        const Range range = Range::of(storage.bytes.data(), storage.bytes.size());
        if (is_there(range)) return range;
      }
    }
    return std::nullopt;
  }

  // Whether the address is in UB or GM, and not in the kernel's variables or in the model itself.
  bool is_shared_with_pipes(const void* pointer) {
    if (running_ == nullptr) return false;
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    return core().is_near_ub(pointer) || (pointer != this && !local_memory_at(address) &&
                                          !grid_.bounds.object.memory_at(address));
  }

  // For what a kernel's own code does through a pointer.
  template <typename Action>
  STOKER_FIBER_FRAME void access(const Site& site, const void* address, const Action& action) {
    guarded(site, [&] {
      const bool in_ub = core().is_near_ub(address);
      if (!in_ub && reinterpret_cast<std::uintptr_t>(address) < kOffsetLimit) {
        refuse(
            "out of bounds: a kernel's own code can reach only GM and a vector core's UB, and a "
            "pointer into UB must come from a cast that spells out __ubuf__");
      }
      if (in_ub && !core().issues(Unit::vector)) refuse("a cube core has no UB");
      std::optional<Instruction> scalar;
      action(running_->vector_function ? *running_->vector_function
                                       : scalar.emplace(core(), Pipe::s, site),
             core().span_at(in_ub ? Memory::ub : Memory::gm, address));
    });
  }

  template <typename Call>
  void issue(const Site& site, const Call& call) {
    guarded(site, [&] { execute(core(), site, call); });
  }

  // No exception passes through the kernel's frames.
  template <typename Action>
  STOKER_FIBER_FRAME auto guarded(const Site& site, const Action& action) -> decltype(action()) {
    spins_ = 0;
    if (site.file != nullptr && !core().vector_function) running_->last_call = site;
    try {
      return action();
    } catch (const Fault& fault) {
      report(fault.site.value_or(site), fault.what());
    } catch (const std::exception& error) {
      report(site, error.what());
    }
    stop();
  }

  void report(const Site& site, std::string_view problem) {
    std::string text = site.file != nullptr ? place_of(site) + ": " : "";
    text += site.what;
    if (running_ != nullptr) {
      // The call itself is often in a library's header.
      if (const auto& function = core().vector_function; function && function->file != site.file) {
        text += fmt::format(" of {} at {}", function->what, place_of(*function));
      }
      text += " in " + setup_.describe(core().id);
    }
    grid_.fail(problem.empty() ? text : fmt::format("{}: {}", text, problem));
  }

  bool report_timeout(const Site& site) {
    const auto error = grid_.timeout();
    if (error) report(site, *error);
    return error.has_value();
  }

  STOKER_FIBER_FRAME void abort(const Site& site) {
    report(site, {});
    stop();
  }

  [[noreturn]] STOKER_FIBER_FRAME void stop() {
    stopped_ = true;
    running_->running_fiber().switch_to(home_);
    __builtin_unreachable();
  }

  STOKER_FIBER_FRAME void wait_for(const Site& site,
                                   const std::optional<CrossCoreFlags::Wait>& wait) {
    if (!wait) return;
    if (!cross_core_.is_ready(*wait)) {
      running_->wait = wait;
      running_->wait_site = site;
      running_->fiber->switch_to(home_);
    }
    guarded(site, [&] { cross_core_.take(core(), *wait); });
  }

  STOKER_FIBER_FRAME static void run_core(void* scheduler) {
    Scheduler& self = *static_cast<Scheduler*>(scheduler);
    self.grid_.descriptor.invoke(self.grid_.function, self.grid_.arguments);
    self.guarded({"the kernel's end", nullptr, 0}, [&] {
      self.queues().check_drained();
      self.core().pipeline.check_flags_taken();
    });
    self.running_->fiber->switch_to(self.home_);
  }

  // Until every core has ended or waits for a flag that is not set. Paused cores let later blocks
  // start, as long as the chip has room for them.
  void run_ready(bool blocks_remain) {
    const std::size_t room = std::size_t{setup_.resident_blocks()} *
                             (setup_.cores(Unit::cube) + setup_.cores(Unit::vector));
    while (!stopped_) {
      const auto task = std::ranges::find_if(tasks_, [&](const Task& t) {
        return !t.paused && (!t.wait || cross_core_.is_ready(*t.wait));
      });
      if (task == tasks_.end()) {
        if (std::ranges::none_of(tasks_, &Task::paused)) return;
        if (blocks_remain && tasks_.size() < room) return;
        for (Task& t : tasks_) t.paused = false;
        continue;
      }
      if (!task->fiber) {
        task->fiber = spare_ ? std::move(spare_) : std::make_unique<Fiber>(task->core.id);
        task->fiber->reset(run_core, this);
        task->dynamic_ub.assign(shared_bytes, kGarbage);
      }
      task->wait.reset();
      running_ = &*task;
      std::ranges::copy(task->dynamic_ub, running_dynamic_ub());
      home_.switch_to(*task->fiber);
      std::copy_n(running_dynamic_ub(), shared_bytes, task->dynamic_ub.begin());
      running_ = nullptr;
      if (task->wait || task->paused) continue;
      spare_ = std::move(task->fiber);
      tasks_.erase(task);
    }
  }

  void finish() {
    if (!tasks_.empty()) return report_deadlock();
    try {
      cross_core_.check_all_taken();
    } catch (const Fault& fault) {
      report(*fault.site, fault.what());
    }
  }

  void report_deadlock() {
    std::vector<std::string> waits;
    for (const Task& task : tasks_) {
      if (waits.size() == kListedWaits) {
        waits.push_back(fmt::format("and {} more", tasks_.size() - kListedWaits));
        break;
      }
      const std::string what =
          task.wait->at_barrier ? "the others" : fmt::format("flag {}", task.wait->counter.id);
      waits.push_back(fmt::format("{} waits for {} at {}", setup_.describe(task.core.id), what,
                                  place_of(task.wait_site)));
    }
    report(tasks_.front().wait_site,
           "deadlock: no core is left to set an unmatched cross-core flag; " + join(waits, ", "));
  }

  Grid& grid_;
  Setup setup_;
  CrossCoreFlags cross_core_{setup_};
  Fiber home_;
  std::unique_ptr<Fiber> spare_;
  std::list<Task> tasks_;
  Task* running_ = nullptr;
  bool stopped_ = false;
  std::uint32_t spins_ = 0;
  std::int64_t cycle_reads_ = 0;
  std::optional<unsigned> redeclared_;
  std::vector<std::byte> skipped_element_;  // A cube core's scalar accesses to UB go here.
};

}  // namespace

void launch(const Chip& chip, Grid& grid) {
  unsigned traits = grid.descriptor.traits.flavour;
  for (;;) {
    const bool mix = (traits & trait::kCubeCore) != 0 && (traits & trait::kVectorCores) != 0;
    if (mix && grid.config.grid.x > chip.cube_cores) {
      throw InputError(
          fmt::format("a mix kernel has at most {} blocks on {}, one for each cube "
                      "core, not {}",
                      chip.cube_cores, chip.target, grid.config.grid.x));
    }
    const auto cores = Scheduler(chip, traits, grid).run_blocks();
    if (!cores) return;
    traits |= *cores;
  }
}

}  // namespace stoker::ascend

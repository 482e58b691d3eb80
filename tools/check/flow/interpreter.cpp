#include "tools/check/flow/interpreter.hpp"

#include <algorithm>
#include <utility>

namespace stoker::check {
namespace {

using Kind = Node::Kind;

// In nodes evaluated. One call of the Ascend C API takes a few hundred.
constexpr std::uint64_t kUnrollingSteps = 2'000'000;
constexpr std::uint64_t kLeastLoopSteps = 4'000;
constexpr std::uint64_t kMaxSteps = 60'000'000;
constexpr int kMaxRecursion = 8;
constexpr std::size_t kMaxCells = 1 << 20;

struct State {
  // Makes this hold for `other` too, and says whether that changed it. With `widen`, a count that
  // grows is taken to grow for ever.
  bool absorb(const State& other, bool widen = false) {
    if (!other.is_alive) return false;
    if (!is_alive) {
      *this = other;
      return true;
    }
    bool changed = false;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (cells[i] == other.cells[i]) continue;
      const Scalar both = merge(cells[i], other.cells[i]);
      changed |= both != std::exchange(cells[i], both);
    }
    const std::vector<Range>& theirs = other.counts.all;
    for (std::size_t i = 0; i < std::max(counts.all.size(), theirs.size()); ++i) {
      const Range more = i < theirs.size() ? theirs[i] : Range{};
      Range& range = counts[i];
      changed |= more.least < range.least || more.most > range.most;
      if (more.least < range.least) range.least = widen ? -Range::kEndless : more.least;
      if (more.most > range.most) range.most = widen ? Range::kEndless : more.most;
    }
    return changed;
  }

  // The same, and marks `other` as ended. Its cells must not be read afterwards.
  void take(State& other) {
    if (!is_alive && other.is_alive) return std::swap(*this, other);
    absorb(other);
    other.is_alive = false;
  }

  bool is_alive = false;
  std::vector<Scalar> cells;
  Counts counts;
};

// The paths that have jumped to one place, and wait for the others to get there.
struct Landing {
  State state;
  Scalar value{.kind = Scalar::Kind::unset};
  int jumps = 0;
};

struct Frame {
  const Routine* function;
  const Frame* caller;
  std::size_t base;
  Landing returns;
  Landing* breaks = nullptr;
  Landing* continues = nullptr;
};

struct TooLong {};

class Interpreter {
 public:
  Interpreter(const Program& program, Machine& machine) : program_(program), machine_(machine) {}

  std::vector<Counts> run(const Entry& entry, std::span<const Scalar> arguments) {
    state_.cells.assign(Program::kRegisterCells, Scalar::constant(0));
    std::vector<Scalar> first(Routine::kFirstParameter);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      first.push_back(entry.struct_cells[i] == 0 ? arguments[i]
                                                 : Scalar::address(state_.cells.size()));
      state_.cells.resize(state_.cells.size() + entry.struct_cells[i]);
    }
    try {
      invoke(*entry.function, first);
    } catch (const TooLong&) {
      machine_.lose_track(trace_, "the rest of the kernel, which has too many paths");
      return {};
    }
    if (state_.is_alive) exits_.push_back(state_.counts);
    return exits_;
  }

 private:
  Scalar evaluate(const Node& node) {
    ++steps_;
    const auto operand = [&](std::size_t i) { return evaluate(*node.operands[i]); };
    switch (node.kind) {
      case Kind::constant:
      case Kind::label:
        return node.value;
      case Kind::local:
        return Scalar::address(frame_->base + node.size);
      case Kind::offset:
      case Kind::decay:
        return part_of(operand(0), node);
      case Kind::advance: {
        const Scalar pointer = operand(0);
        return advance(pointer, operand(1), node.size, node.bytes);
      }
      case Kind::locate: {
        Scalar address = operand(0);
        if (address.kind == Scalar::Kind::number) address.space = node.value.space;
        return address;
      }
      case Kind::load:
        return load(operand(0), 0);
      case Kind::store: {
        const Scalar value = operand(1);
        const Scalar to = operand(0);
        store(to, 0, value);
        return to;
      }
      case Kind::copy: {
        const Scalar from = operand(1);
        const Scalar to = operand(0);
        for (std::uint32_t i = 0; i < node.size; ++i) store(to, i, load(from, i));
        return to;
      }
      case Kind::fill: {
        const Scalar to = operand(0);
        for (std::uint32_t i = 0; i < node.size; ++i) store(to, i, node.value);
        return to;
      }
      case Kind::compute: {
        const Scalar left = operand(0);
        return compute(node.op, left, operand(1), node.type);
      }
      case Kind::convert:
        return convert(operand(0), node.type);
      case Kind::sequence: {
        Scalar last;
        for (std::size_t i = 0; i < node.operands.size() && state_.is_alive; ++i) last = operand(i);
        return last;
      }
      case Kind::choose:
        return choose(node);
      case Kind::call:
        return call(node);
      case Kind::machine:
        return call_machine(node);
      default:
        transfer_control(node);
        return {};
    }
  }

  void transfer_control(const Node& node) {
    if (!state_.is_alive) return;
    switch (node.kind) {
      case Kind::loop:
      case Kind::loop_body_first:
        return loop(node);
      case Kind::select:
        return select(node);
      case Kind::leave:
        return jump(*frame_->breaks);
      case Kind::next:
        return jump(*frame_->continues);
      case Kind::give:
        return give(evaluate(*node.operands[0]));
      case Kind::lost:
        return lose_track(node, node.text);
      default:
        state_.is_alive = false;
    }
  }

  static Scalar part_of(Scalar pointer, const Node& node) {
    if (pointer.kind != Scalar::Kind::pointer)
      return pointer.kind == Scalar::Kind::argument ? pointer : Scalar{.space = pointer.space};
    pointer.may_be_null = false;
    pointer.count = std::max(1U, targets_of(pointer));
    if (node.kind == Kind::offset) {
      pointer.bits += static_cast<std::int32_t>(node.size);
      pointer.begin = pointer.end = 0;
    } else {
      pointer.begin = pointer.bits;
      pointer.end = pointer.bits + pointer.step * (pointer.count - 1) + node.size;
    }
    return pointer;
  }

  // A pointer may be one past its array's end, but nothing is read or written there.
  static std::uint32_t targets_of(const Scalar& pointer) {
    if (pointer.kind != Scalar::Kind::pointer) return 0;
    const std::uint64_t last = pointer.bits + std::uint64_t{pointer.step} * (pointer.count - 1);
    return pointer.count - (pointer.end != 0 && last >= pointer.end ? 1 : 0);
  }

  Scalar load(const Scalar& pointer, std::uint32_t offset) const {
    const std::uint32_t count = targets_of(pointer);
    Scalar value;
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t cell = pointer.bits + i * pointer.step + offset;
      const std::uint64_t constant = cell - Program::kFirstConstant;
      const Scalar one = cell < state_.cells.size()             ? state_.cells[cell]
                         : constant < program_.constants.size() ? program_.constants[constant]
                                                                : Scalar{};
      value = i == 0 ? one : merge(value, one);
    }
    return value;
  }

  void store(const Scalar& pointer, std::uint32_t offset, const Scalar& value) {
    const std::uint32_t count = targets_of(pointer);
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t cell = pointer.bits + i * pointer.step + offset;
      if (cell >= state_.cells.size()) return;
      state_.cells[cell] = count == 1 ? value : merge(state_.cells[cell], value);
    }
  }

  Scalar choose(const Node& node) {
    const std::optional<bool> condition = evaluate(*node.operands[0]).truth();
    if (!state_.is_alive) return {};
    if (condition) return evaluate(*node.operands[*condition ? 1 : 2]);

    ++doubts_;
    State other = state_;
    const Scalar first = evaluate(*node.operands[1]);
    std::swap(state_, other);
    const Scalar second = evaluate(*node.operands[2]);
    --doubts_;
    const Scalar value = !other.is_alive ? second : !state_.is_alive ? first : merge(first, second);
    state_.take(other);
    return value;
  }

  void jump(Landing& landing) {
    landing.state.take(state_);
    ++landing.jumps;
    ++doubts_;
  }

  void land(Landing& landing) {
    doubts_ -= std::exchange(landing.jumps, 0);
    state_.take(landing.state);
  }

  void give(const Scalar& value) {
    if (!state_.is_alive) return;
    if (frame_->caller == nullptr) {
      exits_.push_back(state_.counts);
      state_.is_alive = false;
      return;
    }
    frame_->returns.value = merge(frame_->returns.value, value);
    jump(frame_->returns);
  }

  void loop(const Node& node) {
    Landing breaks;
    Landing continues;
    Landing* const outer_breaks = std::exchange(frame_->breaks, &breaks);
    Landing* const outer_continues = std::exchange(frame_->continues, &continues);
    const std::uint64_t left = kUnrollingSteps - std::min(steps_, kUnrollingSteps);
    const std::uint64_t unroll_until = steps_ + std::max(kLeastLoopSteps, left / 16);
    const Node& condition = *node.operands[0];
    const bool was_repeated = is_repeated_;
    const auto returns = [&] { return frame_->returns.jumps + exits_.size(); };
    const std::size_t earlier_returns = returns();
    const std::size_t earlier_exits = exits_.size();
    bool may_have_left = false;  // By a return from the kernel, which then ends it as a break does.

    State ended;
    State start;  // Of every turn since unrolling stopped.
    for (bool tests = node.kind == Kind::loop; state_.is_alive; tests = true) {
      if (steps_ > kMaxSteps) throw TooLong();
      const std::optional<bool> goes_on = tests ? evaluate(condition).truth() : true;
      if (goes_on == false || !state_.is_alive) break;
      if (!goes_on) ended.absorb(state_);

      const bool has_way_out = breaks.jumps > 0 || returns() > earlier_returns;
      const bool is_endless = condition.kind == Kind::constant && has_way_out;
      if (start.is_alive || !goes_on || is_endless || steps_ > unroll_until) {
        std::fill(state_.cells.begin() + frame_->base + node.size, state_.cells.end(), Scalar{});
        is_repeated_ |= start.is_alive;
        if (!start.absorb(state_, true)) {
          state_.is_alive = false;
          break;
        }
        state_ = start;
      }
      evaluate(*node.operands[1]);
      land(continues);
      if (exits_.size() > earlier_exits && !std::exchange(may_have_left, true)) ++doubts_;
      if (state_.is_alive) evaluate(*node.operands[2]);
    }
    doubts_ -= may_have_left;
    state_.take(ended);
    land(breaks);
    is_repeated_ = was_repeated;
    frame_->breaks = outer_breaks;
    frame_->continues = outer_continues;
  }

  void select(const Node& node) {
    const Scalar value = evaluate(*node.operands[0]);
    const auto statements = std::span(node.operands).subspan(1);
    const bool has_match = value.number() && std::ranges::any_of(statements, [&](const Node* n) {
                             return n->kind == Kind::label && n->value == value;
                           });
    Landing breaks;
    Landing* const outer_breaks = std::exchange(frame_->breaks, &breaks);
    const State start = state_;
    state_.is_alive = false;
    bool has_default = false;
    doubts_ += !value.number();
    for (const Node* statement : statements) {
      if (statement->kind != Kind::label) {
        if (state_.is_alive) evaluate(*statement);
      } else if (!statement->value.number()) {
        has_default = true;
        if (!has_match) state_.absorb(start);
      } else if (statement->value.may_equal(value)) {
        state_.absorb(start);
      }
    }
    doubts_ -= !value.number();
    if (!has_default && !has_match) state_.absorb(start);
    land(breaks);
    frame_->breaks = outer_breaks;
  }

  Scalar call(const Node& node) {
    const std::size_t first = operands_.size();
    for (const Node* operand : node.operands) {
      const Scalar value = evaluate(*operand);
      operands_.push_back(value);
    }
    int depth = 0;
    for (const Frame* frame = frame_; frame != nullptr; frame = frame->caller)
      depth += frame->function == node.function;

    Scalar result;
    if (steps_ > kMaxSteps || state_.cells.size() > kMaxCells) throw TooLong();
    if (state_.is_alive && depth >= kMaxRecursion) {
      lose_track(node, "a recursion this deep");
    } else if (state_.is_alive) {
      if (node.site) trace_.push_back(node.site);
      result = invoke(*node.function, std::span(operands_).subspan(first));
      if (node.site) trace_.pop_back();
    }
    operands_.resize(first);
    return result;
  }

  Scalar invoke(const Routine& function, std::span<const Scalar> first) {
    Frame frame{&function, frame_, state_.cells.size()};
    state_.cells.insert(state_.cells.end(), first.begin(), first.end());
    state_.cells.resize(frame.base + function.cells);
    Frame* const caller = std::exchange(frame_, &frame);
    evaluate(*function.body);
    land(frame.returns);
    frame_ = caller;
    state_.cells.resize(frame.base);
    return frame.returns.value;
  }

  Scalar call_machine(const Node& node) {
    std::vector<Scalar> values;
    std::vector<Scalar> cells;
    std::vector<std::size_t> starts;
    values.reserve(node.operands.size());
    for (const Node* operand : node.operands) values.push_back(evaluate(*operand));
    if (!state_.is_alive) return {};
    for (std::size_t i = 0; i < values.size(); ++i) {
      starts.push_back(cells.size());
      if (node.shapes[i] == nullptr) cells.push_back(i == 0 ? Scalar{} : values[i]);
      for (std::uint32_t cell = 0; node.shapes[i] && cell < node.shapes[i]->cells; ++cell)
        cells.push_back(i == 0 ? Scalar{} : load(values[i], cell));
    }
    std::vector<Record> records;
    records.reserve(values.size());
    for (std::size_t i = 0; i < values.size(); ++i)
      records.push_back({node.shapes[i], cells.data() + starts[i]});

    std::vector<Scalar> written;
    if (node.site) trace_.push_back(node.site);
    machine_.call({node.text, std::span(records).subspan(1), records[0], state_.counts, trace_,
                   doubts_ == 0, is_repeated_, !exits_.empty(), written});
    if (node.site) trace_.pop_back();
    for (const Scalar& pointer : written) store(pointer, 0, {});
    for (std::uint32_t cell = 0; node.shapes[0] && cell < node.shapes[0]->cells; ++cell)
      store(values[0], cell, cells[cell]);
    return cells[0];
  }

  void lose_track(const Node& node, std::string_view what) {
    Trace trace = trace_;
    if (node.site) trace.push_back(node.site);
    machine_.lose_track(trace, what);
  }

  const Program& program_;
  Machine& machine_;
  State state_{.is_alive = true};
  Frame* frame_ = nullptr;
  std::vector<Scalar> operands_;  // Of the calls that are being made.
  Trace trace_;
  std::vector<Counts> exits_;
  std::uint64_t steps_ = 0;
  // The open branches on unknown conditions, and the jumps that have not landed.
  int doubts_ = 0;
  bool is_repeated_ = false;
};

}  // namespace

std::vector<Counts> interpret(const Program& program, const Entry& entry,
                              std::span<const Scalar> arguments, Machine& machine) {
  return Interpreter(program, machine).run(entry, arguments);
}

}  // namespace stoker::check

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.hpp"
#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/numbers.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"
#include "runtime/backends/cpu/ascend/walk.hpp"

namespace stoker::ascend {
namespace {

bool is_comparison(Function function) {
  return function >= Function::less && function <= Function::not_equal;
}
bool is_generator(Function function) {
  return function == Function::fill || function == Function::index;
}
bool reads_destination(Function function) {
  return function == Function::add_product || function == Function::scale_add;
}
bool is_unary(Function function) { return function >= Function::abs && function <= Function::cast; }

void check_cast(const Chip& chip, Type from, Type to, Rounding mode) {
  const Roundings modes = cast_modes(chip, from, to);
  if (modes.empty()) {
    refuse("{} does not support a cast from the dtype {} to {}", chip.target, name_of(from),
           name_of(to));
  }
  if (modes.has(mode)) return;
  std::vector<std::string> names;
  for (unsigned i = 0; i < std::size(kRoundingNames); ++i) {
    if (modes.has(static_cast<Rounding>(i))) names.emplace_back(kRoundingNames[i]);
  }
  refuse("{} does not support {} from {} to {}, only {}", chip.target, name_of(mode), name_of(from),
         name_of(to), join(names, ", "));
}

// The operands of one element-wise instruction.
class Elementwise {
 public:
  Elementwise(Core& core, const Site& site, const VectorCall& call, Type type)
      : call_(call),
        type_(type),
        instruction_(core, Pipe::v, site),
        walk_(core, call.lanes,
              std::max(size_of(type), is_comparison(call.function) ? 1 : size_of(result_type()))) {
    if (!is_generator(call.function))
      a_ = walk_.view(instruction_, "the source", call.a, Use::read);
    if (call.scalar != nullptr) {
      b_.start = static_cast<std::byte*>(const_cast<void*>(call.scalar));
    } else if (!is_unary(call.function)) {
      b_ = walk_.view(instruction_, "the second source", call.b, Use::read);
    }
  }

  void compare() {
    if (call_.lanes.form == Lanes::Form::count) {
      check_multiple("the count", call_.lanes.count, walk_.width());
    }
    std::vector<std::byte> bits(ceil_div(walk_.repeats() * walk_.width(), 8));
    for (std::int64_t repeat = 0; repeat < walk_.repeats(); ++repeat) {
      for (const unsigned lane : walk_.lanes(repeat)) {
        if (!holds(call_.function, type_, a_.at(repeat, lane), b_.at(repeat, lane))) continue;
        const std::int64_t index = repeat * walk_.width() + lane;
        bits[index / 8] |= std::byte{1} << index % 8;
      }
    }
    if (!bits.empty()) instruction_.store(call_.dst.span, 0, bits.data(), std::ssize(bits));
  }

  // A repeat reads all of its operands before it writes, and sees what earlier repeats wrote.
  void transform() {
    if (call_.function == Function::select) {
      check_tensor("the mask", call_.choice, Memory::ub);
      choices_ = instruction_.read(call_.choice, 0, ceil_div(choice_bits(), 8));
    }
    dst_ = walk_.view(instruction_, "the destination", call_.dst, Use::write);
    const unsigned size = size_of(result_type());
    std::array<std::byte, kRepeatBytes> results;
    for (std::int64_t repeat = 0; repeat < walk_.repeats(); ++repeat) {
      const auto lanes = walk_.lanes(repeat);
      for (const unsigned lane : lanes) produce(&results[lane * size], repeat, lane);
      for (const unsigned lane : lanes) {
        std::byte* to = dst_.at(repeat, lane);
        if (result_type() == Type::i4) {
          set_packed(Type::i4, *to, lane % 2, value_of(Type::i8, &results[lane]), Rounding::none);
        } else {
          std::memcpy(to, &results[lane * size], size);
        }
      }
    }
  }

 private:
  Type result_type() const { return call_.dst.span.type; }

  std::int64_t choice_bits() const {
    if (walk_.repeats() == 0) return 0;
    const std::int64_t last = call_.choice_repeats ? 0 : walk_.repeats() - 1;
    return last * walk_.width() + walk_.lanes(last).back() + 1;
  }

  bool is_chosen(std::int64_t bit) const {
    return (std::to_integer<int>(choices_[bit / 8]) >> bit % 8 & 1) != 0;
  }

  void produce(std::byte* result, std::int64_t repeat, unsigned lane) const {
    const std::byte* a = a_.at(repeat, lane);
    const std::byte* b = b_.at(repeat, lane);
    const std::int64_t index = repeat * walk_.width() + lane;
    switch (call_.function) {
      case Function::copy:
        std::memcpy(result, a, size_of(type_));
        break;
      case Function::fill:
        std::memcpy(result, b, size_of(type_));
        break;
      case Function::select:
        std::memcpy(result, is_chosen(call_.choice_repeats ? lane : index) ? a : b, size_of(type_));
        break;
      case Function::index:
        count_from(type_, result, b, index);
        break;
      case Function::cast:
        if (type_ == Type::i4) {
          set_value(result_type(), result, packed_value(type_, *a, lane % 2));
        } else {
          // transform() narrows a 4-bit result further.
          const Type to = result_type() == Type::i4 ? Type::i8 : result_type();
          convert(to, result, type_, a, call_.rounding);
        }
        break;
      default:
        compute(call_.function, result_type(), result, type_, a, b,
                reads_destination(call_.function) ? dst_.at(repeat, lane) : nullptr);
    }
  }

  const VectorCall& call_;
  Type type_;
  Instruction instruction_;
  Walk walk_;
  View a_;
  View b_;
  View dst_;
  const std::byte* choices_ = nullptr;
};

// Each of a repeat's eight elements fills a block.
void broadcast(Instruction& instruction, const ShuffleCall& call, unsigned size) {
  constexpr int kPerRepeat = kRepeatBytes / kBlockBytes;
  const std::byte* from = instruction.read(call.src, 0, call.count * kPerRepeat * size);
  for (std::int64_t i = 0; i < call.count * kPerRepeat; ++i) {
    const std::int64_t block =
        i / kPerRepeat * call.dst.repeat_stride + i % kPerRepeat * call.dst.block_stride;
    std::byte* to = instruction.write(call.dst.span, block * kBlockBytes, kBlockBytes);
    for (unsigned at = 0; at < kBlockBytes; at += size)
      std::memmove(to + at, from + i * size, size);
  }
}

void gather(Instruction& instruction, const ShuffleCall& call, unsigned size) {
  check_tensor("the tensor of offsets", call.offsets, Memory::ub);
  const std::byte* offsets = instruction.read(call.offsets, 0, call.count * 4);
  std::byte* to = instruction.write(call.dst.span, 0, call.count * size);
  for (std::int64_t i = 0; i < call.count; ++i) {
    const std::int64_t offset =
        call.base + static_cast<std::int64_t>(value_of(Type::u32, offsets + i * 4));
    check_multiple("an offset in bytes", offset, size);
    std::memmove(to + i * size, instruction.read(call.src, offset, size), size);
  }
}

// One fractal of 16-bit elements.
void transpose(Instruction& instruction, const ShuffleCall& call) {
  std::array<std::uint16_t, kFractalRows * kFractalRows> square;
  std::memcpy(square.data(), instruction.read(call.src, 0, kFractalBytes), kFractalBytes);
  for (unsigned row = 0; row < kFractalRows; ++row) {
    for (unsigned column = 0; column < row; ++column) {
      std::swap(square[row * kFractalRows + column], square[column * kFractalRows + row]);
    }
  }
  std::memcpy(instruction.write(call.dst.span, 0, kFractalBytes), square.data(), kFractalBytes);
}

}  // namespace

void execute(Core& core, const Site& site, const VectorCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the destination", call.dst.span, Memory::ub);
  if (!is_generator(call.function)) check_tensor("the source", call.a.span, Memory::ub);
  const Type result = call.dst.span.type;
  const Type type = is_generator(call.function) ? result : call.a.span.type;

  if (call.function == Function::cast) {
    check_cast(core.setup.chip, type, result, call.rounding);
  } else {
    core.check_type(site.what, type);
    const bool widens = type == Type::f16 && result == Type::f32;
    if (type != result && !widens && !is_comparison(call.function)) {
      refuse("operands of the dtype {} cannot give {}", name_of(type), name_of(result));
    }
  }
  Elementwise operands(core, site, call, type);
  is_comparison(call.function) ? operands.compare() : operands.transform();
}

void execute(Core& core, const Site& site, const ShuffleCall& call) {
  if (!core.issues(Unit::vector)) return;
  check_tensor("the destination", call.dst.span, Memory::ub);
  check_tensor("the source", call.src, Memory::ub);
  core.check_type(site.what, call.src.type);
  Instruction instruction(core, Pipe::v, site);
  switch (call.form) {
    case ShuffleCall::Form::broadcast:
      return broadcast(instruction, call, size_of(call.src.type));
    case ShuffleCall::Form::gather:
      return gather(instruction, call, size_of(call.src.type));
    case ShuffleCall::Form::transpose:
      return transpose(instruction, call);
  }
}

}  // namespace stoker::ascend

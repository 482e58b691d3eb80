#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "runtime/backends/cpu/ascend/fault.hpp"
#include "runtime/backends/cpu/ascend/numbers.hpp"
#include "runtime/backends/cpu/ascend/operations.hpp"

namespace stoker::ascend {
namespace {

// One operation. Its results are kept apart until the end, since any operand may be a destination.
class RegisterOperation {
 public:
  explicit RegisterOperation(const RegisterCall& call)
      : call_(call), size_(size_of(call.from)), lanes_(kRegisterBytes / size_) {
    if (call.merges) std::memcpy(result_.data(), call.dst, kRegisterBytes);
  }

  void run() {
    using enum RegisterCall::Form;
    switch (call_.form) {
      case cast:
        cast_elements();
        break;
      case reduce:
        reduce_groups();
        break;
      case interleave:
      case deinterleave:
        weave();
        break;
      case pack:
      case unpack:
        change_width();
        break;
      default:
        for (unsigned lane = 0; lane < lanes_; ++lane) step(lane);
    }
    std::memcpy(call_.dst, result_.data(), kRegisterBytes);
    if (call_.second != nullptr) std::memcpy(call_.second, second_.data(), kRegisterBytes);
  }

 private:
  const std::byte* element(const void* source, unsigned lane) const {
    return source == nullptr ? nullptr : static_cast<const std::byte*>(source) + lane * size_;
  }
  const std::byte* a(unsigned lane) const { return element(call_.a, lane); }
  const std::byte* b(unsigned lane) const { return element(call_.b, call_.b_is_scalar ? 0 : lane); }
  bool on(unsigned lane) const { return is_on(call_.mask, lane * size_); }
  void copy(unsigned lane, const std::byte* from) {
    std::memcpy(&result_[lane * size_], from, size_);
  }

  void step(unsigned lane) {
    using enum RegisterCall::Form;
    std::byte* out = &result_[lane * size_];
    const Type type = call_.from;
    if (call_.form == count_mask) set_bits(type, out, seen_);
    if (!on(lane)) {
      if (call_.form == select) copy(lane, b(lane));
      return;
    }
    switch (call_.form) {
      case each:
        compute(call_.function, type, out, type, a(lane), b(lane), element(call_.dst, lane));
        break;
      case select:
        copy(lane, a(lane));
        break;
      case compare:
        *out = static_cast<std::byte>(holds(call_.function, type, a(lane), b(lane)));
        break;
      case ramp:
        count_from(type, out, b(lane), call_.function == Function::add ? lane : lanes_ - 1 - lane);
        break;
      case broadcast:
        copy(lane, a(call_.part));
        break;
      case with_carry:
        add_with_carry(lane);
        break;
      case wide_mul:
        multiply_wide(lane);
        break;
      case permute:
        copy(lane, a(bits_of(type, b(lane)) % lanes_));
        break;
      case squeeze:
        copy(seen_, a(lane));
        break;
      case histogram:
        count_byte(lane);
        break;
      default:
        break;
    }
    ++seen_;
  }

  void add_with_carry(unsigned lane) {
    const bool adds = call_.function == Function::add;
    const std::uint64_t first = bits_of(Type::u32, a(lane));
    const std::uint64_t other =
        bits_of(Type::u32, b(lane)) +
        (call_.carries != nullptr && is_on(call_.carries, lane * size_) ? 1 : 0);
    const std::uint64_t wide = adds ? first + other : first - other;
    set_bits(Type::u32, &result_[lane * size_], wide);
    second_[lane * size_] = static_cast<std::byte>((wide >> 32 != 0) == adds);
  }

  void multiply_wide(unsigned lane) {
    const auto widened = [&](const std::byte* x) {
      return static_cast<std::uint64_t>(static_cast<std::int64_t>(value_of(call_.from, x)));
    };
    const std::uint64_t product = widened(a(lane)) * widened(b(lane));
    set_bits(Type::u32, &result_[lane * size_], product);
    set_bits(Type::u32, &second_[lane * size_], product >> 32);
  }

  void count_byte(unsigned lane) {
    constexpr unsigned kBins = kRegisterBytes / 2;
    for (unsigned bin = 0; bin < kBins; ++bin) {
      const auto value = static_cast<std::byte>(call_.part * kBins + bin);
      std::byte* count = &result_[2 * std::size_t{bin}];
      if (holds(call_.function, Type::u8, a(lane), &value)) {
        set_bits(Type::u16, count, bits_of(Type::u16, count) + 1);
      }
    }
  }

  // The mask chooses among the source's elements. A pair of FP4 values counts as one element, and
  // stands for two of the other type.
  void cast_elements() {
    const unsigned to_size = size_of(call_.to);
    const bool packed = call_.from == Type::fp4 || call_.to == Type::fp4;
    const unsigned group = packed ? 4 : std::max(size_, to_size);
    check_range("the position", call_.part, 0, group / std::min(size_, to_size) - 1);
    const auto* source = static_cast<const std::byte*>(call_.a);
    for (unsigned start = 0; start < kRegisterBytes; start += group) {
      const unsigned from = start + (size_ < to_size ? call_.part * size_ : 0);
      std::byte* to = &result_[start + (to_size < size_ ? call_.part * to_size : 0)];
      if (!packed && is_on(call_.mask, from)) {
        cast(call_.to, to, call_.from, source + from, call_.rounding, call_.saturates);
      }
      for (std::size_t i = 0; packed && i < 2; ++i) {
        if (call_.from == Type::fp4 && is_on(call_.mask, from)) {
          set_value(call_.to, to + 2 * i, packed_value(Type::fp4, source[from], i));
        } else if (call_.to == Type::fp4 && is_on(call_.mask, from + 2 * i)) {
          set_packed(Type::fp4, *to, i, value_of(call_.from, source + from + 2 * i),
                     call_.rounding);
        }
      }
    }
  }

  void reduce_groups() {
    const unsigned count = call_.part;
    const bool sums = call_.function == Function::add;
    // An element that is off counts as one that changes no result.
    const double neutral = sums ? 0 : (call_.function == Function::max ? -1 : 1) * __builtin_inf();
    std::vector<std::uint64_t> parts(count);
    for (unsigned group = 0; group < lanes_ / count; ++group) {
      for (unsigned i = 0; i < count; ++i) {
        const unsigned lane = group * count + i;
        set_value(call_.to, reinterpret_cast<std::byte*>(&parts[i]),
                  on(lane) ? value_of(call_.from, a(lane)) : neutral);
      }
      const std::vector<std::uint64_t> inputs = parts;
      reduce_pairwise(call_.function, call_.to, parts);
      set_bits(call_.to, &result_[std::size_t{group} * size_of(call_.to)], parts.front());
      // An extreme of the whole register comes with the first place that has it.
      if (sums || count != lanes_) continue;
      const auto place = std::ranges::find(inputs, parts.front()) - inputs.begin();
      set_bits(call_.to, &result_[size_], place);
    }
  }

  void weave() {
    for (unsigned woven = 0; woven < 2 * lanes_; ++woven) {
      const unsigned apart = woven % 2 * lanes_ + woven / 2;
      const bool weaves = call_.form == RegisterCall::Form::interleave;
      const unsigned from = weaves ? apart : woven;
      const unsigned to = weaves ? woven : apart;
      std::memcpy(&(to < lanes_ ? result_ : second_)[std::size_t{to % lanes_} * size_],
                  from < lanes_ ? a(from) : b(from - lanes_), size_);
    }
  }

  void change_width() {
    const std::size_t to_size = size_of(call_.to);
    const bool packs = call_.form == RegisterCall::Form::pack;
    const unsigned count = packs ? lanes_ : lanes_ / 2;
    for (unsigned i = 0; i < count; ++i) {
      const unsigned in_half = call_.part * count + i;
      cast(call_.to, &result_[(packs ? in_half : i) * to_size], call_.from, a(packs ? i : in_half),
           Rounding::none, false);
    }
  }

  const RegisterCall& call_;
  const unsigned size_;
  const unsigned lanes_;
  unsigned seen_ = 0;  // Elements so far that are on.
  std::array<std::byte, kRegisterBytes> result_ = {};
  std::array<std::byte, kRegisterBytes> second_ = {};
};

}  // namespace

void execute(Core& core, const Site& /*site*/, const RegisterCall& call) {
  core.check_in_vector_function();
  RegisterOperation(call).run();
}

}  // namespace stoker::ascend

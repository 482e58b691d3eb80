#include "runtime/backends/cpu/common/bounds.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "templates/manifest/strides.hpp"

namespace stoker::backends::cpu {
namespace {

// A table of pointers is short, and a tensor of indices or bytes may have gigabytes.
constexpr std::size_t kSearchedBytes = 1 << 16;
// Where a call also has pointers of unknown reach, a write this close is still the tensor's.
constexpr std::uintptr_t kNearBytes = 4096;

Range range_of(const Tensor& tensor) {
  return Range::of(tensor.data(), templates::extent_of(tensor).value_or(0));
}

// The contiguous elements of a tensor that hold an address of its range, or that end before it.
Range run_around(const Tensor& tensor, std::uintptr_t address) {
  const Range whole = range_of(tensor);
  if (tensor.is_dense() || templates::repeats_elements(tensor)) return whole;
  // Strides in bits, with their sizes.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> axes;
  std::uint64_t run = bits_of(tensor.dtype());
  for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    if (tensor.shape()[axis] > 1)
      axes.emplace_back(tensor.stride(axis) * run, tensor.shape()[axis]);
  }
  std::ranges::sort(axes, std::greater());
  for (; !axes.empty() && axes.back().first == run; axes.pop_back()) run *= axes.back().second;
  std::uint64_t start = 0;
  for (const auto& [stride, size] : axes)
    start += std::min((8 * (address - whole.begin) - start) / stride, size - 1) * stride;
  return {whole.begin + start / 8, whole.begin + (start + run + 7) / 8};
}

bool is_mapped(std::uintptr_t address) {
  static const std::uintptr_t page = ::sysconf(_SC_PAGESIZE);
  unsigned char resident = 0;
  return address >= kSearchedBytes &&
         ::mincore(reinterpret_cast<void*>(address / page * page), 1, &resident) == 0;
}

std::string describe_access(Range access, bool writes, Range whole, const std::string& what) {
  const auto offset = [&](std::uintptr_t at) {
    return static_cast<std::int64_t>(at - whole.begin);
  };
  return fmt::format("out of bounds: it {} bytes {} to {} of {} of {} bytes",
                     writes ? "writes" : "reads", offset(access.begin), offset(access.end), what,
                     whole.end - whole.begin);
}

std::string tensor_named(std::optional<std::size_t> argument) {
  return argument ? fmt::format("argument {}, a tensor", *argument + 1) : "a persistent workspace";
}

std::string describe_write_to_input(std::optional<std::size_t> argument) {
  return fmt::format(
      "out of bounds: it writes into {} that its template declares as an input. If that is meant, "
      "mark it \"out\" or \"inout\"",
      tensor_named(argument));
}

}  // namespace

Bounds::Bounds(const CallMemory& call, const Allocations& allocations, SharedObject& object)
    : object(object), call_(call.arguments), allocations_(allocations) {
  for (std::size_t i = 0; i < call_.size(); ++i) {
    const auto* tensor = std::get_if<Tensor>(&call_[i]);
    if (tensor != nullptr && !tensor->is_absent())
      tensors_.push_back({range_of(*tensor), i, i < 64 && (call.inputs >> i & 1) != 0});
  }
  for (const Bytes& bytes : call.workspaces)
    tensors_.push_back({Range::of(bytes.data, bytes.size)});
}

// Tensors may overlap, and any output that has the memory allows the write.
std::optional<Bounds::Verdict> Bounds::judge_within_tensors(Range access) const {
  const TensorRange* input = nullptr;
  const TensorRange* strided = nullptr;
  for (const TensorRange& tensor : tensors_) {
    if (!tensor.range.holds(access)) continue;
    const Range run = tensor.argument
                          ? run_around(std::get<Tensor>(call_[*tensor.argument]), access.begin)
                          : tensor.range;
    if (run.holds(access) && !tensor.is_input) return Verdict{run};
    (run.holds(access) ? input : strided) = &tensor;
  }
  if (input != nullptr) return Verdict{{}, describe_write_to_input(input->argument)};
  if (strided == nullptr) return std::nullopt;
  return Verdict{{},
                 describe_access(access, true, strided->range, tensor_named(strided->argument)) +
                     ", which its strides skip"};
}

Bounds::Verdict Bounds::judge_write(Range access) const {
  if (std::optional<Verdict> verdict = judge_within_tensors(access)) return std::move(*verdict);
  if (const auto own = object.memory_at(access.begin); own && own->holds(access)) return {*own};
  const TensorRange* tensor = nearest_tensor(access.begin);
  if (tensor == nullptr) return judge_by_allocations(access);

  // A struct or a table may hold pointers to more memory, whose sizes nothing states.
  if (const auto& others = other_pointers(); !others.empty()) {
    const auto [begin, end] = tensor->range;
    const auto after = std::ranges::upper_bound(others, access.begin);
    const bool follows_other = after != others.begin() && after[-1] >= end;
    const bool overruns = access.end > begin && access.begin < end + kNearBytes && !follows_other;
    if (!overruns) return {access, judge_by_allocations(access).problem};
  }
  return {{}, describe_access(access, true, tensor->range, tensor_named(tensor->argument))};
}

Bounds::Verdict Bounds::judge_by_allocations(Range access) const {
  const auto [before, next] = allocations_.around(access.begin);
  if (before.holds(access)) return {before};
  const std::uintptr_t unowned = before.end == 0 ? 0 : before.end + Allocations::kMargin;
  if (access.begin >= unowned) return {{unowned, next}};
  return {{}, describe_access(access, true, before, "an allocation")};
}

std::string Bounds::leaves(std::uintptr_t origin, Range access, bool writes) const {
  // Tensors may overlap, or one may start where another ends.
  const TensorRange* left = nullptr;
  const TensorRange* input = nullptr;
  for (const TensorRange& tensor : tensors_) {
    if (tensor.range.distance(origin) != 0) continue;
    if (!tensor.range.holds(access)) {
      if (left == nullptr || origin != tensor.range.end) left = &tensor;
    } else if (writes && tensor.is_input && access.begin != access.end) {
      input = &tensor;
    } else {
      return {};
    }
  }
  if (input != nullptr) return describe_write_to_input(input->argument);
  // The very end of a tensor may also be the start of memory that a table points to.
  if (left != nullptr && (origin != left->range.end || other_pointers().empty())) {
    return describe_access(access, writes, left->range, tensor_named(left->argument));
  }
  const Range allocation = allocations_.around(origin).first;
  if (allocation.distance(origin) < Allocations::kMargin && !allocation.holds(access)) {
    return describe_access(access, writes, allocation, "an allocation");
  }
  return writes && access.begin != access.end ? judge_write(access).problem : "";
}

const Bounds::TensorRange* Bounds::nearest_tensor(std::uintptr_t address) const {
  const auto found = std::ranges::min_element(
      tensors_, {}, [&](const TensorRange& tensor) { return tensor.range.distance(address); });
  return found == tensors_.end() ? nullptr : &*found;
}

// The words among the arguments that point at memory outside the call's tensors, in order.
const std::vector<std::uintptr_t>& Bounds::other_pointers() const {
  const auto search = [&](Range bytes) {
    const std::uintptr_t end = std::min(bytes.end, bytes.begin + kSearchedBytes);
    for (std::uintptr_t at = bytes.begin, word = 0; at + sizeof(word) <= end; at += sizeof(word)) {
      std::memcpy(&word, reinterpret_cast<const void*>(at), sizeof(word));
      if (is_mapped(word) && !nearest_tensor(word)->range.holds({word, word + 1})) {
        other_pointers_.push_back(word);
      }
    }
  };
  std::call_once(searched_, [&] {
    for (const Argument& argument : call_) {
      if (const auto* bytes = std::get_if<Bytes>(&argument)) {
        search(Range::of(bytes->data, bytes->size));
      } else if (const auto* value = std::get_if<Value>(&argument)) {
        const std::uint64_t bits = value->bits();
        search(Range::of(&bits, sizeof(bits)));
      } else if (const auto& tensor = std::get<Tensor>(argument);
                 !tensor.is_absent() &&
                 (bits_of(tensor.dtype()) == 64 || tensor.dtype() == DType::u8)) {
        search(range_of(tensor));
      }
    }
    std::ranges::sort(other_pointers_);
  });
  return other_pointers_;
}

CheckedWrites::CheckedWrites(const Bounds& bounds, LocalMemory local_memory)
    : bounds_(bounds), local_memory_(std::move(local_memory)) {
  current = this;
}

CheckedWrites::~CheckedWrites() { current = nullptr; }

void CheckedWrites::connect(const SharedObject& object) {
  auto* hooks = static_cast<stoker_host::WriteHooks*>(object.find("stoker_write_hooks"));
  if (hooks == nullptr) return;
  hooks->check = check;
  hooks->allocated = [](const void* memory, std::size_t bytes) {
    if (current != nullptr) current->bounds_.object.heap.add(memory, bytes);
  };
}

const char* CheckedWrites::check(const void* address, std::size_t bytes) noexcept {
  CheckedWrites* const self = current;
  if (self == nullptr) return nullptr;
  const Range access = Range::of(address, bytes);
  for (const Range& range : self->recent_) {
    if (range.holds(access)) return nullptr;
  }
  return self->check_anew(access);
}

[[gnu::noinline]] const char* CheckedWrites::check_anew(Range access) noexcept {
  std::optional<Range> allowed = local_memory_(access.begin);
  if (!allowed || !allowed->holds(access)) {
    Bounds::Verdict verdict = bounds_.judge_write(access);
    if (!verdict.problem.empty()) return (problem_ = std::move(verdict.problem)).c_str();
    allowed = verdict.allowed;
  }
  std::shift_right(recent_.begin(), recent_.end(), 1);
  recent_.front() = *allowed;
  return nullptr;
}

}  // namespace stoker::backends::cpu

#include "tools/check/ascend/core.hpp"

#include <fmt/core.h>

namespace stoker::check {

namespace trait = ascend::trait;

static_assert(sizeof(ascend::CopyRegisters) / sizeof(std::int64_t) <= Program::kRegisterCells);

unsigned Block::cores(Unit unit) const {
  if (unit == Unit::cube) return (traits & trait::kCubeCore) != 0 ? 1 : 0;
  return is_declared() ? traits & trait::kVectorCores : 1;
}

std::uint64_t Block::capacity(Memory memory) const {
  std::uint64_t bytes = chip.capacity_of(memory);
  if (memory == Memory::ub && (traits & trait::kLibraryUb) != 0) bytes += chip.ub_for_library;
  if (memory == Memory::ub && (traits & trait::kStackUb) != 0) bytes += chip.ub_for_stack;
  return bytes;
}

void Block::report(Severity severity, Rule rule, const Trace& trace, std::string message,
                   std::vector<Note> notes) {
  for (std::size_t i = trace.size(); i > 1 && severity != Severity::unchecked; --i) {
    notes.push_back({trace[i - 2]->place, fmt::format("in this call of {}", trace[i - 2]->callee)});
  }
  findings.add({severity, rule, trace.empty() ? signature.place : trace.back()->place,
                std::move(message), std::move(notes)});
}

void Block::error_unless_lost(Rule rule, const Trace& trace, std::string message) {
  if (!has_lost_track) return report(Severity::error, rule, trace, std::move(message));
  report(Severity::unchecked, rule, trace, message + ", as far as the kernel could be followed");
}

std::optional<Memory> SpanView::memory() const {
  const auto number = span_["memory"].number();
  return number ? std::optional(static_cast<Memory>(*number)) : std::nullopt;
}

std::optional<ascend::Type> SpanView::type() const {
  const auto number = span_["type"].number();
  return number ? std::optional(static_cast<ascend::Type>(*number)) : std::nullopt;
}

std::optional<std::int64_t> SpanView::room() const {
  const auto end = span_["end"].number();
  if (memory() == Memory::gm || is_raw() || !end || !address().number()) return std::nullopt;
  return *end - *address().number();
}

void SpanView::set(Memory memory, const Scalar& address, const Scalar& bytes) const {
  span_["valid"].value() = Scalar::constant(1);
  span_["memory"].value() = Scalar::constant(static_cast<int>(memory));
  span_["address"].value() = span_["begin"].value() = address;
  span_["end"].value() = compute(Operator::add, address, bytes);
}

void SpanView::set_raw(Memory memory, const Scalar& address) const {
  set(memory, address, {});
  span_["end"].value() = Scalar::constant(kNoEnd);
}

std::optional<Memory> memory_of(const Scalar& pointer) {
  if (pointer.kind == Scalar::Kind::argument) return Memory::gm;
  return pointer.space != 0 ? std::optional(static_cast<Memory>(pointer.space - 1)) : std::nullopt;
}

bool Core::issues(Unit needed) {
  if (!block.is_declared() && !has_begun_) unit = needed;
  has_begun_ = true;
  if (block.is_mix() && !now->trace.empty()) {
    const Place& place = now->trace.back()->place;
    if (unit == needed) block.issued.insert(place);
    if (unit != needed) block.skipped.try_emplace(place, Block::Skipped{now->trace, needed});
  } else if (unit != needed) {
    error(
        Rule::core_kind,
        fmt::format("{} is {} work, and this kernel runs on {} cores; __mix__(1, 2) gives it both",
                    callee(), name_of(needed), name_of(unit)));
  }
  return unit == needed;
}

bool Core::issues(Pipe pipe) {
  if (!has_pipe(Unit::cube, pipe)) return issues(Unit::vector);
  return has_pipe(Unit::vector, pipe) || issues(Unit::cube);
}

std::string Core::callee() const {
  return now->trace.empty() ? std::string(now->method) : now->trace.back()->callee;
}

std::string Core::site_name() const {
  const Scalar& what = argument(0)["what"].value();
  return what.kind == Scalar::Kind::text ? program_.texts[what.bits] : callee();
}

void Core::error(Rule rule, std::string message) {
  block.report(Severity::error, rule, now->trace, std::move(message));
}

void Core::error_if_reached(Rule rule, std::string message) {
  if (now->is_certain) return block.error_unless_lost(rule, now->trace, std::move(message));
  skip(rule, "whether this is reached depends on run-time values; if it is, " + message);
}

void Core::skip(Rule rule, std::string message) {
  block.report(Severity::unchecked, rule, now->trace, std::move(message));
}

}  // namespace stoker::check

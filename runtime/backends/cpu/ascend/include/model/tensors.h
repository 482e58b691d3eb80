#pragma once

#include "scalar.h"

namespace AscendC {

enum class TPosition : uint8_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  TSCM,
  C2PIPE2GM,
};
using QuePosition = TPosition;

// In the order of stoker::ascend::Memory.
enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF };

enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class CacheRwMode { READ = 1, WRITE, RW };

namespace model {

constexpr Memory memory_of(TPosition position) {
  return kPositionMemory[static_cast<int>(position)];
}

// Tensors of 4-bit types count single values, not pairs.
template <typename T>
constexpr uint64_t kPerUnit = is_packed(type_of<T>()) ? 2 : 1;

template <typename T>
constexpr uint64_t bytes_of(uint64_t count) {
  return count * sizeof(T) / kPerUnit<T>;
}

template <typename T>
class Tensor {
 public:
  using PrimType = T;

  Tensor() = default;
  explicit Tensor(const Span& span) : span_(span) { span_.type = type_of<T>(); }

  const Span& span() const { return span_; }

  T GetValue(uint64_t index, STOKER_HOST_SITE("GetValue")) const {
    return at(site, index, Use::read);
  }
  template <typename U>
  void SetValue(uint64_t index, U value, STOKER_HOST_SITE("SetValue")) const {
    at(site, index, Use::write) = static_cast<T>(value);
  }
  T& operator()(uint64_t index, STOKER_HOST_SITE("operator()")) const {
    return at(site, index, Use::reference);
  }

 protected:
  Span from(uint64_t offset) const {
    Span view = span_;
    view.address += bytes_of<T>(offset);
    return view;
  }
  uint64_t size() const {
    const bool known = span_.address < span_.end && span_.end != Span::kEndless;
    return known ? (span_.end - span_.address) * kPerUnit<T> / sizeof(T) : 0;
  }

  Span span_;

 private:
  T& at(const Site& site, uint64_t index, Use use) const {
    return *static_cast<T*>(machine().element(site, span_, index * sizeof(T), sizeof(T), use));
  }
};

}  // namespace model

template <typename T>
class GlobalTensor : public model::Tensor<T> {
 public:
  using model::Tensor<T>::Tensor;

  void SetGlobalBuffer(__gm__ T* buffer) {
    const auto address = reinterpret_cast<uint64_t>(buffer);
    this->span_ = {true,    model::Memory::gm, model::type_of<T>(),
                   address, address,           model::Span::kEndless};
  }
  void SetGlobalBuffer(__gm__ T* buffer, uint64_t count) {
    SetGlobalBuffer(buffer);
    this->span_.end = this->span_.begin + model::bytes_of<T>(count);
  }

  GlobalTensor operator[](uint64_t offset) const { return GlobalTensor(this->from(offset)); }
  uint64_t GetSize() const { return this->size(); }
  __gm__ T* GetPhyAddr(uint64_t offset = 0) const {
    return reinterpret_cast<T*>(this->from(offset).address);
  }
  template <typename U>
  GlobalTensor<U> ReinterpretCast() const {
    return GlobalTensor<U>(this->span_);
  }
  // A hint, which changes no result.
  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode) {}
};

template <typename T>
class LocalTensor : public model::Tensor<T> {
 public:
  using model::Tensor<T>::Tensor;

  LocalTensor(TPosition position, uint32_t address, uint32_t count, STOKER_HOST_SITE("LocalTensor"))
      : model::Tensor<T>(model::machine().place(site, model::memory_of(position), address,
                                                model::bytes_of<T>(count))) {}

  LocalTensor operator[](uint32_t offset) const { return LocalTensor(this->from(offset)); }
  uint32_t GetSize() const { return size_ != 0 ? size_ : this->size(); }
  // As on the chip, this changes what GetSize() says and not the buffer.
  void SetSize(uint32_t count) { size_ = count; }
  uint64_t GetPhyAddr(uint32_t offset = 0, STOKER_HOST_SITE("GetPhyAddr")) const {
    return reinterpret_cast<uint64_t>(model::machine().pointer(site, this->from(offset)));
  }
  template <typename U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(this->span_);
  }

 private:
  uint32_t size_ = 0;
};

template <Hardware Where = Hardware::UB>
class LocalMemAllocator {
 public:
  uint32_t GetCurAddr() const { return next_; }

  template <typename T>
  LocalTensor<T> Alloc(uint32_t count, STOKER_HOST_SITE("Alloc")) {
    const model::Span span =
        model::machine().place(site, kMemory, next_, model::bytes_of<T>(count));
    next_ = span.end;
    return LocalTensor<T>(span);
  }
  template <typename T, uint32_t Count>
  LocalTensor<T> Alloc(STOKER_HOST_SITE("Alloc")) {
    return Alloc<T>(Count, site);
  }
  template <TPosition Position, typename T>
  LocalTensor<T> Alloc(uint32_t count, STOKER_HOST_SITE("Alloc")) {
    static_assert(model::memory_of(Position) == kMemory, "the position is in another memory");
    return Alloc<T>(count, site);
  }
  template <TPosition Position, typename T, uint32_t Count>
  LocalTensor<T> Alloc(STOKER_HOST_SITE("Alloc")) {
    return Alloc<Position, T>(Count, site);
  }

 private:
  static constexpr auto kMemory = static_cast<model::Memory>(Where);

  uint32_t next_ = 0;
};

}  // namespace AscendC

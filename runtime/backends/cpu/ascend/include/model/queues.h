#pragma once

// TPipe, and the queues and buffers that it lays out.

#include "sync.h"

namespace AscendC {

namespace model {

// A queue's tensors go from one memory to another.
constexpr Route route_of(Memory from, Memory to) {
  if (from == Memory::l0c) return {from, Pipe::m, Pipe::fix};
  if (from == Memory::ub && to == Memory::gm) return {from, Pipe::v, Pipe::mte3};
  if (from == Memory::ub && to == Memory::ub) return {to, Pipe::mte2, Pipe::mte3};
  if (to == Memory::fb) return {to, Pipe::fix, Pipe::fix};
  const Pipe consumer = to == Memory::ub ? Pipe::v : to == Memory::l1 ? Pipe::mte1 : Pipe::m;
  return {to, find_path(from, to)->pipe, consumer};
}

// For EnQue<From, To>(), where GM stands for a copy and any other position for the vector unit.
constexpr Route route_within_ub(TPosition from, TPosition to) {
  return {Memory::ub, from == TPosition::GM ? Pipe::mte2 : Pipe::v,
          to == TPosition::GM ? Pipe::mte3 : Pipe::v};
}

constexpr TPosition before(TPosition position) {
  using enum TPosition;
  if (position == VECOUT || position == CO1 || position == VECCALC) return position;
  return position == A2 || position == B2 || position == C2 || position == C2PIPE2GM ? A1 : GM;
}

constexpr TPosition after(TPosition position) {
  return position == TPosition::VECOUT || position == TPosition::CO1 ? TPosition::GM : position;
}

}  // namespace model

template <TPosition From, TPosition To, int32_t Depth, auto Mask = 0>
class TQueBind {
  static_assert(Depth > 0, "queues of depth 0 are not modelled");

 public:
  template <typename T>
  LocalTensor<T> AllocTensor(STOKER_HOST_SITE("AllocTensor")) {
    return LocalTensor<T>(model::machine().allocate(site, number_));
  }
  template <typename T>
  bool EnQue(const LocalTensor<T>& tensor, STOKER_HOST_SITE("EnQue")) {
    model::machine().enqueue(site, number_, tensor.span(), nullptr);
    return true;
  }
  template <TPosition Producer, TPosition Consumer, typename T>
  bool EnQue(const LocalTensor<T>& tensor, STOKER_HOST_SITE("EnQue")) {
    const model::Route route = model::route_within_ub(Producer, Consumer);
    model::machine().enqueue(site, number_, tensor.span(), &route);
    return true;
  }
  template <typename T>
  LocalTensor<T> DeQue(STOKER_HOST_SITE("DeQue")) {
    return LocalTensor<T>(model::machine().dequeue(site, number_));
  }
  template <TPosition Producer, TPosition Consumer, typename T>
  LocalTensor<T> DeQue(STOKER_HOST_SITE("DeQue")) {
    return DeQue<T>(site);
  }
  template <typename T>
  void FreeTensor(const LocalTensor<T>& tensor, STOKER_HOST_SITE("FreeTensor")) {
    model::machine().release(site, number_, tensor.span());
  }

  int32_t GetTensorCountInQue(STOKER_HOST_SITE("GetTensorCountInQue")) {
    return model::machine().counts(site, number_).queued;
  }
  bool HasTensorInQue(STOKER_HOST_SITE("HasTensorInQue")) { return GetTensorCountInQue(site) > 0; }
  bool VacantInQue(STOKER_HOST_SITE("VacantInQue")) { return GetTensorCountInQue(site) < Depth; }
  bool HasIdleBuffer(STOKER_HOST_SITE("HasIdleBuffer")) {
    return model::machine().counts(site, number_).idle > 0;
  }

 private:
  friend class TPipe;

  static constexpr model::Route kRoute =
      From == TPosition::VECCALC && To == From
          ? model::route_within_ub(From, To)
          : model::route_of(model::memory_of(From), model::memory_of(To));
  static constexpr TPosition kPosition = model::memory_of(To) == kRoute.memory ? To : From;

  int number_ = 0;
};

template <TPosition Position, int32_t Depth, auto Mask = 0>
class TQue : public TQueBind<model::before(Position), model::after(Position), Depth, Mask> {};

template <TPosition Position = TPosition::LCM>
class TBuf {
 public:
  template <typename T>
  LocalTensor<T> Get() {
    return LocalTensor<T>(span_);
  }
  template <typename T>
  LocalTensor<T> Get(uint32_t count, STOKER_HOST_SITE("Get")) {
    return GetWithOffset<T>(count, 0, site);
  }
  template <typename T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset, STOKER_HOST_SITE("GetWithOffset")) {
    if (offset + model::bytes_of<T>(count) > span_.end - span_.begin) {
      stoker_host::fail("Get: the tensor is out of bounds of its TBuf", site.file, site.line);
    }
    model::Span part = span_;
    part.address += offset;
    LocalTensor<T> tensor(part);
    tensor.SetSize(count);
    return tensor;
  }

 private:
  friend class TPipe;

  model::Span span_;
};

class TPipe {
 public:
  TPipe(STOKER_HOST_SITE("TPipe")) : site_(site) {
    model::machine().open_pipe(site, this);
    InitSocState();
  }
  TPipe(const TPipe&) = delete;
  TPipe& operator=(const TPipe&) = delete;
  ~TPipe() { Destroy(site_); }

  template <TPosition From, TPosition To, int32_t Depth, auto Mask>
  bool InitBuffer(TQueBind<From, To, Depth, Mask>& queue, uint8_t buffers, uint32_t bytes,
                  STOKER_HOST_SITE("InitBuffer")) {
    queue.number_ = model::machine().add_queue(site, static_cast<int>(queue.kPosition),
                                               queue.kRoute, Depth, buffers, bytes);
    return true;
  }
  template <TPosition Position>
  bool InitBuffer(TBuf<Position>& buffer, uint32_t bytes, STOKER_HOST_SITE("InitBuffer")) {
    buffer.span_ = model::machine().add_buffer(site, model::memory_of(Position), bytes);
    return true;
  }

  TEventID FetchEventID(HardEvent event, STOKER_HOST_SITE("FetchEventID")) {
    return model::machine().find_event(site, model::source_of(event), model::target_of(event),
                                       false);
  }
  template <HardEvent Event>
  TEventID FetchEventID(STOKER_HOST_SITE("FetchEventID")) {
    return FetchEventID(Event, site);
  }
  template <HardEvent Event>
  TEventID AllocEventID(STOKER_HOST_SITE("AllocEventID")) {
    return model::machine().find_event(site, model::source_of(Event), model::target_of(Event),
                                       true);
  }
  template <HardEvent Event>
  void ReleaseEventID(TEventID id, STOKER_HOST_SITE("ReleaseEventID")) {
    model::machine().release_event(site, model::source_of(Event), model::target_of(Event), id);
  }

  void Reset(STOKER_HOST_SITE("Reset")) {
    model::machine().reset_pipe(site, false);
    InitSocState();
  }
  void Destroy(STOKER_HOST_SITE("Destroy")) {
    if (open_) model::machine().reset_pipe(site, true);
    open_ = false;
  }

 private:
  model::Site site_;
  bool open_ = true;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr(STOKER_HOST_SITE("GetTPipePtr")) {
  return static_cast<AscendC::TPipe*>(stoker::ascend::machine().pipe(site));
}

namespace AscendC {
using ::GetTPipePtr;
}

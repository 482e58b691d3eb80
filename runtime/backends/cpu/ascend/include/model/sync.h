#pragma once

// Flags between pipes and between cores.

#include "tensors.h"

namespace AscendC {

using TEventID = int8_t;

#define STOKER_EVENT(from, to) from##_##to = PIPE_##from * 8 + PIPE_##to
#define STOKER_EVENTS(a, b) STOKER_EVENT(a, b), STOKER_EVENT(b, a)
enum class HardEvent : uint8_t {
  STOKER_EVENTS(MTE2, V),
  STOKER_EVENTS(MTE3, V),
  STOKER_EVENTS(MTE2, MTE3),
  STOKER_EVENTS(S, V),
  STOKER_EVENTS(S, MTE2),
  STOKER_EVENTS(S, MTE3),
  STOKER_EVENTS(MTE2, MTE1),
  STOKER_EVENTS(MTE3, MTE1),
  STOKER_EVENTS(MTE1, M),
  STOKER_EVENTS(MTE2, M),
  STOKER_EVENTS(M, FIX),
  STOKER_EVENTS(MTE2, FIX),
  STOKER_EVENTS(MTE1, FIX),
  STOKER_EVENT(FIX, MTE3),
  STOKER_EVENT(FIX, S),
  STOKER_EVENT(M, S),
  STOKER_EVENT(V, V),
  STOKER_EVENT(FIX, FIX),
};
#undef STOKER_EVENTS
#undef STOKER_EVENT

enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

namespace model {

constexpr Pipe source_of(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) / 8); }
constexpr Pipe target_of(HardEvent event) { return static_cast<Pipe>(static_cast<int>(event) % 8); }

}  // namespace model

template <HardEvent Event>
void SetFlag(int32_t id, STOKER_HOST_SITE("SetFlag")) {
  model::machine().set_flag(site, model::source_of(Event), model::target_of(Event), id);
}

template <HardEvent Event>
void WaitFlag(int32_t id, STOKER_HOST_SITE("WaitFlag")) {
  model::machine().wait_flag(site, model::source_of(Event), model::target_of(Event), id);
}

template <pipe_t From, pipe_t To>
struct TQueSync {
  void SetFlag(TEventID id, STOKER_HOST_SITE("SetFlag")) { set_flag(From, To, id, site); }
  void WaitFlag(TEventID id, STOKER_HOST_SITE("WaitFlag")) { wait_flag(From, To, id, site); }
};

template <pipe_t Which>
void PipeBarrier(STOKER_HOST_SITE("PipeBarrier")) {
  static_assert(Which != PIPE_S, "the scalar pipe has no barrier");
  pipe_barrier(Which, site);
}

// The scalar unit's cache is not modelled. This call completes the unit's earlier writes, and lets
// its next reads poll GM.
template <typename T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&,
                              STOKER_HOST_SITE("DataCacheCleanAndInvalid")) {
  model::machine().drain(site, model::Pipe::s);
}

template <uint8_t Mode, pipe_t After>
void CrossCoreSetFlag(uint16_t id, STOKER_HOST_SITE("CrossCoreSetFlag")) {
  static_assert(After != PIPE_ALL && (After != PIPE_S || Mode == 4),
                "a cross-core flag cannot be set from this pipe");
  model::machine().set_cross_core(site, Mode, static_cast<model::Pipe>(After), id);
}

template <uint8_t Mode = 0, pipe_t Held = PIPE_S>
void CrossCoreWaitFlag(uint16_t id, STOKER_HOST_SITE("CrossCoreWaitFlag")) {
  static_assert(Held != PIPE_ALL, "a cross-core flag holds one pipe; PIPE_S holds all later work");
  model::machine().wait_cross_core(site, Mode, static_cast<model::Pipe>(Held), id);
}

template <bool VectorOnly = true>
void SyncAll(STOKER_HOST_SITE("SyncAll")) {
  model::machine().sync_all(site, VectorOnly);
}

}  // namespace AscendC

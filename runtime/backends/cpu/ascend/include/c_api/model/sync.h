#pragma once

// The core's state, and order between pipes and between cores.

#include "pointers.h"

enum asc_mutex_execute_mode { ASC_LOCK_BLOCK, ASC_LOCK_NON_BLOCK };
using ascMutexExecuteMode = asc_mutex_execute_mode;

STOKER_ASC void asc_init() { AscendC::InitSocState(); }

STOKER_ASC int64_t asc_get_block_idx() { return get_block_idx(); }
STOKER_ASC int64_t asc_get_block_num() { return get_block_num(); }
STOKER_ASC int64_t asc_get_sub_block_id() { return get_subblockid(); }
STOKER_ASC int64_t asc_get_sub_block_num() { return get_subblockdim(); }
constexpr int64_t asc_get_vf_len() { return stoker::ascend::kRegisterBytes; }

#define STOKER_PIPE(pipe) static_cast<stoker::ascend::Pipe>(pipe)

STOKER_ASC void asc_sync_notify(pipe_t pipe, pipe_t tpipe, int id,
                                STOKER_HOST_SITE("asc_sync_notify")) {
  stoker::ascend::raw().notify(site, STOKER_PIPE(pipe), STOKER_PIPE(tpipe), id);
}

STOKER_ASC void asc_sync_wait(pipe_t pipe, pipe_t tpipe, int id,
                              STOKER_HOST_SITE("asc_sync_wait")) {
  stoker::ascend::raw().wait_flag(site, STOKER_PIPE(pipe), STOKER_PIPE(tpipe), id);
}

STOKER_ASC void asc_sync_pipe(pipe_t pipe, STOKER_HOST_SITE("asc_sync_pipe")) {
  pipe_barrier(pipe, site);
}
STOKER_ASC void asc_sync(STOKER_HOST_SITE("asc_sync")) { pipe_barrier(PIPE_ALL, site); }
STOKER_ASC void asc_sync_vec(STOKER_HOST_SITE("asc_sync_vec")) { pipe_barrier(PIPE_ALL, site); }

STOKER_ASC void asc_lock(pipe_t pipe, int mutex_id, asc_mutex_execute_mode mode = ASC_LOCK_BLOCK,
                         STOKER_HOST_SITE("asc_lock")) {
  stoker::ascend::raw().lock(site, STOKER_PIPE(pipe), mutex_id, mode == ASC_LOCK_BLOCK);
}

STOKER_ASC void asc_unlock(pipe_t pipe, int mutex_id, asc_mutex_execute_mode = ASC_LOCK_BLOCK,
                           STOKER_HOST_SITE("asc_unlock")) {
  stoker::ascend::raw().unlock(site, STOKER_PIPE(pipe), mutex_id);
}

// `mode` is that of CrossCoreSetFlag.
#define STOKER_CROSS_CORE(scope, mode)                                                        \
  STOKER_ASC void asc_sync_##scope##_arrive(pipe_t pipe, unsigned flag_id,                    \
                                            STOKER_HOST_SITE("asc_sync_" #scope "_arrive")) { \
    stoker::ascend::raw().set_cross_core(site, mode, STOKER_PIPE(pipe), flag_id);             \
  }                                                                                           \
  STOKER_ASC void asc_sync_##scope##_wait(pipe_t pipe, unsigned flag_id,                      \
                                          STOKER_HOST_SITE("asc_sync_" #scope "_wait")) {     \
    stoker::ascend::raw().wait_cross_core(site, mode, STOKER_PIPE(pipe), flag_id);            \
  }
STOKER_CROSS_CORE(inter, 0)
STOKER_CROSS_CORE(subblock, 1)
STOKER_CROSS_CORE(block, 2)
STOKER_CROSS_CORE(intra, 4)
#undef STOKER_CROSS_CORE
#undef STOKER_PIPE

// The model keeps the accesses of one vector function in program order, so this has nothing to do.
enum MEM_TYPE {
  VV_ALL,
  VST_VLD,
  VLD_VST,
  VST_VST,
  VS_ALL,
  VST_LD,
  VLD_ST,
  VST_ST,
  SV_ALL,
  ST_VLD,
  LD_VST,
  ST_VST,
  SS_ALL,
  ST_LD,
  LD_ST,
  ST_ST
};
STOKER_ASC void asc_mem_bar(MEM_TYPE) {}

// These go past the scalar unit's cache, which is not modelled.
template <typename T>
T asc_load_dev(__gm__ T* addr, STOKER_HOST_SITE("asc_load_dev")) {
  stoker::ascend::raw().drain(site, stoker::ascend::Pipe::s);  // So the read may be a poll.
  return *addr;
}

template <typename T>
void asc_store_dev(__gm__ T* addr, std::type_identity_t<T> value) {
  *addr = value;
}

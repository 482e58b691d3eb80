"""What one call of a built-in cannot show: dependent launches, other ranks, and PyTorch's speed."""

import multiprocessing

import cases
import machine
import pytest
import torch
from machine import DEVICE

import stoker


def test_dependent_launches_give_the_same_bytes(runtime):
    """Each kernel reads what the one before it writes, into tensors that start out as NaNs."""
    rows, cols = (8, 256) if machine.REHEARSAL else (4096, 4096)
    x, w = (machine.random(*shape, dtype=torch.bfloat16) for shape in [(rows, 2 * cols), (cols,)])

    def chain(dependent):
        gated, restored = (machine.unwritten(rows, cols, dtype=torch.bfloat16) for _ in range(2))
        codes = machine.unwritten(rows, cols, dtype=torch.float8_e4m3fn)
        scales = machine.unwritten(rows, cols // 128)
        best = machine.unwritten(rows, 8, dtype=torch.bfloat16)
        indices = machine.unwritten(rows, 8, dtype=torch.int32)
        for name, *tensors in [
            ("swiglu", x, gated),
            ("rmsnorm", gated, w, codes, None, scales),
            ("dequantize", codes, scales, restored),
            ("topk", restored, best, indices),
        ]:
            runtime.template(name)(*tensors, dependent=dependent)
        return best, indices

    expected = chain(False)
    for _ in range(3):
        assert all(map(torch.equal, chain(True), expected))


def expert_layer(rank, ranks, handles, barrier):
    """Each expert multiplies by its own id. Ranks that share a GPU take turns on it."""
    if not machine.REHEARSAL:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    runtime, tokens, top_k, hidden, experts = machine.runtime(), 32, 4, 1024, 16
    peers = stoker.PeerMemory(
        runtime, 1 << 20, device=None if machine.REHEARSAL else torch.cuda.current_device()
    )
    handles[rank] = peers.handle
    barrier.wait()
    peers.connect(handles[:])
    torch.manual_seed(rank)
    for _ in range(3):
        x, weights = machine.random(tokens - rank, hidden), machine.random(tokens - rank, top_k)
        ids = cases.integers(0, experts, *weights.shape)
        y, y_weights = (machine.unwritten(ranks, tokens, cols) for cols in (hidden, top_k))
        y_ids, back = (
            machine.unwritten(*y_weights.shape, dtype=torch.int32),
            machine.unwritten(*x.shape),
        )
        runtime.template("moe_dispatch_ranks")(
            x, ids, weights, peers, y, y_ids, y_weights, experts=experts
        )
        y *= (y_weights * (y_ids + rank * experts // ranks)).sum(2, keepdim=True)
        runtime.template("moe_combine_ranks")(y, y_ids, peers, back)
        machine.assert_near(back, x * (weights * ids).sum(1, keepdim=True))
    barrier.wait()


def test_two_processes_exchange_tokens():
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager:
        shared = (
            manager.list([b""] * 2),
            context.Barrier(2, timeout=3600 if machine.REHEARSAL else 80),
        )
        ranks = [
            context.Process(target=expert_layer, args=(i, 2, *shared), daemon=True)
            for i in range(2)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    assert [rank.exitcode for rank in ranks] == [0, 0]


def report_speed(runtime, what, ours, theirs, goal):
    ours(), theirs()
    machine.report_ratio(
        what, runtime.time(theirs).seconds / runtime.time(ours).seconds, at_least=goal
    )


@machine.needs_gpu
@pytest.mark.parametrize(("rows", "k"), [(1, 50), (1, 2048), (1024, 2048)])
def test_topk_beside_pytorch(runtime, rows, k):
    x = machine.random(rows, 131072)
    values, indices = x.topk(k)
    found, topk = torch.empty_like(indices), runtime.template("topk")
    for splits in [1, 16] if rows == 1 else [1]:
        what = f"topk rows={rows} k={k} splits={splits}, speed over torch.topk"
        report_speed(
            runtime, what, lambda s=splits: topk(x, values, found, splits=s), lambda: x.topk(k), 5
        )
        assert torch.equal(x.gather(1, found), x.gather(1, indices))


@machine.needs_gpu
@pytest.mark.parametrize("wgmma", [False, True])
def test_a_prefill_beside_pytorch(runtime, wgmma):
    if wgmma:
        machine.require_hopper(runtime)
    tokens, page_size = 8192, 64
    q, k, v = (machine.random(tokens, heads, 128, dtype=torch.bfloat16) for heads in (32, 8, 8))
    y, attention = torch.empty_like(q), runtime.template("paged_attention")
    caches = [x.unflatten(0, (-1, page_size)) for x in (k, v)]
    batch = [
        torch.tensor(x, dtype=torch.int32, device=DEVICE)
        for x in ([range(tokens // page_size)], [0, tokens], [tokens])
    ]
    backends = torch.nn.attention.SDPBackend
    for backend in (backends.FLASH_ATTENTION, backends.CUDNN_ATTENTION):

        def theirs():
            operands = (x.transpose(0, 1)[None] for x in (q, k, v))
            return torch.nn.functional.scaled_dot_product_attention(
                *operands, is_causal=True, enable_gqa=True
            )

        with torch.nn.attention.sdpa_kernel(backend):
            what = f"paged_attention of {tokens} tokens, {wgmma=}, speed over {backend.name}"
            report_speed(
                runtime, what, lambda: attention(q, *caches, *batch, y, wgmma=wgmma), theirs, 0.9
            )
            machine.assert_near(y, theirs()[0].transpose(0, 1), 2.0**-4)

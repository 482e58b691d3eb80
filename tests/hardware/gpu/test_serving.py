"""What an engine does as it serves: graphs, steps, misses, NVRTC, dependent launches, bundles."""

import os
import time
from pathlib import Path

import machine
import pytest
import torch
from machine import assert_normalized, cuda_results, rmsnorm_tensors

import stoker


def captured(work):
    """A function that repeats what `work` launches. A rehearsal has no graph, and calls it."""
    if machine.REHEARSAL:
        work()
        return work
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


@pytest.mark.parametrize("policy", ["compile", "fallback", "error"])
def test_a_graph_holds_a_loaded_kernel_a_stored_one_and_a_new_one(tmp_path, policy):
    runtime = machine.runtime(CACHE_DIR=tmp_path)
    rmsnorm = runtime.template("rmsnorm")
    loaded, stored, new = calls = [rmsnorm_tensors(cols) for cols in (128, 256, 384)]
    rmsnorm(*loaded)
    runtime.compile("rmsnorm", dtype="f32", cols=256)
    runtime.seal(policy)

    def work():
        rmsnorm(*loaded)
        rmsnorm(*stored)
        if policy == "error":
            with pytest.raises(stoker.MissError):
                rmsnorm(*new)
        else:
            rmsnorm(*new)

    replay = captured(work)
    if not machine.REHEARSAL:
        assert all(y.isnan().all() for _, _, y in calls), "a launch ran and was not captured"
        assert runtime.counters()["fallbacks"] == 0, "the graph would keep the fallback kernel"
    for _ in range(2):
        for x, _, _ in calls:
            x.normal_()
        replay()
        for tensors in calls[:2] if policy == "error" else calls:
            assert_normalized(*tensors)


def two_steps(runtime):
    """A call, and what it adds to x: 100, and 1 for each earlier call on its stream."""
    template = runtime.template(machine.ROOT / "tests/conformance/kernels/two_steps")
    x = torch.randint(1000, (3, 32), dtype=torch.int32, device=machine.DEVICE)
    y, dirty = (machine.unwritten(3, 32, dtype=torch.int32) for _ in range(2))
    return lambda: template(x, y, dirty), lambda: (y - x)[:, 0].tolist()


def test_a_graph_holds_all_steps_and_their_workspaces():
    """The first call of all is captured, so the persistent workspace is made during the capture."""
    call, added = two_steps(machine.runtime())
    replay = captured(call)
    for earlier in range(3):
        replay()
        assert added() == [100 + earlier + machine.REHEARSAL] * 3


@machine.needs_gpu
def test_each_stream_has_its_own_persistent_workspace():
    call, added = two_steps(machine.runtime())
    streams = [torch.cuda.Stream() for _ in range(2)]
    for earlier in range(3):
        for stream in streams:
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                call()
                assert added() == [100 + earlier] * 3


def test_the_exact_kernel_replaces_the_fallback_under_traffic(tmp_path):
    runtime = machine.runtime(CACHE_DIR=tmp_path)
    rmsnorm = runtime.template("rmsnorm")
    rmsnorm(*rmsnorm_tensors(128))
    runtime.seal("fallback")
    times = []
    # Until a call needs no fallback. conftest.py ends a test that takes too long.
    while runtime.counters()["fallbacks"] == len(times):
        tensors = rmsnorm_tensors(5120)
        start = time.perf_counter()
        rmsnorm(*tensors)
        times.append(time.perf_counter() - start)
        assert_normalized(*tensors)
    assert len(times) > 1
    assert not runtime.kernel("rmsnorm", dtype="f32", cols=5120).is_fallback
    machine.report(
        f"the fallback served {len(times) - 1} calls; the slowest took {1e3 * max(times):.2f} ms"
    )


def test_nvrtc_compiles_beside_pytorch(tmp_path):
    runtime = machine.cuda_runtime(CACHE_DIR=tmp_path, USE_NVRTC=1)
    assert "nvrtc" in runtime.probe().toolchain.lower()
    calls = [rmsnorm_tensors(cols) for cols in (128, 7168)]
    for tensors in calls:
        runtime.template("rmsnorm")(*tensors)
    assert runtime.counters()["compiled"] == 2
    with cuda_results():
        for tensors in calls:
            assert_normalized(*tensors)


DEPENDENT = """
__global__ void produce(volatile int* value) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (const long long start = clock64(); clock64() - start < 200000000;) {}
  *value = 1;
}
__global__ void consume(const volatile int* value, int* seen) {
  seen[0] = *value;
  cudaGridDependencySynchronize();
  seen[1] = *value;
}
"""


@pytest.mark.parametrize("dependent", [True, False])
def test_a_dependent_launch_starts_early_and_waits(dependent):
    runtime = machine.cuda_runtime()
    if runtime.device().facts["device.arch"] < 90:
        pytest.skip("this needs sm_90 or later")
    produce, consume = (
        runtime.kernel(stoker.Source(DEPENDENT), name) for name in ("produce", "consume")
    )
    value = torch.zeros(1, dtype=torch.int32, device=machine.DEVICE)
    seen = machine.unwritten(2, dtype=torch.int32)
    for _ in range(2):  # A kernel's first launch may wait for the device.
        value.zero_()
        produce.launch(value, grid=1)
        consume.launch(value, seen, grid=1, dependent=dependent)
    with cuda_results():
        assert seen.tolist() == [0 if dependent else 1, 1]


def test_a_bundle_from_a_machine_with_no_gpu_serves_with_no_compiler(tmp_path):
    bundle = Path(os.environ["GPU_TEST_TREE"]) / "kernels.bundle"
    runtime = machine.cuda_runtime(CACHE_DIR=f"{tmp_path}:{bundle}", NVCC_COMPILER="none")
    assert not runtime.probe().can_compile
    calls = [rmsnorm_tensors(cols) for cols in (1536, 7168)]
    for tensors in calls:
        runtime.template("rmsnorm")(*tensors)
    assert runtime.counters()["bundle_hits"] == 2
    with pytest.raises(stoker.ToolchainError):
        runtime.template("rmsnorm")(*rmsnorm_tensors(128))
    with cuda_results():
        for tensors in calls:
            assert_normalized(*tensors)

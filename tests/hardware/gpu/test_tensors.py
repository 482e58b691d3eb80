"""The Python package with the tensors and streams of PyTorch, CuPy and JAX."""

import machine
import pytest
import torch
from machine import assert_normalized, needs_gpu, rmsnorm_tensors

import stoker
import stoker.torch

# Long enough that a kernel on the wrong stream would surely run first.
CYCLES = 200_000_000


@pytest.fixture(scope="module")
def rmsnorm(runtime):
    template = runtime.template("rmsnorm")
    template(*rmsnorm_tensors(256))  # A load may wait for the device, and so hide a wrong order.
    return template


def assert_waits_for(stream, call, tensors):
    """`call` must see a value of x that `stream` writes only after a while."""
    x, w, y = tensors
    late = torch.randn(x.shape, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        x.copy_(late, non_blocking=True)
    call()
    torch.cuda.synchronize()
    assert_normalized(late, w.cuda(), y.cuda())


def test_the_module_is_for_the_stable_abi():
    assert stoker._native.__file__.endswith(".abi3.so")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_and_parameters_are_used_in_place(rmsnorm, dtype):
    x, w, y = (tensor.to(dtype) for tensor in rmsnorm_tensors(256))
    rmsnorm(x[1:], torch.nn.Parameter(w), y[1:])
    assert_normalized(x[1:], w, y[1:])
    assert y[0].isnan().all()


@pytest.mark.parametrize("gap", [0, 1])
def test_the_row_kernels_take_slices_of_a_fused_tensor(runtime, gap):
    """Each gives the same for a slice as for a dense copy of it, and leaves the rest alone."""
    qkv = machine.random(33, 1024 + gap, dtype=torch.bfloat16)
    w, cos_sin = machine.random(128, dtype=torch.bfloat16), machine.random(64, 128)
    positions = torch.arange(33, dtype=torch.int32, device=machine.DEVICE)
    dense = qkv[:, :512].clone().view(33, 4, 128)
    rest = qkv[:, 512:].clone()
    results = []
    for q in (dense, qkv[:, :512].view(33, 4, 128)):
        y = machine.unwritten(33, 256, dtype=torch.bfloat16)
        codes, scales = (
            machine.unwritten(33, 512, dtype=torch.float8_e4m3fn),
            machine.unwritten(33, 4),
        )
        runtime.template("swiglu")(q.flatten(1), y)
        runtime.template("quantize")(q.flatten(1), codes, scales)
        runtime.template("rope")(q, positions, cos_sin)
        runtime.template("rmsnorm")(q, w, q)
        results.append((q, y, codes, scales))
    for expected, actual in zip(*results, strict=True):
        machine.assert_near(actual, expected, 2.0**-6)
    assert torch.equal(qkv[:, 512:], rest)


def test_a_workspace_comes_from_pytorch(runtime):
    ids = torch.tensor([[1], [0], [1]], dtype=torch.int32, device=machine.DEVICE)
    sizes = [(3,), (3, 1), (2,), (3,)]
    outputs = [machine.unwritten(*size, dtype=torch.int32) for size in sizes]
    x, y = machine.random(3, 8), machine.unwritten(3, 8)
    runtime.template("moe_dispatch")(x, ids, y, *outputs, alignment=1)
    assert torch.equal(y, x[[1, 0, 2]])


@needs_gpu
@pytest.mark.parametrize("way", ["default", "current", "named"])
def test_a_call_goes_to_its_stream(rmsnorm, way):
    tensors = rmsnorm_tensors(256)
    stream = torch.cuda.default_stream() if way == "default" else torch.cuda.Stream()

    def call():
        with torch.cuda.stream(stream if way == "current" else None):
            rmsnorm(*tensors, stream=stream if way == "named" else None)

    assert_waits_for(stream, call, tensors)


@needs_gpu
def test_a_call_on_another_stream_is_seen_not_to_wait(rmsnorm):
    tensors = rmsnorm_tensors(256)
    with pytest.raises(AssertionError, match="differ"):
        assert_waits_for(torch.cuda.Stream(), lambda: rmsnorm(*tensors), tensors)


@needs_gpu
def test_only_pinned_host_memory_is_taken(rmsnorm):
    x, w, y = rmsnorm_tensors(256)
    with pytest.raises(stoker.InputError, match="'w' is in host memory"):
        rmsnorm(x, w.cpu(), y)
    pinned, stream = [tensor.cpu().pin_memory() for tensor in (x, w, y)], torch.cuda.Stream()

    def call():
        with torch.cuda.stream(stream):
            rmsnorm(*pinned)

    assert_waits_for(stream, call, pinned)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["default", pytest.param("reduce-overhead", marks=needs_gpu)])
def test_a_custom_op_works_under_torch_compile(rmsnorm, mode):
    op = stoker.torch.custom_op(f"gpu_test::rmsnorm_{mode.replace('-', '_')}", rmsnorm)

    def layer(x, w):
        y = torch.empty_like(x)
        op(x + 1, w, y)
        return y * 2

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, mode=mode)
    for _ in range(4):  # With graphs: a warm-up, a capture, and replays.
        x, w, _ = rmsnorm_tensors(256)
        assert_normalized(x + 1, w * 2, compiled(x, w))


@needs_gpu
def test_cupy_gives_its_arrays_and_its_current_stream(rmsnorm):
    import cupy

    tensors = rmsnorm_tensors(256)
    arrays = [cupy.from_dlpack(tensor) for tensor in tensors]
    stream = cupy.cuda.Stream(non_blocking=True)

    def call():
        with stream:
            rmsnorm(*arrays)

    assert_waits_for(torch.cuda.ExternalStream(stream.ptr), call, tensors)
    tensors = rmsnorm_tensors(256)
    arrays = [cupy.from_dlpack(tensor) for tensor in tensors]
    external = torch.cuda.ExternalStream(stream.ptr)
    assert_waits_for(external, lambda: rmsnorm(*arrays, stream=stream), tensors)


def test_a_jax_array_is_an_input_and_no_output(rmsnorm, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    monkeypatch.setenv("JAX_PLATFORMS", machine.DEVICE)
    import jax

    x, w, y = rmsnorm_tensors(256)
    array = jax.numpy.asarray(x.cpu().numpy())
    rmsnorm(array, w, y)
    assert_normalized(x, w, y)
    with pytest.raises(stoker.InputError, match="'y' is an output, but is read-only"):
        rmsnorm(x, w, array)

"""Devices and streams, on the stand-in CUDA driver with two GPUs."""

import pytest
from doubles import BUILD

START = """
    import ctypes, numpy as np, pytest, stoker, tvm_ffi, types
    from doubles import Foreign
    rmsnorm = stoker.template("rmsnorm")
    arrays = [np.zeros(shape, np.float32) for shape in ((3, 8), 8, (3, 8))]
    def on(ordinal):
        return [Foreign(array, (2, ordinal)) for array in arrays]
"""


@pytest.fixture
def launches(python, tmp_path, shared_store):
    """The devices on which a program launches."""

    def run(program):
        log = tmp_path / "launches.txt"
        python(
            START + program,
            STOKER_JIT_BACKEND="cuda",
            STOKER_JIT_CACHE_DIR=str(shared_store),
            LD_LIBRARY_PATH=str(BUILD / "tests/doubles/cuda"),
            STAND_IN_CUDA_DEVICES="h100,h100",
            STAND_IN_LAUNCH_LOG=str(log),
        )
        return [int(line.split("device=")[1][0]) for line in log.read_text().splitlines()]

    return run


def test_the_tensors_choose_the_device(launches):
    program = """
    rmsnorm(*on(1))
    rmsnorm(*on(0))
    rmsnorm(Foreign(arrays[0], (3, 0)), *on(1)[1:])  # Pinned memory.
    held = stoker.kernel("rmsnorm", dtype="f32", cols=8, device=1)
    held(*on(1))
    stoker.Runtime(host_tensors=True).template("rmsnorm")(*arrays)
    for call, tensors, message in [
        (rmsnorm, on(0)[:2] + on(1)[2:], "'y' is on device 1, but 'x' is on device 0"),
        (rmsnorm, on(0)[:2] + arrays[2:], "'y' is in host memory"),
        (rmsnorm, on(2), "'x' is on device 2, but the runtime has only 2"),
        (held, on(0), "'x' is on device 0, but the kernel is on device 1"),
    ]:
        with pytest.raises(stoker.InputError, match=message):
            call(*tensors)
    """
    assert launches(program) == [1, 0, 1, 1, 0]


def test_the_callers_stream_reaches_the_driver(launches):
    # The stand-in refuses a stream that it did not make.
    program = """
    rmsnorm(*on(0))
    cuda, made = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    # No context, no stream: the first launch has left one current.
    assert cuda.cuStreamCreate(ctypes.byref(made), 0) == 0
    tensors = on(0)
    rmsnorm(*tensors)
    rmsnorm(*tensors, stream=types.SimpleNamespace(cuda_stream=made.value))
    assert tensors[2].streams == [1, made.value]
    with pytest.raises(stoker.DriverError) as raised:
        rmsnorm(*tensors, stream=1234)
    assert raised.value.code == 400

    # These have DLPack's exchange table, and a current stream.
    capsules = [tensor.__dlpack__(max_version=(1, 1)) for tensor in tensors]
    tensors = [tvm_ffi.core.DLTensorTestWrapper(tvm_ffi.from_dlpack(each)) for each in capsules]
    with tvm_ffi.use_raw_stream(tvm_ffi.device("cuda:0"), 1234):
        with pytest.raises(stoker.DriverError):
            rmsnorm(*tensors)
        rmsnorm(*tensors, stream=made.value)
    rmsnorm(*tensors)
    """
    assert launches(program) == [0] * 5


def test_a_workspace_is_allocated_on_a_stream_that_the_library_gave(launches):
    program = """
    import json, pathlib, stoker._interop
    stoker._interop.allocate_like = lambda like, size, name: Foreign(np.zeros(size, "u1"), (2, 0))
    pathlib.Path("k.cuh").write_text("__global__ void k(float*, float*) {}")
    pathlib.Path("template.json").write_text(json.dumps({
        "name": "k",
        "args": [{"name": "y", "tensor": "f32", "shape": [8], "out": True},
                 {"name": "room", "tensor": "f32", "shape": [4], "workspace": True}],
        "cuda": {"source": "k.cuh", "entry": "k", "grid": [1], "block": [1]}}))
    stoker.template(pathlib.Path.cwd())(on(0)[1])
    """
    assert launches(program) == [0]


def test_a_forked_child_fails_and_does_not_turn_to_the_cpu(python):
    program = """
    import os, stoker
    assert stoker.Runtime().target() == "sm_90a"
    if os.fork() == 0:
        stoker.Runtime().target()
    else:
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
    """
    driver = {"STOKER_JIT_BACKEND": "", "LD_LIBRARY_PATH": str(BUILD / "tests/doubles/cuda")}
    assert "forked after CUDA had started" in python(program, **driver).stderr


def test_a_plan_without_targets_is_for_the_callers_device(python):
    program = """
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert cuda.cuInit(0) == 0 and cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 1) == 0
    plan = [{"template": "rmsnorm", "with": {"dtype": "f32", "cols": 8}}]
    print(*(miss.target for miss in stoker.Runtime().prewarm(plan, check=True).missing))
    """
    result = python(
        START + program,
        STOKER_JIT_BACKEND="cuda",
        LD_LIBRARY_PATH=str(BUILD / "tests/doubles/cuda"),
        STAND_IN_CUDA_DEVICES="a100,h100",
    )
    assert result.stdout == "sm_90a\n"


def test_peer_memory_is_shared_through_cuda_ipc(launches):
    program = """
    import subprocess, sys
    runtime = stoker.default_runtime()
    own, second = (stoker.PeerMemory(runtime, 4096, device=1) for _ in range(2))
    assert own.__dlpack_device__() == (2, 1)
    with pytest.raises(stoker.DriverError, match="rank 1 is running, as another process"):
        own.connect([own.handle, second.handle])
    code = "import stoker; peers = stoker.PeerMemory(stoker.Runtime(), 4096)"
    code += "; print(peers.handle.hex()); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    other = subprocess.Popen([sys.executable, "-u", "-c", code], text=True, **pipes)
    own.connect([bytes.fromhex(other.stdout.readline()), own.handle])
    x, y = (Foreign(np.zeros(shape, "f4"), (2, 1)) for shape in [(2, 3, 8), (3, 8)])
    stoker.template("moe_combine_ranks")(x, Foreign(np.zeros((2, 3, 1), "i4"), (2, 1)), own, y)
    other.communicate("done")
    """
    assert launches(program) == [1, 1, 1]

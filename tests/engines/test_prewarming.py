"""Real JITs and whole engines: prewarmed on the virtual GPU, and then started from a bundle."""

import os
import socket
import tempfile

import pytest
from servers import KEEP_BYTECODE, programs_of, serve, write_model
from test_jits import HERE, Machine, counts, pod_of


def prewarm_and_start_again(stoker, nvcc, engine, command, *options):
    """Returns the JITs that asked for something."""
    under = ["prewarm", "--gpu=h100", *options]
    stoker.env |= KEEP_BYTECODE
    stoker.env["PATH"] = f"{programs_of(engine)}:{stoker.env['PATH']}"
    # ENGINE_TEST_STORE spares the compiles of earlier cases and runs.
    if lasting := os.environ.get("ENGINE_TEST_STORE"):
        stoker.env["STOKER_JIT_CACHE_DIR"] = lasting
    # The path of a Unix socket has to be short.
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        built = Machine(stoker, "builder", TMPDIR=first).run(*command, under=under)
        assert (built["gaps"], built["passed_on"]) == ([], 0)
        started = pod_of(stoker, nvcc, TMPDIR=second).run(*command, under=under)
    assert (started["compiled"], started["passed_on"], started["refused"]) == (0, 0, 0)
    # With no compiler the engine must not have turned a JIT off.
    assert counts(started).keys() == counts(built).keys()
    return set(counts(started))


def test_a_plain_script(stoker, nvcc):
    jits = ["triton", "inductor", "deepgemm", "flashinfer", "cute_dsl"]
    command = ["python", HERE / "use_on_a_gpu.py", *jits]
    asked = prewarm_and_start_again(stoker, nvcc, "vllm", command)
    assert asked == {"CuTe DSL", "DeepGEMM", "FlashInfer", "Triton"}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("model", ["qwen3", "qwen3-moe", "deepseek-v3.2"])
@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_an_engine(stoker, nvcc, engine, model, ranks):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = serve(engine, write_model(stoker.directory, model), ranks, port)
    asked = prewarm_and_start_again(stoker, nvcc, engine, command, f"--gpus={ranks}", "--sweep")
    assert asked >= {"DeepGEMM", "Triton"}

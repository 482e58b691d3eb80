"""Every command ends on SIGINT and SIGTERM, and leaves nothing behind."""

import json
import os
import select
import signal
from pathlib import Path

import pytest

HOST = ["--target", "host"]
DEADLINE = 120


def temporary_files(stoker):
    return [*stoker.directory.glob(".stoker*"), *Path(stoker.env["TMPDIR"]).glob("stoker-??????")]


@pytest.mark.parametrize(
    ("command", "number"),
    [("prewarm", signal.SIGINT), ("compile", signal.SIGTERM), ("run", signal.SIGHUP)],
)
def test_a_signal_ends_the_compilers(stoker, fill, command, number):
    # The compiler says that it has started, and holds the pipe open for as long as it lives.
    os.mkfifo("alive")
    compiler = stoker.write(
        "stuck-compiler",
        f"""#!/bin/sh
        case " $* " in *" -shared "* | *" -c "*) ;; *) exec c++ "$@" ;; esac
        exec >'{stoker.directory}/alive'
        echo started
        exec sleep 1000""",
    )
    compiler.chmod(0o755)
    stoker.env["STOKER_JIT_HOST_COMPILER"] = str(compiler)
    alive = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)

    words = [fill(1)] if command == "prewarm" else ["./fill", "value=1"]
    process = stoker.start(command, *words, *HOST, "--json")
    assert alive in select.select([alive, process.stdout], [], [])[0], process.communicate()
    assert os.read(alive, 100) == b"started\n"
    process.send_signal(number)
    assert json.loads(process.communicate(timeout=DEADLINE)[0])["error_kind"] == "cancelled"
    assert process.returncode == 1
    assert select.select([alive], [], [], DEADLINE)[0], "the compiler lives on"
    os.close(alive)
    assert temporary_files(stoker) == []


def test_a_signal_ends_work_that_never_looks_for_it(stoker):
    """A prewarm reads its model once it is cancellable, so the grace period has to run out."""
    os.mkfifo("config.json")
    stoker.write("plan.json", {"model": "config.json"})
    process = stoker.start("prewarm", "plan.json", *HOST)
    with Path("config.json").open("w"):  # This returns once the command is reading.
        process.terminate()
        process.communicate(timeout=DEADLINE)
    assert process.returncode == -signal.SIGTERM


def test_a_signal_leaves_no_half_written_output(stoker, shared_store):
    """The first output is staged while the second, a pipe that is too small for it, blocks."""
    stoker.write("two/k.cuh", "__global__ void k(int* a, int* b) { *a = *b = 1; }")
    args = [{"name": name, "tensor": "i32", "shape": [1 << 18], "out": True} for name in "ab"]
    cuda = {"source": "k.cuh", "entry": "k", "grid": [1], "block": [1]}
    stoker.write("two/template.json", {"args": args, "cuda": cuda})
    stoker.write("a.npy", "old")
    os.mkfifo("b.npy")
    reader = os.open("b.npy", os.O_RDONLY | os.O_NONBLOCK)

    def inherit_awkward_settings():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

    words = ["--out=a=a.npy", "--out=b=b.npy", "--cache-dir", shared_store]
    process = stoker.start("run", "./two", *HOST, *words, preexec_fn=inherit_awkward_settings)
    assert reader in select.select([reader, process.stdout], [], [])[0], process.communicate()
    assert temporary_files(stoker) != []
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=DEADLINE)
    os.close(reader)
    assert process.returncode == -signal.SIGINT
    assert Path("a.npy").read_text() == "old"
    assert temporary_files(stoker) == []

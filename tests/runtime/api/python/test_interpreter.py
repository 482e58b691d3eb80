"""Living in an interpreter: import, the GIL, Ctrl-C, fork and exit."""

import ast
import threading
from pathlib import Path

import numpy as np
import pytest
from doubles import HeldCompiler, ends

import stoker

HELD = """
    import os, signal, sys, threading, numpy as np, stoker
    from doubles import HeldCompiler, ends
    compiler = HeldCompiler()
    runtime = stoker.Runtime(settings=compiler.settings | {"DEBUG": 1})
    y = np.zeros(4, np.int32)
"""


def test_importing_starts_nothing(python, tmp_path):
    program = """
    import os, sys, stoker
    assert len(os.listdir("/proc/self/task")) == 1
    assert not {"numpy", "torch"} & set(sys.modules)
    """
    assert python(program, STOKER_JIT_JOBS="wrong").stderr == ""
    assert not (tmp_path / "store").exists()


def test_the_stubs_name_what_the_module_has():
    def compare(stub, real):
        nodes = [node for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        public = {name for name in dir(real) if not name.startswith("_")}
        assert {node.name for node in nodes if not node.name.startswith("_")} == public
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                compare(node, getattr(real, node.name))

    compare(ast.parse(Path(stoker.__file__).with_name("_native.pyi").read_text()), stoker._native)


def test_other_threads_run_during_a_compile(fill):
    compiler = HeldCompiler()
    helper = threading.Thread(target=lambda: (compiler.wait_for_start(), compiler.release()))
    helper.start()
    y = np.zeros(4, np.int32)
    stoker.Runtime(settings=compiler.settings).template(fill)(y, value=3)
    helper.join()
    assert y[0] == 3


@pytest.mark.usefixtures("warm_store")
def test_other_threads_run_during_a_launch_on_the_cpu():
    text = "__global__ void meet(volatile int* flags) { flags[0] = 1; while (!flags[1]) {} }"
    kernel, flags = stoker.Runtime().kernel(stoker.Source(text, "meet")), np.zeros(2, np.int32)

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    threading.Thread(target=answer, daemon=True).start()
    kernel.launch(flags, grid=1)
    assert list(flags) == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        "runtime.template('./fill')(y, value=1)",
        "runtime.compile('./fill', value=1)",
        "runtime.prewarm([{'template': './fill', 'with': {'value': 1}}])",
        "(future := runtime.request('./fill', value=1)).result()",
    ],
)
def test_ctrl_c_ends_a_wait_and_the_runtime_goes_on(python, fill, call):
    program = f"""
    def interrupt():
        compiler.wait_for_start()
        os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    future = None
    try:
        {call}
    except KeyboardInterrupt:
        if future:
            future.cancel()
        assert ends(compiler.pid)
        runtime.template('./fill')(y, value=1)
        print(y[0])
    """
    assert python(HELD + program).stdout == "1\n"


@pytest.mark.parametrize(
    "start",
    [
        "future = runtime.request('./fill', value=1)",
        "threading.Thread(target=lambda: runtime.kernel('./fill', value=1), daemon=True).start()",
    ],
)
def test_exit_stops_a_compile_in_flight(python, fill, start):
    # This handler runs after Stoker's, and leaves its threads no more time.
    leave = "    import atexit, os; atexit.register(os._exit, 0)"
    program = leave + HELD + f"    {start}\n    print(compiler.wait_for_start(), flush=True)"
    assert ends(int(python(program).stdout))


def test_a_forked_child_compiles_and_leaves_the_parents_work_alone(python, fill):
    program = """
    future = runtime.request('./fill', value=1)
    compiler.wait_for_start()
    if (child := os.fork()) == 0:
        runtime.template('./fill')(y, value=2)
        sys.exit(int(y[0]))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    compiler.release()
    future.result()(y)
    print(status, y[0])
    """
    assert python(HELD + program).stdout == "2 1\n"


@pytest.mark.usefixtures("warm_store")
def test_a_background_message_arrives_without_another_call(python, fill):
    program = """
    import logging, queue, time, stoker
    heard = queue.Queue()
    handler = logging.Handler()
    handler.emit = heard.put
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    runtime = stoker.Runtime(settings={"PRINT_LOAD_TIME": 1})
    runtime.request("./fill", value=1)
    # Python hands over such a message only while its main thread runs, so that must not block.
    deadline = time.monotonic() + 300
    while heard.empty() and time.monotonic() < deadline:
        time.sleep(0.01)
    print(heard.get_nowait().getMessage())
    """
    assert "loaded" in python(program).stdout

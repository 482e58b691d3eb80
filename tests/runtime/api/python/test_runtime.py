"""The calls around a launch: compiling ahead, miss policies, reports and the store."""

import gc
import logging
import pickle
import runpy
import shutil
import sys
import threading
import weakref

import numpy as np
import pytest
from doubles import ROOT, HeldCompiler

import stoker


def test_settings_come_from_options_then_the_prefix_then_defaults(monkeypatch):
    monkeypatch.setenv("MINE_JIT_JOBS", "3")
    monkeypatch.setenv("MINE_JIT_ON_MISS", "warn")
    runtime = stoker.Runtime(
        "MINE", settings={"ON_MISS": "error", "DEBUG": False}, defaults={"JOBS": 5}
    )
    settings = runtime.settings()
    assert (settings["JOBS"].value, settings["JOBS"].origin) == ("3", "MINE_JIT_JOBS")
    assert (settings["ON_MISS"].value, settings["ON_MISS"].origin) == ("error", "option")
    with pytest.raises(stoker.InputError, match="JOBS"):
        stoker.Runtime(settings={"JOBS": "many"})


def test_a_runtime_describes_the_machine_and_its_templates():
    runtime = stoker.Runtime()
    fit = runtime.probe()
    assert (fit.target, fit.can_compile, fit.can_run, fit.problems) == ("host", True, True, [])
    assert (runtime.target(), runtime.device_count(), runtime.device().is_cpu) == ("host", 1, True)
    assert "host" in [status.name for status in runtime.diagnose()]
    assert "rmsnorm" in runtime.template_names()
    assert (
        runtime.template("rmsnorm").info.args["y"].description
        == "out tensor (has_scales ? f8e4m3 : dtype)[*batches, rows, cols], strided"
    )
    assert runtime.layout("rmsnorm", cols=4).tensors[2] == stoker.TensorSpec(
        "y", "f32", (8, 4), "out"
    )
    assert runtime.render("rmsnorm", dtype="f32", cols=4).entry == "rmsnorm<float, 4, 32, false>"
    with pytest.raises(stoker.InputError, match="'rmsnorm'"):
        runtime.template("rmsnrom")


def test_a_rendered_source_reaches_the_templates_entry(fill):
    runtime = stoker.Runtime()
    assert not runtime.why(fill, value=1).hit
    binary = runtime.compile(fill, value=1)
    assert (binary.was_compiled, binary.data[:4]) == (True, b"\x7fELF")
    assert binary.kernels[0].parameter_sizes == [8]
    source = runtime.render(fill, value=1)
    assert runtime.why(source).hit
    assert not runtime.compile(source).was_compiled
    assert runtime.counters()["compiled"] == 1
    assert 'runtime="mine"' in runtime.prometheus("mine")


@pytest.mark.usefixtures("warm_store")
def test_source_comes_from_a_file_or_holds_several_kernels(fill):
    runtime, y = stoker.Runtime(), np.zeros(1, np.int32)
    runtime.kernel(stoker.read_source(fill / "fill.cuh", "fill<3>")).launch(y, grid=1)
    text = "__global__ void a(int* y) { *y = 0; } __global__ void b(int* y) { *y *= N; }"
    runtime.kernel(stoker.Source(text, defines={"N": 5}), "b").launch(y, grid=1)
    assert y[0] == 15
    with pytest.raises(stoker.InputError, match="flags is '-O2'; expected a list"):
        runtime.compile(stoker.Source(text, flags="-O2"))


def test_errors_have_their_types(fill):
    with pytest.raises(stoker.CompileError, match="thirteen is unlucky"):
        stoker.Runtime().compile(fill, value=13)
    with pytest.raises(stoker.ToolchainError):
        stoker.Runtime(settings={"HOST_COMPILER": "./absent"}).compile(fill, value=1)
    trap = stoker.Runtime().kernel(stoker.Source("__global__ void k() { __trap(); }", "k"))
    with pytest.raises(stoker.DriverError) as raised:
        trap.launch(grid=1)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_plan_is_a_file_a_dict_or_items(fill, tmp_path):
    runtime, steps = stoker.Runtime(), []
    item = {"template": fill, "with": {"value": [range(3, 0, -2), np.int64(13)]}}
    report = runtime.prewarm({"targets": ["host"], "kernels": [item]}, progress=steps.append)
    assert (report.distinct, report.compiled, steps[-1].compiled) == (3, 2, 2)
    assert "unlucky" in report.failures[0].message

    (tmp_path / "plan.json").write_text('{"template": "./fill", "with": {"value": [1, 3]}}')
    assert runtime.prewarm("plan.json").cached == 2
    assert runtime.prewarm(runtime.render(fill, value=value) for value in (1, 3)).cached == 2
    assert runtime.preload([{"template": "./fill", "with": {"value": 3}}]).loaded == 1
    with pytest.raises(stoker.InputError, match="'with'"):
        runtime.prewarm([{"template": "rmsnorm", "whith": {}}])


def test_a_sealed_runtime_refuses_a_miss_and_tells_the_hook(fill, monkeypatch):
    runtime, heard, y = stoker.Runtime(), [], np.zeros(4, np.int32)
    template = runtime.template(fill)
    template(y, value=1)
    runtime.seal(hook=lambda miss: heard.append((miss.values, threading.current_thread())))
    template(y, value=1)
    with pytest.raises(stoker.MissError, match="value=2"):
        template(y, value=2)
    assert heard == [({"value": "2"}, threading.current_thread())]

    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: ignored.append(report.exc_type))
    runtime.seal(hook=lambda miss: 1 / 0)
    template(y, value=2, on_miss="compile")
    assert (y[0], ignored) == (2, [ZeroDivisionError])


def test_a_fallback_stands_in_until_the_exact_kernel_is_loaded():
    runtime = stoker.Runtime()
    assert runtime.kernel("rmsnorm", dtype="f32", cols=4, on_miss="fallback").is_fallback
    runtime.request("rmsnorm", dtype="f32", cols=4).result()
    assert not runtime.kernel("rmsnorm", dtype="f32", cols=4, on_miss="fallback").is_fallback


def test_a_future_times_out_and_then_gives_its_kernel(fill):
    compiler = HeldCompiler()
    future = stoker.Runtime(settings=compiler.settings).request(fill, value=4)
    compiler.wait_for_start()
    assert not future.done()
    assert not future.wait(0.05)
    with pytest.raises(TimeoutError):
        future.result(0)
    compiler.release()
    y = np.zeros(4, np.int32)
    future.result()(y)
    assert y[0] == 4


def test_a_future_is_cancelled(fill):
    compiler = HeldCompiler()
    future = stoker.Runtime(settings=compiler.settings).request(fill, value=4)
    compiler.wait_for_start()
    future.cancel()
    with pytest.raises(stoker.Cancelled):
        future.result()


def test_messages_reach_the_logger(fill, caplog):
    runtime = stoker.Runtime(settings={"PRINT_COMPILER_COMMAND": True}, logger="engine.jit")
    with caplog.at_level(logging.INFO):
        runtime.kernel(fill, value=1, on_miss="warn")
    levels = {record.levelname for record in caplog.records if record.name == "engine.jit"}
    assert levels == {"INFO", "WARNING"}


def test_the_store_is_listed_shipped_and_cleared(fill, tmp_path):
    runtime = stoker.Runtime()
    key, store = runtime.compile(fill, value=1).key, runtime.store
    assert [(entry.key, entry.target) for entry in store.entries()] == [(key, "host")]
    details = store.show(key[:8])[0]
    assert (details.values, details.source.entry) == ({"value": "1"}, "fill<1>")
    assert (store.verify().sound, store.collect_garbage().entries) == (1, 0)
    plan = {"template": fill, "with": {"value": 1}}
    assert store.export_bundle(tmp_path / "bundle", plan=plan).entries == 1
    assert (store.clear().entries, store.stats().entries) == (1, 0)
    assert store.import_bundle("bundle").entries == 1
    assert (store.stats().entries, store.stats().layers[0].kind) == (1, "store")
    assert store.remote() is None


def test_a_remote_tier_that_is_down_is_reported_and_counted(fill):
    runtime = stoker.Runtime(settings={"REMOTE": "unix://hunter2@/nonexistent/socket"})
    assert runtime.compile(fill, value=1).was_compiled
    assert runtime.counters()["remote_errors"] >= 1
    status = runtime.store.remote()
    assert status.address == "redis+unix://:***@/nonexistent/socket?db=0"
    assert "cannot connect" in status.problem


def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/python/quickstart.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "rmsnorm: [1. 2. 3. 4.]" in output
    assert "add: [11. 12. 13. 14.]" in output
    assert "refused: " in output


def test_a_history_follows_the_librarys_new_signature(fill):
    stoker.Runtime(signature="1").compile(fill, value=5)
    upgraded = stoker.Runtime(signature="2")
    assert upgraded.prewarm({"history": True}).compiled == 1
    assert not upgraded.compile(fill, value=5).was_compiled
    # A program that knows no signature keeps each entry's.
    assert stoker.Runtime().prewarm({"history": True}).cached == 2


@pytest.mark.usefixtures("warm_store")
def test_a_relative_template_follows_the_working_directory(fill, monkeypatch, tmp_path):
    other = shutil.copytree(fill, tmp_path / "other/fill") / "fill.cuh"
    other.write_text(other.read_text().replace("= kValue;", "= -kValue;"))
    runtime, y = stoker.Runtime(), np.zeros(4, np.int32)
    first = runtime.template("./fill")
    monkeypatch.chdir("other")
    runtime.template("./fill")(y, value=1)
    assert y[0] == -1
    runtime.refresh()
    first(y, value=1)
    assert y[0] == 1


@pytest.mark.usefixtures("warm_store")
def test_every_spelling_of_a_template_is_one_version(fill):
    runtime, y = stoker.Runtime(), np.zeros(4, np.int32)
    template = runtime.template("fill")
    source = fill / "fill.cuh"
    source.write_text(source.read_text().replace("= kValue;", "= -kValue;"))
    runtime.preload([{"template": fill, "with": {"value": 1}}])
    runtime.seal()
    template(y, value=1)
    assert y[0] == 1


@pytest.mark.usefixtures("warm_store")
def test_an_engine_whose_method_is_the_hook_is_collected(fill):
    class Engine:
        def __init__(self):
            self.runtime = stoker.Runtime()
            self.held = [self.runtime.template(fill), self.runtime.request(fill, value=1)]
            self.held.append(self.held[1].result())
            self.runtime.seal("warn", self.on_miss)

        def on_miss(self, miss):
            pass

    alive = weakref.ref(Engine())
    gc.collect()
    assert alive() is None


@pytest.mark.usefixtures("warm_store")
def test_the_same_kernel_compares_equal(fill):
    runtime = stoker.Runtime()
    one, again, two = (runtime.kernel(fill, value=value) for value in (1, 1, 2))
    assert one == again
    assert len({one, again, two, None}) == 3


def test_arguments_of_the_wrong_type_are_named(fill):
    runtime = stoker.Runtime()
    for words, call in {
        "device is 'cuda:0'": lambda: runtime.kernel(fill, value=1, device="cuda:0"),
        "hook is 3": lambda: runtime.seal("warn", 3),
        "a logger's name": lambda: stoker.Runtime(logger=object()),
        "defines is": lambda: runtime.compile(stoker.Source("", defines=["A"])),
        "not a Template": lambda: runtime.kernel(runtime.template(fill), value=1),
    }.items():
        with pytest.raises(stoker.InputError, match=words):
            call()

import json

import numpy as np
import pytest
from doubles import BUILD

import stoker


def test_a_template_that_is_held_moves_to_the_winner(tmp_path):
    (tmp_path / "k.cuh").write_text(
        """template <bool kSlow> __global__ void k(int* y) {
             for (volatile int i = 0; i < (kSlow ? 10000000 : 0);) i = i + 1;
             *y = 7;
           }"""
    )
    manifest = {
        "name": "k",
        "params": {"slow": {"type": "bool", "default": True, "tune": [False]}},
        "args": [{"name": "y", "tensor": "i32", "shape": [1], "out": True}],
        "cuda": {"source": "k.cuh", "entry": "k<{{slow}}>", "grid": [1], "block": [1]},
    }
    (tmp_path / "template.json").write_text(json.dumps(manifest))
    runtime = stoker.Runtime(settings={"TARGET": "host", "CACHE_DIR": tmp_path / "store"})
    k, y = runtime.template(tmp_path), np.zeros(1, np.int32)
    k(y)

    seen = []
    report = runtime.tune(tmp_path, progress=seen.append)
    assert report.stored
    assert report.tuning.values == report.candidates[0].values == {"slow": "false"}
    assert {step.stage for step in seen} == {"compiling", "trying", "deciding"}
    assert runtime.store.tunings() == [report.tuning]
    loaded = runtime.counters()["store_hits"]
    assert runtime.time(lambda: k(y), seconds=0).runs == 3
    assert runtime.counters()["store_hits"] == loaded + 1
    assert runtime.kernel(tmp_path).key == runtime.kernel(tmp_path, slow=False).key
    assert runtime.counters()["store_hits"] == loaded + 1

    with pytest.raises(ZeroDivisionError):
        runtime.time(lambda: 1 / 0)
    assert runtime.store.forget_tunings("k") == 1
    assert runtime.layout(tmp_path).values == {"slow": "true"}


def test_a_lost_device_has_its_own_exception(tmp_path, python):
    (tmp_path / "k.cuh").write_text("template <int kKind> __global__ void k(int* y) { *y = 7; }")
    manifest = {
        "name": "k",
        "params": {"kind": {"type": "int", "default": 0, "tune": [1]}},
        "args": [{"name": "y", "tensor": "i32", "shape": [1], "out": True}],
        "cuda": {"source": "k.cuh", "entry": "k<{{kind}}>", "grid": [1], "block": [1]},
    }
    (tmp_path / "template.json").write_text(json.dumps(manifest))
    program = """
        import pathlib, pytest, stoker
        with pytest.raises(stoker.DeviceLost, match="kind=1") as raised:
            stoker.Runtime().tune(pathlib.Path.cwd())
        assert raised.value.code == 700
    """
    driver = {"LD_LIBRARY_PATH": str(BUILD / "tests/doubles/cuda"), "STOKER_JIT_BACKEND": "cuda"}
    python(program, **driver, STAND_IN_FAULTY_KERNEL="Li1E")

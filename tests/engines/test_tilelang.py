"""examples/tilelang, with TileLang from PyPI."""

import subprocess


def test_tilelangs_kernels_are_compiled_once(stoker, nvcc):
    def run():
        paths = f"{stoker.root}/.deps/tilelang:{stoker.build}/python"
        env = stoker.env | {"PYTHONPATH": paths, "TILELANG_DISABLE_CACHE": "1"}
        script = stoker.root / "examples/tilelang/kernels.py"
        command = [stoker.root / ".deps/torch/bin/python", "-B", script]
        return subprocess.check_output(command, env=env, text=True).splitlines()[-2:]

    assert run() == ["matmul: compiled", "swiglu: compiled"]
    assert run() == ["matmul: cached", "swiglu: cached"]
    entries = stoker.json("cache", "ls")["entries"]
    stored = sorted((entry["symbol"], entry["target"]) for entry in entries)
    assert stored == [("matmul_kernel", "sm_90a"), ("swiglu_kernel", "sm_90a")]

"""The unmodified wheel of Triton with Stoker's cache manager. It needs neither PyTorch nor a GPU.

Each process spends a second hashing Triton's library, so there are few of them.
"""

import json
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PRELUDE = """
import os, pathlib, triton
from triton.runtime.cache import get_cache_manager
from softmax_kernel import compile_kernel
"""


@pytest.fixture
def triton(stoker):
    """Runs Python under `stoker exec`, in an interpreter that does not have Stoker's package."""
    stoker.env["PYTHONPATH"] = f"{stoker.root}/.deps/triton:{HERE}"
    stoker.env["PYTHONPYCACHEPREFIX"] = str(stoker.build / "tests/pycache")

    def run(code, directory="triton", **variables):
        usual = stoker.env
        stoker.env = usual | {"TRITON_CACHE_DIR": str(stoker.directory / directory), **variables}
        script = stoker.write("script.py", PRELUDE + textwrap.dedent(code))
        done = stoker("exec", "--report", "report.json", "--", sys.executable, script)
        stoker.env = usual
        done.report = json.loads(Path("report.json").read_text())
        done.counts = tuple(
            done.report[count] for count in ("hits", "compiled", "passed_on", "refused")
        )
        return done

    return run


def test_ranks_compile_a_kernel_once_and_a_bundle_serves_a_pod(stoker, triton):
    ranks = """
        import hashlib, multiprocessing
        from triton.runtime.build import compile_so_from_src

        def rank(number):
            triton.knobs.cache.dir = os.environ["TRITON_CACHE_DIR"] + f"/{number}"
            together.wait()
            kernel = compile_kernel(2)
            # Inductor reads the cubin from there.
            cubin, = pathlib.Path(triton.knobs.cache.dir).glob("*/scaled_softmax.cubin")
            assert cubin.read_bytes() == kernel.asm["cubin"]
            launcher = pathlib.Path(compile_so_from_src("int launch;", "launcher")).read_bytes()
            return hashlib.sha256(str(sorted(kernel.asm.items())).encode() + launcher).hexdigest()

        triton.runtime.cache.triton_key()
        context = multiprocessing.get_context("fork")
        together = context.Barrier(3)
        with context.Pool(3) as pool:
            print(*set(pool.map(rank, range(3), chunksize=1)))
    """
    first = triton(ranks)
    assert (first.counts, len(first.stdout.split())) == ((4, 2, 0, 0), 1)
    stored = {
        (entry["jit"], entry["name"].split(".")[0])
        for entry in stoker.json("cache", "ls")["entries"]
    }
    assert stored == {("Triton", "scaled_softmax"), ("Triton", "launcher")}

    stoker("cache", "export", "image.bundle")
    refusal = """
        try:
            compile_kernel(3)
        except Exception as error:
            print(type(error).__name__, error)
    """
    pod = {"STOKER_JIT_CACHE_DIR": "image.bundle", "STOKER_JIT_ON_MISS": "error", "CC": "false"}
    second = triton(ranks + refusal, "pod", **pod)
    assert second.counts == (6, 0, 0, 1)
    assert second.stdout.startswith(first.stdout + "MissError Triton's scaled_softmax")


def test_tritons_own_directory_keeps_tuning_results_but_answers_for_no_kernel(stoker, triton):
    done = triton("""
        ours = triton.knobs.cache.manager_class
        triton.knobs.cache.manager_class = triton.runtime.cache.FileCacheManager
        cubin = pathlib.Path(compile_kernel(2).metadata_group["scaled_softmax.cubin"])
        good = cubin.read_bytes()
        tuned = get_cache_manager("ab").put("{}", "kernel.autotune.json")
        triton.knobs.cache.manager_class = ours

        assert get_cache_manager("ab").get_file("kernel.autotune.json") == tuned
        get_cache_manager("cd").put("{}", "other.autotune.json")
        for _ in range(3):
            cubin.write_bytes(b"stale")
            assert compile_kernel(2).asm["cubin"] == good

        triton.knobs.compilation.override = True
        compile_kernel(3)
    """)
    assert done.counts == (2, 1, 1, 0)
    assert "1 call passed on (scaled_softmax): TRITON_KERNEL_OVERRIDE is set" in done.stderr
    assert stoker.json("cache", "stats")["entries"] == 1


def test_a_launcher_hits_wherever_the_driver_is(stoker, triton):
    for machine, counts in [("builder", (0, 1, 0, 0)), ("pod", (1, 0, 0, 0))]:
        driver = stoker.write(f"{machine}/libcuda.so.1", "").parent  # Enough for the linker.
        build = f"""
            from triton.runtime.build import compile_so_from_src
            compile_so_from_src("int launch;", "launcher", ["{driver}"], libraries=["libcuda.so.1"])
        """
        assert triton(build).counts == counts


def test_a_failed_compile_keeps_no_other_rank_waiting(triton):
    done = triton(
        """
        import threading
        errors = []  # They keep the failed compile's frames alive, as Inductor's do.

        def fail():
            try:
                compile_kernel(13)
            except triton.CompilationError as error:
                errors.append(error)

        fail()
        other = threading.Thread(target=fail)
        other.start()
        other.join()
        assert len(errors) == 2
        """,
        STOKER_JIT_COMPILE_TIMEOUT="120",
    )
    assert "COMPILE_TIMEOUT" not in done.stderr


def test_triton_works_where_the_package_cannot_be_imported(stoker, triton):
    stoker.write("stoker/__init__.py", "raise ImportError('built for another Python')")
    done = triton("assert type(get_cache_manager('ab')).__name__ == 'FileCacheManager'")
    assert done.stderr.count("warning") == 1
    assert "built for another Python" in done.stderr

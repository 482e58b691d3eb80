"""prewarm: --check, --history, several targets and processes, and resuming."""

import contextlib
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest


def counts(report):
    return [report[name] for name in ("distinct", "cached", "compiled", "failed")]


def names(kernels):
    return [kernel["kernel"] for kernel in kernels]


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def use_cann(stoker):
    stoker.env["ASCEND_HOME_PATH"] = str(stoker.build / "tests/doubles/cann-9.2")


class Barrier:
    """A compiler that stops in its nth compile, until it is let go."""

    def __init__(self, stoker, setting, compiler, flag, nth):
        os.mkfifo("reached")
        os.mkfifo("released")
        script = stoker.write(
            "compiler",
            f"""#!/bin/sh
            case " $* " in *dryrun*) ;; *" {flag} "*)
              (cd '{stoker.directory}'; echo >>compiles
               if [ "$(wc -l <compiles)" = {nth} ]; then echo >reached; read -r _ <released; fi) ;;
            esac
            exec {compiler} "$@"
            """,
        )
        script.chmod(0o755)
        stoker.env[f"STOKER_JIT_{setting}"] = str(script)

    def wait(self):
        Path("reached").read_text()

    def release(self):
        Path("released").write_text("\n")


@pytest.fixture
def tile(stoker):
    """A template for both back ends, whose default depends on a dim, the target and a header."""
    stoker.write("v1/value.h", "#define VALUE 1")
    kernel = "#include <value.h>\ntemplate <int N> __global__ %s void tile(%s int* y) %s"
    body = "{ *y = N + VALUE; }"
    stoker.write("tile/tile.cuh", kernel % ("", "", body))
    ascend = "#include <kernel_operator.h>\n" + kernel % ("__vector__", "__gm__", body)
    stoker.write("tile/tile.asc", ascend)
    default = "(rows == 777 ? 1 : rows < 64 ? 2 : 3) + (target.arch == 80 ? 10 : 0)"
    stoker.write(
        "tile/template.json",
        {
            "params": {"n": {"type": "int", "min": 1, "default": default}},
            "dims": {"rows": {}},
            "fallback": {"n": 0},
            "cuda": {"source": "tile.cuh", "entry": "tile<{{n}}>"},
            "ascend": {"source": "tile.asc", "entry": "tile<{{n}}>"},
        },
    )
    stoker.env["STOKER_JIT_INCLUDE_PATH"] = "v1"
    item = {"template": "./tile", "with": [{"rows": {"from": 1, "to": 1000}}, {"n": 50}]}
    return stoker.write("plan.json", {"targets": ["sm_90a"], "kernels": [item]})


def test_check_compiles_nothing_and_names_what_is_missing(stoker, tile, nvcc):
    result = stoker("prewarm", tile, "--check", status=1)
    assert "1001 requested, 4 distinct: 0 cached, 4 missing" in result.stdout
    assert "missing for sm_90a: tile n=1\n" in result.stdout  # Only 777 rows need it.
    assert not Path("store").exists()

    stoker("compile", "./tile", "rows=5", "--target", "sm_90a")
    report = stoker.json("prewarm", tile, "--check", status=1)
    assert names(report["missing"]) == ["tile n=3", "tile n=1", "tile n=50"]
    assert (counts(report), report["error_kind"]) == ([4, 1, 0, 0], "miss")
    assert counts(stoker.json("prewarm", tile)) == [4, 1, 3, 0]
    assert stoker.json("prewarm", tile, "--check")["missing"] == []

    stoker.write("v1/value.h", "#define VALUE 2")
    report = stoker.json("prewarm", tile, "--check", status=1)
    assert [kernel["reason"] for kernel in report["missing"]] == ["headers"] * 4


def test_one_plan_covers_cuda_and_ascend(stoker, tile, nvcc):
    use_cann(stoker)
    kernels = [
        {"template": "./tile", "with": {"rows": [1, 100]}},
        {"source": "__global__ void k() {}", "targets": ["SM_90A"]},
    ]
    plan = stoker.write("both.json", {"targets": ["sm_90a", "dav-3510"], "kernels": kernels})
    assert counts(stoker.json("prewarm", plan)) == [5, 0, 5, 0]
    assert counts(stoker.json("prewarm", plan, "--check", "--target", "dav-3510")) == [2, 2, 0, 0]
    only_cuda = stoker.write("cuda.json", kernels[1:])
    assert "no item" in stoker.error("prewarm", only_cuda, "--check", "--target", "dav-3510")


def test_the_summary_names_kernels_that_spill(stoker, nvcc):
    source = """template <int N> __global__ void k(float* x) {
      float held[N];
      _Pragma("unroll") for (int i = 0; i < N; ++i) held[i] = x[i * threadIdx.x];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < N; ++i) x[i] = held[i] * held[N - 1 - i];
    }"""
    items = [{"source": source, "entry": f"k<{n}>", "flags": ["-maxrregcount=24"]} for n in (2, 64)]
    words = ["prewarm", stoker.write("plan.json", items), "--target", "sm_90a"]
    assert "spills on sm_90a: k<64> (" in stoker(*words).stdout
    (spill,) = stoker.json(*words, "--check")["spills"]
    assert (spill["kernel"], spill["spills"] > 0, spill["local_bytes"] > 0) == ("k<64>", True, True)
    stoker.env["STOKER_JIT_CHECK_NO_SPILLS"] = "1"
    assert names(stoker.json(*words, "--check", status=1)["failures"]) == ["k<64>"]


def test_a_killed_prewarm_resumes(stoker, fill):
    barrier = Barrier(stoker, "HOST_COMPILER", "c++", "-shared", 3)
    process = stoker.start("prewarm", fill(1, 2, 3), "-j", "1")
    barrier.wait()
    process.kill()
    process.communicate()
    barrier.release()
    assert counts(stoker.json("prewarm", "plan.json")) == [3, 2, 1, 0]


def test_processes_that_cut_a_plan_differently_share_it_in_whole_batches(stoker, fill, nvcc):
    barrier = Barrier(stoker, "NVCC_COMPILER", nvcc, "-ptx", 1)
    plan = fill({"from": 101, "to": 166}, targets=["sm_90a"])
    first = stoker.start("prewarm", plan, "-j", "1", "--json")  # Two batches of 33.
    barrier.wait()
    second = stoker.start("prewarm", plan, "-j", "3", "--json")  # Three of 22.
    assert any("waiting for process" in line for line in second.stderr)
    barrier.release()
    reports = [json.loads(process.communicate()[0]) for process in (first, second)]
    assert [(*counts(report), report["batches"]) for report in reports] == [
        (66, 33, 33, 0, 1),
        (66, 33, 33, 0, 2),
    ]


def test_a_plan_that_outgrows_the_store_fails(stoker, nvcc):
    # Each binary holds a table that does not compress.
    source = """struct Table {
      unsigned words[1 << 14];
      constexpr Table(unsigned x) : words() { for (auto& w : words) w = x = x * 69069 + (x >> 9); }
    };
    template <int N> __device__ constexpr Table table(N);
    template <int N> __global__ void k(unsigned* y) { *y = table<N>.words[*y]; }"""
    items = [{"source": source, "entry": f"k<{n}>"} for n in range(1, 5)]
    stoker.env["STOKER_JIT_CACHE_MAX_SIZE"] = "200K"
    report = stoker.json("prewarm", stoker.write("p.json", items), "--target=sm_90a", status=1)
    assert "raise STOKER_JIT_CACHE_MAX_SIZE" in report["failures"][0]["message"]
    assert report["compiled"] == stoker.json("cache", "stats")["entries"]


def test_history_compiles_again_in_one_batch_after_an_upgrade(stoker, tile, nvcc):
    assert "the history is empty" in stoker("prewarm", "--history").stderr
    stoker.env["STOKER_JIT_ON_MISS"] = "fallback"  # So that the fallback kernel is there too.
    stoker("prewarm", tile)
    del stoker.env["STOKER_JIT_ON_MISS"], stoker.env["STOKER_JIT_INCLUDE_PATH"]
    assert counts(stoker.json("prewarm", "--history")) == [5, 5, 0, 0]

    # The old headers stay where they were.
    stoker.write("v2/value.h", "#define VALUE 2")
    assert len(stoker.json("prewarm", "--history", "-I", "v2", "--check", status=1)["missing"]) == 5
    report = stoker.json("prewarm", "--history", "-I", "v2")
    assert (counts(report), report["batches"]) == ([5, 0, 5, 0], 1)
    assert stoker.json("prewarm", tile, "-I", "v2", "--check")["cached"] == 4


def test_history_goes_through_todays_template(stoker, tile, nvcc):
    stoker("prewarm", tile)
    shutil.copytree("tile", "new/tile")
    shutil.rmtree("tile")
    report = stoker.json("prewarm", "--history", status=1)
    assert "set STOKER_JIT_TEMPLATE_PATH" in report["skipped"][0]["message"]

    stoker.env["STOKER_JIT_TEMPLATE_PATH"] = "new"
    edit("new/tile/template.json", "? 2 : 3", "? 2 : 4")
    edit("new/tile/template.json", '"min": 1', '"min": 1, "max": 40')
    report = stoker.json("prewarm", "--history", "--check", status=1)
    assert (names(report["missing"]), report["cached"]) == (["tile n=4"], 2)
    assert names(report["skipped"]) == ["tile n=50"]


def test_history_of_a_bundle_serves_other_targets(stoker, tile, nvcc):
    use_cann(stoker)
    stoker("prewarm", tile)
    source = ["--source", stoker.write("k.cu", "__global__ void k(int* y) { *y = N; }"), "-DN=7"]
    stoker("compile", *source, "--flag=-arch=sm_90a", "--target", "sm_90a")
    stoker("cache", "export", "old.bundle")
    old_store = {path: path.read_bytes() for path in Path("store").iterdir()}
    stoker.env["STOKER_JIT_CACHE_DIR"] = "fresh"

    report = stoker.json("prewarm", "--history", "old.bundle", "--target", "sm_80")
    assert (counts(report), report["batches"]) == ([5, 0, 5, 0], 2)
    stoker("prewarm", tile, "--target", "sm_80", "--check")  # Its defaults differ.
    assert stoker.json("why", *source, "--target", "sm_80")["hit"]

    report = stoker.json("prewarm", "--history", "store", "--target", "dav-3510")
    assert (counts(report), names(report["skipped"])) == ([4, 0, 4, 0], ["k.cu"])
    stoker("prewarm", tile, "--target", "dav-3510", "--check")
    assert {path: path.read_bytes() for path in Path("store").iterdir()} == old_store


def test_a_general_kernel_takes_another_targets_defaults(stoker, tile, nvcc):
    edit("tile/template.json", '"params": {', '"params": {"m": {"type": "int", "default": "n"}, ')
    edit("tile/template.json", '{"m":', '{"arch": {"type": "int", "default": "target.arch"}, "m":')
    stoker.env["STOKER_JIT_ON_MISS"] = "fallback"
    stoker(
        "prewarm",
        stoker.write("one.json", {"template": "./tile", "with": {"n": 5}}),
        "--target=sm_90a",
    )
    report = stoker.json("prewarm", "--history", "--target", "sm_80", "--check", status=1)
    assert sorted(names(report["missing"])) == ["tile arch=80 m=0 n=0", "tile arch=80 m=5 n=5"]


def test_history_keeps_a_devices_facts_only_for_its_target(stoker, fill):
    edit("fill/template.json", '"int"}', '"int", "default": "device.sm_count"}')
    stoker("compile", "./fill", "device.sm_count=5", "--target", "host")
    assert stoker.json("prewarm", "--history", "--check")["cached"] == 1
    elsewhere = ["prewarm", "--history", "--check", "--target", "sm_100f"]
    assert "--device sm_count=N" in stoker.error(*elsewhere)
    report = stoker.json(*elsewhere, "--device", "sm_count=148", status=1)
    assert names(report["missing"]) == ["fill value=148"]


def test_what_is_no_history_is_refused(stoker):
    stoker.write("directory/notes.txt", "not a database, though it is long enough for one" * 9)
    assert "No such file" in stoker.error("prewarm", "--history", "absent")
    assert "nothing to check" in stoker.json("prewarm", "--history", "--check", status=1)["error"]
    assert "holds no store" in stoker.error("prewarm", "--history", "directory")
    assert "notes.txt" in stoker.error("prewarm", "--history", "directory/notes.txt")
    assert "empty" in stoker.error("prewarm", "--history", "", status=2)


def test_a_miss_without_a_compiler_names_the_kernel(stoker, fill):
    stoker.env["STOKER_JIT_HOST_COMPILER"] = "/none/c++"
    message = stoker("prewarm", fill(7), status=1).stderr
    assert "fill value=7 for host is not in the store, and cannot be compiled here" in message


def test_a_compiler_that_is_there_but_fails_is_an_error(stoker, fill):
    stoker("prewarm", fill(7, 8))
    broken = stoker.write("broken", "#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    stoker.env["STOKER_JIT_HOST_COMPILER"] = str(broken)
    assert stoker.json("prewarm", "plan.json", "--check", status=1)["error_kind"] == "toolchain"


@pytest.mark.parametrize("ending", ["", "static void f() { auto p = &fill<2>; }"])
def test_a_plan_and_a_single_request_have_the_same_key(stoker, fill, ending):
    """The second source names one of the plan's kernels itself."""
    (stoker.directory / "fill/fill.cuh").rename(stoker.directory / "fill/kernel.cuh")
    stoker.write("fill/fill.cuh", f'#include "kernel.cuh"\n{ending}')
    missing = stoker.json("prewarm", fill(1, 2, 3), "--check", status=1)["missing"]
    alone = [stoker.json("why", "./fill", f"value={value}", "--target=host") for value in (1, 2, 3)]
    assert [miss["key"] for miss in missing] == [why["key"] for why in alone]


def test_a_plans_targets_and_facts_stay_off_the_history(stoker, fill):
    stoker("compile", "./fill", "value=1", "--target", "host")
    fill(2, targets=["sm_80"])
    report = stoker.json("prewarm", "plan.json", "--history", "--check", status=1)
    assert report["cached"] == 1
    assert [(miss["kernel"], miss["target"]) for miss in report["missing"]] == [
        ("fill value=2", "sm_80")
    ]
    assert "put it before --history" in stoker.error("prewarm", "--history", "plan.json")


def test_a_target_without_a_compiler_does_not_stop_the_others(stoker, fill):
    stoker.env["STOKER_JIT_NVCC_COMPILER"] = "none"
    fill(1, 2, targets=["sm_80", "host"])
    report = stoker.json("prewarm", "plan.json", status=1)
    assert counts(report) == [4, 0, 2, 2]
    assert {failure["target"] for failure in report["failures"]} == {"sm_80"}
    assert "no compiler" in report["failures"][0]["message"]
    assert stoker.json("prewarm", "plan.json", status=1)["error_kind"] == "toolchain"


def test_a_check_of_nothing_fails(stoker, fill):
    for kernels in ([], [{"history": True}]):
        stoker.write("plan.json", {"targets": ["host"], "kernels": kernels})
        assert "nothing to check" in stoker("prewarm", "plan.json", "--check", status=1).stderr
    stoker.write("plan.json", [{"template": "./fill", "with": {"value": 1}, "targets": ["host"]}])
    both = ["--target", "host", "--target", "sm_80"]
    assert "no item of the plan is for sm_80" in stoker.error("prewarm", "plan.json", *both)


def test_an_export_of_nothing_keeps_the_bundle(stoker, fill):
    stoker("prewarm", fill(1))
    stoker("cache", "export", "k.bundle")
    before = Path("k.bundle").read_bytes()
    export = ["cache", "export", "k.bundle"]
    assert "no kernel for sm_80, only for host" in stoker.error(*export, "--target", "sm_80")
    assert "left as it is" in stoker.error(*export, "--cache-dir", "typo")
    stoker("keygen")
    stoker.env["STOKER_JIT_TRUSTED_KEYS"] = "stoker.key.pub"
    assert "left as it is" in stoker.error(*export, "--cache-dir", "k.bundle")
    assert Path("k.bundle").read_bytes() == before
    report = stoker.json("cache", "export", "new.bundle", "--cache-dir", "k.bundle", status=1)
    assert (report["entries"], report["refused"]) == (0, 1)


def test_an_export_of_a_plan_needs_whole_entries(stoker, fill):
    stoker("prewarm", fill(1))
    stoker("cache", "export", "k.bundle")
    with contextlib.closing(sqlite3.connect("k.bundle")) as bundle, bundle:
        bundle.execute("DELETE FROM blobs WHERE digest IN (SELECT metadata FROM entries)")
    export = ["cache", "export", "new.bundle", "--plan", "plan.json", "--cache-dir", "k.bundle"]
    assert "lacks 1 of the plan's 1 kernels" in stoker.error(*export)
    assert not Path("new.bundle").exists()
    stoker("cache", "export", "new.bundle")
    whole_store = ["cache", "export", "new.bundle", "--cache-dir", "k.bundle"]
    assert "left as it is" in stoker.error(*whole_store)


def test_a_hit_from_a_temporary_store_is_not_taken_for_the_bundles(stoker, fill):
    stoker("prewarm", fill(1))
    stoker("cache", "export", "k.bundle")
    stoker.env["STOKER_JIT_CACHE_DIR"] = "k.bundle"
    assert stoker("prewarm", "plan.json", "--check").stderr == ""
    assert "CACHE_DIR lists only bundles" in stoker("prewarm", fill(2), status=1).stderr
    checked = stoker("prewarm", "plan.json", "--check", status=1)
    assert (
        "fill value=2 failed for host: it did not reach the store in STOKER_JIT_CACHE_DIR"
        in checked.stderr
    )


def test_a_misspelt_fact_gets_a_warning(stoker, fill):
    def warnings(*facts):
        words = [f"--device={fact}=1" for fact in facts]
        return stoker("prewarm", fill(1), "--check", *words, status=1).stderr

    assert "no device has a fact 'sm_cuont' (did you mean 'sm_count'?)" in warnings("sm_cuont")
    assert "fact" not in warnings("sm_count", "nvlinks")
    assert "fact" not in warnings("l1_bytes", "l2_bytes")


def test_the_targets_own_facts_get_no_warning(stoker):
    stoker.write("k.asc", "int x;")
    assert stoker("check", "--source", "k.asc", "--compile-commands").stderr == ""


def test_a_prewarm_that_cannot_write_where_it_was_told_fails(stoker, fill):
    stoker("prewarm", fill(1))
    stoker("cache", "export", "first.bundle")
    stoker.write("file", "")
    stoker.env["STOKER_JIT_CACHE_DIR"] = "file/store:first.bundle"
    assert stoker.json("prewarm", fill(1))["cached"] == 1
    # The later runs find the kernel in a temporary store, which is no better.
    for words in ([], [], ["--check"]):
        [failure] = stoker.json("prewarm", fill(1, 2), *words, status=1)["failures"]
        assert failure["kernel"] == "fill value=2"
        assert "it did not reach the store in STOKER_JIT_CACHE_DIR" in failure["message"]
        assert "Not a directory" in failure["message"]


def test_an_items_facts_are_its_own_and_their_copies_are_limited(stoker):
    stoker.write("t/k.cuh", "template <int> __global__ void k() {}")
    params = {"n": {"type": "int", "default": "device.a"}}
    stoker.write(
        "t/template.json", {"params": params, "cuda": {"source": "k.cuh", "entry": "k<{{n}}>"}}
    )
    own, plain = {"template": "./t", "device": {"a": 2}}, {"template": "./t"}

    def check(**plan):
        file = stoker.write("plan.json", {"targets": ["host"], **plan})
        return stoker("prewarm", file, "--check", status=1)

    missing = check(device={"a": 1}, kernels=[own, plain]).stdout
    assert "t n=2" in missing
    assert "t n=1" in missing
    assert "device.a" in check(kernels=[own, plain]).stderr
    many = plain | {"device": {f"f{i}": i for i in range(1001)}, "with": [{}] * 1000}
    assert "over the limit of 1000000 facts" in check(kernels=[many]).stderr

"""Files that the first release wrote or read, which every later one must open.

Never write those in format_1/ again. If a test here fails, files in the field have stopped working.

The store was filled in /tmp/fixture by prewarming plan.json, tuning ./ramp on the CPU, and
importing one source from an engine's cache. The bundle is its export, signed by a discarded key.

The CUDA kernels read none of Stoker's embedded headers, so they stay fresh when those change.
"""

import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import pytest

KERNELS = [
    ("host", "ramp start=7 step=1", 16320),
    ("host", "ramp start=7 step=1000", 16328),
    ("sm_90a", "kernel.cu", 0),
    ("sm_90a", "ramp start=7 step=1", 3824),
    ("sm_90a", "ramp start=8 step=1", 3824),
]
either_file = pytest.mark.parametrize("place", ["old", "signed.bundle"])


@pytest.fixture(autouse=True)
def files(stoker):
    shutil.copytree(Path(__file__).with_name("format_1"), stoker.directory, dirs_exist_ok=True)
    (stoker.directory / "store").rename(stoker.directory / "old")
    stoker.env["STOKER_JIT_TRUSTED_KEYS"] = "signer.key.pub"
    stoker.env["STOKER_JIT_TEMPLATE_PATH"] = str(stoker.directory)


def check_contents(stoker, *where):
    listing = stoker.json("cache", "ls", *where)["entries"]
    assert sorted((one["target"], one["name"], one["bytes"]) for one in listing) == KERNELS
    [winner] = stoker.json("tune", "--list", *where)["tunings"]
    assert (winner["shape"], winner["values"]) == ({"start": "7", "count": "4"}, {"step": "1000"})
    report = stoker.json("cache", "verify", *where)
    assert (report["sound"], report["problems"]) == (len(KERNELS), [])


@either_file
def test_it_is_listed_and_verified(stoker, place):
    check_contents(stoker, "--cache-dir", place)


def test_the_bundle_is_imported_only_under_its_signers_key(stoker):
    stoker("keygen", "other.key")
    stoker.env["STOKER_JIT_TRUSTED_KEYS"] = "other.key.pub"
    assert stoker.json("cache", "import", "signed.bundle", status=1)["entries"] == 0
    stoker.env["STOKER_JIT_TRUSTED_KEYS"] = "signer.key.pub"
    assert stoker.json("cache", "import", "signed.bundle")["entries"] == len(KERNELS)
    check_contents(stoker)


@either_file
def test_its_kernels_are_found_with_no_compiler_until_their_header_changes(stoker, place):
    stoker.env["CUDA_HOME"] = str(stoker.directory)
    stoker.env["STOKER_JIT_CACHE_DIR"] = place
    assert stoker.json("prewarm", "plan.json")["cached"] == 2
    stoker("compile", "./ramp", "start=8", "--target", "sm_90a", "-o", "ramp.cubin")
    assert b"_Z4rampILi8ELi1EEvPi" in Path("ramp.cubin").read_bytes()

    stoker.write("ramp/rounds.h", "constexpr int kRounds = 1;")
    report = stoker.json("prewarm", "plan.json", "--check", status=1)
    assert [missing["reason"] for missing in report["missing"]] == ["headers"] * 2


@either_file
def test_its_history_is_compiled_again(stoker, nvcc, place):
    report = stoker.json("prewarm", "--history", place, "--target", "sm_80")
    assert (report["compiled"], report["skipped"]) == (3, [])
    symbols = {one["symbol"] for one in stoker.json("cache", "ls")["entries"]}
    assert symbols == {"one", "_Z4rampILi7ELi1EEvPi", "_Z4rampILi8ELi1EEvPi"}


@either_file
def test_its_host_kernels_are_stale_and_are_compiled_again(stoker, place):
    """They were built on Stoker's own headers, which have changed since."""
    stoker.env["STOKER_JIT_CACHE_DIR"] = f"fresh:{place}"
    kernel = ["./ramp", "start=7", "step=1000", "--target", "host"]
    assert stoker.json("compile", *kernel)["status"] == "compiled"
    stoker("run", *kernel, "count=4", "--out", "y=y.npy")
    assert Path("y.npy").read_bytes().endswith(struct.pack("<4i", 7, 8, 9, 10))


def test_files_of_a_later_format_are_refused_and_left_as_they_are(stoker):
    store, bundle = Path("old/store-v1.1.db"), Path("signed.bundle")
    later = {"new/store-v3.1.db": store, "new/published-v3.0.bundle": bundle}
    Path("new").mkdir()
    for name, original in later.items():
        with closing(sqlite3.connect(shutil.copy(original, name))) as database:
            database.execute("PRAGMA user_version = 3")
    before = [Path(name).read_bytes() for name in later]
    stoker.env["STOKER_JIT_CACHE_DIR"] = "new"

    words = "has a newer format (3; this version of Stoker reads 1 to 2)"
    for name in later:
        for command in (["cache", "import"], ["cache", "export"], ["prewarm", "--history"]):
            assert f"{name} {words}" in stoker.error(*command, name)
    for mode in ("local", "shared"):
        stoker.env["STOKER_JIT_CACHE_MODE"] = mode
        stoker("cache", "import", bundle)
        assert stoker("cache", "ls").stderr.count(words) == 1
        assert words in stoker("cache", "verify", status=1).stdout
        stoker("cache", "gc")
        stoker("cache", "clear")
    assert [Path(name).read_bytes() for name in later] == before

"""libstoker.so, as a program in another language sees it."""

import re
import subprocess
from ctypes import CDLL, byref, c_char_p, c_double, c_size_t, c_void_p

import pytest


@pytest.fixture
def library(stoker, monkeypatch):
    if "STOKER_SANITIZE:STRING=\n" not in (stoker.build / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs a sanitized program")
    monkeypatch.setenv("STOKER_JIT_CACHE_DIR", str(stoker.directory / "store"))
    monkeypatch.setenv("STOKER_JIT_TARGET", "host")
    library = CDLL(str(stoker.build / "lib/libstoker.so"))
    library.stoker_last_error.restype = c_char_p
    return library


def test_it_exports_only_the_public_api_and_needs_no_driver(stoker, library):
    file = stoker.build / "lib/libstoker.so"
    names = subprocess.check_output(["nm", "-DCj", "--defined-only", file], text=True).splitlines()
    versions = dict(name.split("@@") for name in names if "@@" in name)
    assert set(names) - {f"{name}@@{version}" for name, version in versions.items()} == {
        "STOKER_1",
        "STOKER_CXX_1.0",
    }
    assert versions["stoker_version"] == "STOKER_1"
    names = list(versions)
    header = (stoker.root / "include/stoker/stoker.h").read_text()
    declared = set(re.findall(r"^(?!static)\w[\w *]* (stoker_\w+)\(", header, re.M))
    assert {name for name in names if name.startswith("stoker_")} == declared
    public = (
        r"stoker::(Counters|Device|Kernel|KernelFuture|Runtime|Store)::"
        r"|stoker::(parse_dtype|parse_plan|plan_to_json|read_plan|read_source|version|write_new_keys)\b"
        r"|typeinfo for stoker::\w+$"
    )
    assert [name for name in set(names) - declared if not re.match(public, name)] == []
    dynamic = subprocess.check_output(["readelf", "-d", file], text=True)
    needed = set(re.findall(r"NEEDED.*\[lib(.*)\.so", dynamic))
    ours = {"fmt", "hiredis", "sodium", "sqlite3", "xxhash", "zstd"}
    assert needed - {"c", "m", "gcc_s", "stdc++"} == ours


def test_older_and_newer_structs_are_taken(library):
    def create(words, last=0):
        options, runtime = (c_size_t * 40)(8 * words), c_void_p()
        options[39] = last
        status = library.stoker_runtime_create(options, byref(runtime))
        library.stoker_runtime_destroy(runtime)
        return status

    assert (create(2, last=1), create(40), create(40, last=1)) == (0, 0, 1)
    assert b"use a newer library" in library.stoker_last_error()
    assert create(0) == 1

    runtime = c_void_p()
    library.stoker_runtime_create(None, byref(runtime))
    for words in (3, 30):
        counters = (c_size_t * 40)(8 * words, *[7] * 39)
        assert library.stoker_counters_get(runtime, counters) == 0
        assert counters[1:] == [0] * (words - 1) + [7] * (40 - words)
    library.stoker_runtime_destroy(runtime)


def test_a_sealed_runtime_refuses_a_miss_that_a_future_then_fills(library):
    runtime, future, first, second = c_void_p(), c_void_p(), c_void_p(), c_void_p()
    source = (c_char_p * 3)(24, b"__global__ void nothing() {}", b"nothing")
    assert library.stoker_runtime_create(None, byref(runtime)) == 0
    assert library.stoker_seal(runtime, 0, None, None) == 0
    assert library.stoker_kernel_from_source(runtime, source, None, None, byref(first)) == 6
    assert library.stoker_request_source(runtime, None, source, None, byref(future)) == 0
    assert library.stoker_future_get(future, c_double(-1), byref(first)) == 0
    assert library.stoker_kernel_from_source(runtime, source, None, None, byref(second)) == 0
    assert first.value == second.value
    library.stoker_future_destroy(future)
    library.stoker_runtime_destroy(runtime)

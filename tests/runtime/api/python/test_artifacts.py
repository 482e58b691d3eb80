"""The get and put for other JITs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import stoker

FILES = {"kernel.cubin": b"\x7fELF\0\xff", "kernel.json": b""}


@pytest.fixture
def artifacts(tmp_path):
    def make(jit="MyJIT", **settings):
        return stoker.Artifacts(jit, settings={"CACHE_DIR": tmp_path / "store"} | settings)

    return make


def test_files_come_back_under_their_key_and_jit_and_from_a_bundle(artifacts, tmp_path):
    assert artifacts().get("a") is None
    artifacts().put("a", "first", {"old": b"1"})
    artifacts().put("a", "kernel", FILES, 2.5)
    assert artifacts().get("a") == FILES
    assert artifacts().get("b") is artifacts("Other").get("a") is None

    store = stoker.Runtime(settings={"CACHE_DIR": tmp_path / "store"}).store
    assert [(item.jit, item.name, item.compile_seconds) for item in store.entries()] == [
        ("MyJIT", "kernel", 2.5)
    ]
    store.export_bundle(tmp_path / "image.bundle")
    assert artifacts(CACHE_DIR=tmp_path / "image.bundle").get("a") == FILES


def test_extract_writes_only_what_differs_from_the_store(artifacts, tmp_path):
    jit, cubin = artifacts(), tmp_path / "out/kernel.cubin"
    assert jit.extract("a", cubin.parent) is None
    jit.put("a", "kernel", FILES)
    assert jit.extract("a", cubin.parent) == sorted(FILES)
    written = cubin.stat()
    assert jit.extract("a", cubin.parent) == sorted(FILES)
    assert cubin.stat() == written

    for damage in (cubin.unlink, lambda: cubin.write_bytes(b"other")):
        damage()
        jit.extract("a", cubin.parent)
        assert cubin.read_bytes() == FILES["kernel.cubin"]
    for data in (b"newer", FILES["kernel.cubin"]):
        jit.put("a", "kernel", FILES | {"kernel.cubin": data})
        jit.extract("a", cubin.parent)
        assert cubin.read_bytes() == data


def test_many_who_miss_compile_once(artifacts):
    together, compiles = threading.Barrier(8), []

    def rank(_):
        together.wait()
        return artifacts().get_or_compile("a", "kernel", lambda: compiles.append(1) or FILES)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(rank, range(8))) == [FILES] * 8
    assert compiles == [1]


def test_a_claim_ends_with_a_failure_and_is_not_waited_for_without_end(artifacts, caplog):
    jit = artifacts(COMPILE_TIMEOUT=1)
    with pytest.raises(ZeroDivisionError):
        jit.get_or_compile("a", "kernel", lambda: 1 / 0)
    held = jit.claim("a", "kernel")
    assert held and not caplog.text
    assert jit.get_or_compile("a", "kernel", lambda: FILES) == FILES
    assert "has not finished kernel within COMPILE_TIMEOUT" in caplog.text
    held.release()
    assert jit.claim("a", "kernel") is None


def test_the_miss_policy_applies(artifacts):
    artifacts().put("a", "kernel", FILES)
    sealed = artifacts(ON_MISS="error")
    assert sealed.get_or_compile("a", "kernel", dict) == FILES
    with pytest.raises(stoker.MissError, match="MyJIT's other: it is not in the store"):
        sealed.get_or_compile("b", "other", dict)
    with pytest.raises(stoker.MissError, match="MyJIT's other: it is being debugged"):
        sealed.pass_on("other", "it is being debugged")


@pytest.mark.parametrize(
    "files", [{}, {"../up": b""}, {"..": b""}, {"": b""}, {".stoker-1": b""}, {"text": "a str"}]
)
def test_bad_files_are_refused(artifacts, files):
    with pytest.raises(stoker.InputError):
        artifacts().put("a", "kernel", files)
    assert artifacts().get("a") is None

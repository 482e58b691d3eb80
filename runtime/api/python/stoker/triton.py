"""Puts Triton's kernels, and with them Inductor's, in the store.

`stoker exec` sets this up. By hand: TRITON_CACHE_MANAGER=stoker.triton:CacheManager
"""

import hashlib
import logging
import os
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager

from stoker._native import Claim
from stoker.artifacts import Artifacts
from stoker.errors import InputError

_artifacts = Artifacts("Triton")
_this_thread = threading.local()
_knobs = getattr(triton, "knobs", None)  # Since Triton 3.4.

# Triton's key for a launcher leaves out what the library needs of the machine that loads it.
_HOST = f"{triton.__version__} {os.uname().machine} {os.confstr('CS_GNU_LIBC_VERSION')}"


def _why_not_stored() -> str | None:
    """With these switches a developer wants the compiler to run, and may change its output."""
    if _knobs.compilation.override if _knobs else os.getenv("TRITON_KERNEL_OVERRIDE") == "1":
        return "TRITON_KERNEL_OVERRIDE is set"
    if _knobs.compilation.always_compile if _knobs else os.getenv("TRITON_ALWAYS_COMPILE") == "1":
        return "TRITON_ALWAYS_COMPILE is set"
    return None


def _launcher_key(key: str, builder: FrameType) -> str:
    """Triton's own key holds the driver's directory, which a builder does not share with a pod.

    A launcher names the driver's library without a path. So where the function that builds it shows
    what went into the key, this is a key of all the rest.
    """
    source, options = builder.f_locals.get("src"), builder.f_locals.get("config")
    if not (source and isinstance(options, dict) and options.get("libraries") == ["libcuda.so.1"]):
        return key
    return hashlib.sha256(repr((source, options | {"library_dirs": None})).encode()).hexdigest()


class _Compile:
    """A claim, held for as long as the function that asked for the key is running.

    Triton does not tell its cache manager when a compile fails, and a stored exception keeps the
    manager alive. So a thread watches for that function's end, or other ranks would wait in vain.
    """

    def __init__(self, claim: Claim, caller: FrameType) -> None:
        self.start = time.monotonic()
        self._claim = claim
        self._caller: FrameType | None = caller
        self._thread = threading.get_ident()
        threading.Thread(target=self._watch, name="stoker-triton", daemon=True).start()

    def end(self) -> None:
        self._caller = None
        self._claim.release()

    def _is_running(self) -> bool:
        frame = sys._current_frames().get(self._thread)
        while frame is not None and frame is not self._caller:
            frame = frame.f_back
        return frame is not None

    def _watch(self) -> None:
        time.sleep(0.1)
        while self._caller is not None and self._is_running():
            time.sleep(0.1)
        self.end()


class CacheManager(FileCacheManager):  # type: ignore[misc]
    """Answers for kernels and launchers from the store alone.

    Their files still appear in Triton's directory, where Inductor looks for them. Everything else
    is left to that directory, above all the autotuner's results, which hold for one machine only.
    """

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self._is_cache = not (override or dump)
        if self._is_cache and _knobs and (root := _knobs.cache.dir):
            # The base class would also make the directory, which a hit has no need to wait for.
            self.key, self.cache_dir, self.lock_path = key, f"{root}/{key}", f"{root}/{key}/lock"
        else:
            super().__init__(key, override=override, dump=dump)
        self._launcher_key = key
        self._compile: _Compile | None = None
        self._start = time.monotonic()

    def get_group(self, filename: str) -> dict[str, str] | None:
        if not self._is_cache:
            return super().get_group(filename)  # type: ignore[no-any-return]
        if reason := _why_not_stored():
            _artifacts.pass_on(filename.removesuffix(".json"), reason)
            return None
        return self._find(f"{self.key}/{filename}", filename.removesuffix(".json"))

    def put_group(self, filename: str, group: dict[str, str]) -> Any:
        if self._is_cache and _why_not_stored():
            return None
        if self._is_cache:
            self._store_group(filename, group)
        return super().put_group(filename, group)

    def get_file(self, filename: str) -> str | None:
        if not self._is_launcher(filename):
            return super().get_file(filename)  # type: ignore[no-any-return]
        self._launcher_key = _launcher_key(self.key, sys._getframe(1))
        paths = self._find(f"{self._launcher_key}/{filename} {_HOST}", filename)
        return paths.get(filename) if paths else None

    def put(self, data: Any, filename: str, binary: bool = True) -> str:
        path: str = super().put(data, filename, binary)
        if self._is_launcher(filename):
            self._store(
                f"{self._launcher_key}/{filename} {_HOST}",
                filename,
                {filename: Path(path).read_bytes()},
            )
        return path

    def _is_launcher(self, filename: str) -> bool:
        return self._is_cache and filename.endswith(".so")

    def _find(self, key: str, name: str) -> dict[str, str] | None:
        """The files' paths. After a miss, this process is the one that compiles the key."""
        files = _artifacts.extract(key, self.cache_dir)
        if files is None:
            # A thread that waited while it held a claim could wait for itself.
            if earlier := getattr(_this_thread, "compile", None):
                earlier.end()
            if claim := _artifacts.claim(key, name):
                self._compile = _this_thread.compile = _Compile(claim, sys._getframe(2))
                return None
            files = _artifacts.extract(key, self.cache_dir)
        return {file: f"{self.cache_dir}/{file}" for file in files} if files else None

    def _store_group(self, filename: str, group: dict[str, str]) -> None:
        name = filename.removesuffix(".json")
        files = {file: Path(path).read_bytes() for file, path in group.items()}
        if b'"ir_override": "' in files.get(filename, b""):
            _artifacts.pass_on(name, "Triton's key leaves out the contents of ir_override")
            self._end_compile()
        else:
            self._store(f"{self.key}/{filename}", name, files)

    def _store(self, key: str, name: str, files: dict[str, bytes]) -> None:
        start = self._compile.start if self._compile else self._start
        try:
            _artifacts.put(key, name, files, time.monotonic() - start)
        except InputError as error:
            logging.getLogger("stoker").warning("%s is not stored: %s", name, error)
        finally:
            self._end_compile()

    def _end_compile(self) -> None:
        if self._compile:
            self._compile.end()

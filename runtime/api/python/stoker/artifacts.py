"""A place in the store for what other JITs compile."""

import os
import time
from collections.abc import Callable, Mapping

from stoker import _interop, _native
from stoker._native import Claim
from stoker.errors import InputError
from stoker.records import Path


class Artifacts:
    """Keeps another JIT's files in the store, and so in bundles and the remote tier.

    `jit` is the name that reports show. That JIT chooses the keys, and each must cover all that its
    files depend on. Every call is thread-safe. Trouble with the store is a warning to the logger,
    and then a miss or a dropped put.
    """

    def __init__(
        self, jit: str, *, settings: Mapping[str, object] | None = None, logger: str = "stoker"
    ) -> None:
        self._native = _native.Artifacts(jit, _interop.text_map(settings or {}), logger)

    def get(self, key: str) -> dict[str, bytes] | None:
        """The files' bytes by their names, or None on a miss."""
        return self._native.get(key)

    def extract(self, key: str, directory: Path) -> list[str] | None:
        """As get(), but makes sure that `directory` has the files, and returns their names."""
        return self._native.extract(key, os.fspath(directory))

    def put(
        self, key: str, name: str, files: Mapping[str, bytes], compile_seconds: float = 0
    ) -> None:
        """Replaces what the key had. `name` is what messages and `stoker cache ls` show."""
        for file, data in files.items():
            if not isinstance(data, bytes):
                raise InputError(f"the file {file!r} is a {type(data).__name__}; expected bytes")
        self._native.put(key, name, dict(files), compile_seconds)

    def claim(self, key: str, name: str) -> Claim | None:
        """The right to compile a key that has missed. Release it after put(), or on a failure.

        Waits while someone else holds the key, and returns None if the files have been stored
        meanwhile. Raises MissError where ON_MISS forbids compiling.
        """
        return self._native.claim(key, name)

    def get_or_compile(
        self, key: str, name: str, compile: Callable[[], Mapping[str, bytes]]
    ) -> dict[str, bytes]:
        """The key's files. On a miss, only one of all who share the store calls `compile`."""
        while (files := self.get(key)) is None:
            if (claim := self.claim(key, name)) is None:
                continue
            try:
                start = time.monotonic()
                files = dict(compile())
                self.put(key, name, files, time.monotonic() - start)
                break
            finally:
                claim.release()
        return files

    def pass_on(self, name: str, reason: str) -> None:
        """Tells the report of `stoker exec` of a compile that cannot be stored.

        Raises MissError where ON_MISS forbids compiling.
        """
        self._native.pass_on(name, reason)

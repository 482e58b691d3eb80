"""Loads a hook from the stoker package, which the engine's interpreter may lack."""

import importlib
import os
import sys
from types import ModuleType

# An interpreter that has no package of its own gets the one that `stoker exec` came from.
sys.path.append(os.path.join(os.path.dirname(__file__), "stoker-package"))


def load(name: str, jit: str) -> ModuleType | None:
    """None, after a warning, if the JIT has to go on without the store."""
    try:
        return importlib.import_module(name)
    except Exception as error:
        problem = (
            f"{sys.executable} cannot import {name} ({error}); "
            "install the stoker package for that interpreter"
        )
        if os.environ.get("STOKER_JIT_ON_MISS", "").strip().lower() == "error":
            raise ImportError(f"ON_MISS forbids compiling, and {problem}") from error
        if os.environ.get("STOKER_VIRTUAL_GPU"):
            raise ImportError(f"{jit}'s kernels cannot be prewarmed: {problem}") from error
        print(f"stoker: warning: {jit}'s kernels stay out of the store: {problem}", file=sys.stderr)
        return None

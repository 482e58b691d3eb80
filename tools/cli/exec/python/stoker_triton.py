"""The module that `stoker exec` names in TRITON_CACHE_MANAGER.

Triton fails every compile if it cannot import that class. So this module needs nothing but Triton,
and gives Triton its own class back if the engine's interpreter cannot load the package.
"""

import importlib
import os
import sys

# An interpreter that has no package of its own gets the one that `stoker exec` came from.
sys.path.append(os.path.join(os.path.dirname(__file__), "stoker-package"))

try:
    CacheManager = importlib.import_module("stoker.triton").CacheManager
except Exception as error:
    problem = (
        f"{sys.executable} cannot import stoker.triton ({error}); "
        "install the stoker package for that interpreter"
    )
    if os.environ.get("STOKER_JIT_ON_MISS", "").strip().lower() == "error":
        raise ImportError(f"ON_MISS forbids compiling, and {problem}") from error
    print(f"stoker: warning: Triton's kernels stay out of the store: {problem}", file=sys.stderr)
    CacheManager = importlib.import_module("triton.runtime.cache").FileCacheManager

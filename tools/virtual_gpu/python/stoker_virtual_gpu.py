"""What the virtual GPU's library cannot do from below Python.

This runs in the engine's interpreter, and imports nothing but the standard library.
"""

import functools
import importlib
import os
import re
from collections.abc import Callable
from typing import Any

RUN = os.path.dirname(os.path.dirname(__file__))
LIBRARY = f"{RUN}/lib/libcuda.so.1"

_OWN_DIRECTORIES = {"HOME": "home", "TMPDIR": "tmp", "XDG_CACHE_HOME": "home/.cache"}
_NAMES_A_CACHE = re.compile(r".*CACHE_(DIR|HOME|PATH|ROOT)|TRITON_HOME|FLASHINFER_WORKSPACE_BASE")
# The store, and caches of downloads.
_IS_KEPT = re.compile(r"(STOKER|HF|HUGGINGFACE|MODELSCOPE|TIKTOKEN|PIP|UV)_")


def _thrown_away(name: str, value: str) -> str:
    """The value that a variable gets, so that no tuner saves a pretended winner where it lasts."""
    if not value or value.startswith(RUN + "/") or _IS_KEPT.match(name):
        return value
    if name in _OWN_DIRECTORIES:
        return f"{RUN}/{_OWN_DIRECTORIES[name]}"
    return f"{RUN}/moved{os.path.abspath(value)}" if _NAMES_A_CACHE.fullmatch(name) else value


def _throw_caches_away() -> None:
    """Also those that a script or the engine names later."""

    class Environment(type(os.environ)):  # type: ignore[misc]
        def __setitem__(self, name: str, value: str) -> None:
            is_text = isinstance(name, str) and isinstance(value, str)
            super().__setitem__(name, _thrown_away(name, value) if is_text else value)

    os.environ.__class__ = Environment
    for name, value in list(os.environ.items()):
        if _thrown_away(name, value) != value:
            os.environ[name] = value


def _lead_cuda_python_to_the_library(module: Any) -> None:
    """cuda-python has a CUDA runtime linked in, which its modules reach through these capsules."""
    import ctypes

    library, api = ctypes.CDLL(LIBRARY), ctypes.PyDLL(None)
    for name, capsule in module.__pyx_capi__.items():
        if name.startswith("_cuda") and (function := getattr(library, name[1:], None)):
            api.PyCapsule_SetPointer(ctypes.py_object(capsule), function)


def _lead_cute_dsl_to_the_library(module: Any) -> None:
    """So has CuTe DSL. Its generated code takes each function from the first library with it."""
    own_libraries = module.BaseDSL.get_shared_libs
    module.BaseDSL.get_shared_libs = lambda self: [LIBRARY, *own_libraries(self)]


def _let_vllm_sample(module: Any) -> None:
    """A kernel tells vLLM how many tokens it has sampled, so no request would ever end."""
    runner = module.GPUModelRunner
    own_sample = runner.sample

    def sample(self: Any, hidden_states: Any, batch: Any, *rest: Any, **named: Any) -> Any:
        output, sampled, rejected = own_sample(self, hidden_states, batch, *rest, **named)
        known = batch.num_computed_prefill_tokens_np + batch.num_scheduled_tokens
        has_token = module.torch.from_numpy(known >= batch.prefill_len_np)
        tokens = output.sampled_token_ids
        for tensor, value in ((sampled, has_token), (rejected, 0), (tokens, 0)):
            tensor.copy_(module.torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu") + value)
        return output, sampled, rejected

    runner.sample = sample


def _stop_sglangs_watchdog(module: Any) -> None:
    """It kills the server if a request waits five minutes for a module to compile."""
    module.WatchdogRaw._watchdog_thread = lambda self: None


def _watch_uvicorn(module: Any) -> None:
    importlib.import_module("stoker_sweep").watch(module.Server)


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "cuda.bindings._internal.runtime": _lead_cuda_python_to_the_library,
    "cuda.bindings._bindings.cyruntime": _lead_cuda_python_to_the_library,
    "cutlass.base_dsl.dsl": _lead_cute_dsl_to_the_library,
    "sglang.srt.utils.watchdog": _stop_sglangs_watchdog,
    "uvicorn.server": _watch_uvicorn,
    "vllm.v1.worker.gpu.model_runner": _let_vllm_sample,
}


def _adapt(adapter: Callable[[Any], None], module: Any) -> None:
    try:
        adapter(module)
    except AttributeError as error:
        with open(f"{RUN}/lib/gaps", "a") as gaps:
            gaps.write(f"this version of {module.__name__} cannot be adapted: {error}\n")


def install() -> dict[str, Callable[[Any], None]]:
    """Returns what to call once each of these modules has been imported."""
    _throw_caches_away()
    return {name: functools.partial(_adapt, adapter) for name, adapter in _ADAPTERS.items()}

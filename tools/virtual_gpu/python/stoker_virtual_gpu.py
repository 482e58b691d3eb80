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


def _lead_ctypes_to_the_library(ctypes: Any) -> None:
    """A path, or a name without its version, would load NVIDIA's library beside the virtual one."""
    own_init = ctypes.CDLL.__init__
    virtual = {
        file.partition(".so")[0]: file for file in os.listdir(f"{RUN}/lib") if ".so." in file
    }

    def init(self: Any, name: Any, *arguments: Any, **named: Any) -> None:
        file = name and virtual.get(os.path.basename(os.fsdecode(name)).partition(".so")[0])
        own_init(self, f"{RUN}/lib/{file}" if file else name, *arguments, **named)

    ctypes.CDLL.__init__ = init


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


def _move_vllms_compile_cache(module: Any) -> None:
    """Its configuration may name a lasting directory, and no library loads from the overlay."""
    own_init = module.VllmBackend.__init__

    def init(self: Any, *arguments: Any, **named: Any) -> None:
        own_init(self, *arguments, **named)
        config = self.compilation_config
        config.cache_dir = _thrown_away("CACHE_DIR", config.cache_dir)

    module.VllmBackend.__init__ = init


def _compare_scales_on_the_host(module: Any) -> None:
    """Both engines check the scales of an FP8 KV cache with comparisons, which are kernels."""
    own_process = module.BaseKVCacheMethod.process_weights_after_loading

    def process(self: Any, layer: Any) -> None:
        scales = [(p, p.device) for p in layer.parameters(recurse=False) if p.numel() == 1]
        for scale, _ in scales:
            scale.data = scale.data.cpu()
        own_process(self, layer)
        for scale, device in scales:
            scale.data = scale.data.to(device)

    module.BaseKVCacheMethod.process_weights_after_loading = process


def _exchange_objects(c10d: Any) -> None:
    """The virtual NCCL moves no data, so ranks exchange Python objects through the group's store.

    They tell each other the addresses of their sockets so, and without those give up a fused
    all-reduce.
    """
    import pickle

    own_gather, own_broadcast = c10d.all_gather_object, c10d.broadcast_object_list
    device_of, store_of = c10d._get_object_coll_device, c10d._get_process_group_store

    def uses_nccl(group: Any) -> bool:
        return not c10d._rank_not_in_group(group) and device_of(group) != "cpu"

    def exchange(own: Any, group: Any) -> list[Any]:
        store, rank = store_of(group or c10d._get_default_group()), c10d.get_rank(group)
        turn = store.add(f"stoker/turn/{rank}", 1)
        store.set(f"stoker/{turn}/{rank}", pickle.dumps(own))
        ranks = range(c10d.get_world_size(group))
        return [pickle.loads(store.get(f"stoker/{turn}/{other}")) for other in ranks]

    def gather(object_list: list[Any], obj: Any, group: Any = None, **named: Any) -> None:
        if uses_nccl(group):
            object_list[:] = exchange(obj, group)
        else:
            own_gather(object_list, obj, group, **named)

    def broadcast(
        object_list: list[Any], src: Any = None, group: Any = None, *rest: Any, **named: Any
    ) -> None:
        if not uses_nccl(group):
            own_broadcast(object_list, src, group, *rest, **named)
            return
        sender = named.get("group_src")
        sends = c10d.get_rank() == (src or 0) if sender is None else c10d.get_rank(group) == sender
        lists = exchange(object_list if sends else None, group)
        if not sends:
            object_list[:] = next(sent for sent in lists if sent is not None)

    c10d.all_gather_object = functools.wraps(own_gather)(gather)
    c10d.broadcast_object_list = functools.wraps(own_broadcast)(broadcast)


def _lift_pytorchs_memory_limit(module: Any) -> None:
    """vLLM sets one after its start, and the sweep's largest steps can exceed it."""
    module.set_per_process_memory_fraction = lambda fraction, device=None: None


def _stop_sglangs_watchdog(module: Any) -> None:
    """It kills the server if a request waits five minutes for a module to compile."""
    module.WatchdogRaw._watchdog_thread = lambda self: None


def _watch_uvicorn(module: Any) -> None:
    importlib.import_module("stoker_sweep").watch(module.Server)


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "ctypes": _lead_ctypes_to_the_library,
    "cuda.bindings._internal.runtime": _lead_cuda_python_to_the_library,
    "cuda.bindings._bindings.cyruntime": _lead_cuda_python_to_the_library,
    "cutlass.base_dsl.dsl": _lead_cute_dsl_to_the_library,
    "sglang.srt.layers.quantization.kv_cache": _compare_scales_on_the_host,
    "sglang.srt.utils.watchdog": _stop_sglangs_watchdog,
    "torch.cuda.memory": _lift_pytorchs_memory_limit,
    "torch.distributed.distributed_c10d": _exchange_objects,
    "uvicorn.server": _watch_uvicorn,
    "vllm.compilation.backends": _move_vllms_compile_cache,
    "vllm.model_executor.layers.quantization.kv_cache": _compare_scales_on_the_host,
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

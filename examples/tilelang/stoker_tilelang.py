"""Sends the CUDA source that TileLang generates through Stoker. Call `install` once."""

import shlex
from collections.abc import Mapping
from typing import Any

import tvm_ffi
from tilelang.contrib import nvcc
from tilelang.env import CUTLASS_INCLUDE_DIR, TILELANG_TEMPLATE_PATH
from tilelang.transform import PassConfigKey

import stoker

CALLBACK = "tilelang_callback_cuda_compile"


def flags_for(config: Mapping[str, Any]) -> list[str]:
    """The nvcc flags that TileLang would use under a pass config."""
    flags = ["-std=c++20", "-O3", "-lineinfo"]
    extra = config.get(PassConfigKey.TL_DEVICE_COMPILE_FLAGS, [])
    for words in [extra] if isinstance(extra, str) else extra:
        flags += shlex.split(str(words))
    if config.get(PassConfigKey.TL_ENABLE_FAST_MATH, False):
        flags.append("--use_fast_math")
    if (level := config.get(PassConfigKey.TL_PTXAS_REGISTER_USAGE_LEVEL)) is not None:
        flags.append(f"-Xptxas=--register-usage-level={int(level)}")
    return flags


def install(runtime: stoker.Runtime) -> None:
    own_callback = tvm_ffi.get_global_func(CALLBACK)

    def compile_kernel(code: str, target: Any, config: Mapping[str, Any] | None = None) -> Any:
        architecture, other_code = nvcc.get_target_arch_and_code(target)
        if other_code:  # That may be a fatbin, and Stoker keeps one cubin for one target.
            return bytearray(own_callback(code, target, config))
        source = stoker.Source(
            str(code),
            flags=flags_for(config or {}),
            include_dirs=[TILELANG_TEMPLATE_PATH, CUTLASS_INCLUDE_DIR],
            name="tilelang_kernel.cu",
        )
        return bytearray(runtime.compile(source, target=f"sm_{architecture}").data)

    tvm_ffi.register_global_func(CALLBACK, compile_kernel, override=True)

"""What the native module leaves to Python: conversions that are off the fastest path.

No framework is imported here. One whose object has arrived is in `sys.modules` already.
"""

import contextlib
import dataclasses
import json
import logging
import numbers
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from stoker.errors import InputError
from stoker.records import Source

_CUDA_DEVICE_TYPES = (2, 13)
_LEGACY_DEFAULT_STREAM = 1  # DLPack's name for CUDA's stream 0.
# Their arrays share memory with one another, but are exported without DLPack's read-only flag.
_IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "pyarrow", "tensorflow")


def derives_from(kind: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(kind, base)


def is_numpy_number(value: Any) -> bool:
    kind = type(value)
    return derives_from(kind, "numpy", "generic") and not derives_from(kind, "numpy", "void")


def is_immutable(kind: type) -> bool:
    return any(base.__module__.split(".")[0] in _IMMUTABLE_LIBRARIES for base in kind.__mro__)


def is_read_only(tensor: Any) -> bool:
    """As far as the protocols other than DLPack tell."""
    # A library may refuse a protocol with any exception, for example for a dtype that it lacks.
    for name in ("__cuda_array_interface__", "__array_interface__"):
        with contextlib.suppress(Exception):
            return bool(getattr(tensor, name)["data"][1])
    with contextlib.suppress(Exception), memoryview(tensor) as view:
        return view.readonly
    return False


def number_in(value: Any) -> int | float | None:
    """The value of a NumPy or ctypes scalar, an enum or a bool. None for anything else."""
    if is_numpy_number(value):
        value = value.item()
    elif derives_from(type(value), "ctypes", "_SimpleCData"):
        value = value.value
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else None


def plain_value(value: Any, name: str) -> int | float | str:
    """A param, dim or scalar as a built-in type."""
    if is_numpy_number(value):
        value = value.item()
    if isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, type):  # np.float16
        return value.__name__
    if derives_from(type(value), "numpy", "dtype") or derives_from(type(value), "torch", "dtype"):
        return str(value)
    raise InputError(
        f"argument '{name}' is a {type(value).__name__}; expected a number, a string or a dtype"
    )


def allocate_like(tensor: Any, size: int, name: str) -> Any:
    """`size` bytes from the library and the device of `tensor`."""
    if derives_from(type(tensor), "torch", "Tensor"):
        return tensor.new_empty(size, dtype=sys.modules["torch"].uint8)
    if derives_from(type(tensor), "numpy", "ndarray"):
        return sys.modules["numpy"].empty(size, "uint8")
    if derives_from(type(tensor), "cupy", "ndarray"):
        with tensor.device:
            return sys.modules["cupy"].empty(size, "uint8")
    raise InputError(f"workspace '{name}' is missing; pass a tensor of at least {size} bytes")


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "npu_stream", "ptr", "native_handle"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if isinstance(stream, numbers.Integral):
        return int(stream)
    raise InputError(f"stream is a {type(stream).__name__}; expected a stream or its handle")


def current_stream(tensor: Any) -> int:
    """Of a tensor in a device's memory. The default stream, if its library has no current one."""
    if derives_from(type(tensor), "torch", "Tensor"):
        module = getattr(sys.modules["torch"], tensor.device.type)
        return stream_handle(module.current_stream(tensor.device))
    if derives_from(type(tensor), "cupy", "ndarray"):
        return stream_handle(sys.modules["cupy"].cuda.get_current_stream(tensor.device.id))
    return 0


def export(tensor: Any, stream: int | None) -> object:
    """A DLPack capsule whose data is ready for `stream`, or else for the tensor's current one."""
    if derives_from(type(tensor), "torch", "Tensor"):
        # As through the exchange table: parameters are welcome, and no stream is waited for.
        return sys.modules["torch"].utils.dlpack.to_dlpack(tensor.detach())
    options = {}
    if tensor.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        handle = current_stream(tensor) if stream is None else stream
        options["stream"] = handle or _LEGACY_DEFAULT_STREAM
    try:
        return tensor.__dlpack__(**options, max_version=(1, 1), copy=False)
    except TypeError:  # From before DLPack 1.0.
        return tensor.__dlpack__(**options)


def log(name: str, level: int, message: str) -> None:
    logger = logging.getLogger(name)
    if logger.hasHandlers():
        logger.log((logging.DEBUG, logging.INFO, logging.WARNING)[level], "%s", message)
    else:  # Logging's last resort would drop the messages that settings such as DEBUG ask for.
        print(f"stoker: {message}", file=sys.stderr)


def text(value: Any, name: str) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else plain_value(value, name)
    return str(int(value) if isinstance(value, bool) else value)


def texts(values: Iterable[Any], name: str) -> list[str]:
    if isinstance(values, str | os.PathLike):
        raise InputError(f"{name} is {values!r}; expected a list")
    return [text(value, name) for value in values]


def text_map(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: text(value, name) for name, value in values.items()}


def source_fields(source: object) -> dict[str, object]:
    if not isinstance(source, Source):
        raise InputError(f"expected a template's name or a Source, not a {type(source).__name__}")
    if not isinstance(source.defines, Mapping):
        raise InputError(f"defines is {source.defines!r}; expected a dict of names and values")
    fields: dict[str, object] = {"defines": list(text_map(source.defines).items())}
    for field in dataclasses.fields(source):
        if field.name not in fields:
            convert = texts if field.default == () else text
            fields[field.name] = convert(getattr(source, field.name), field.name)
    return fields


def _plan_part(value: object) -> object:
    if isinstance(value, range) and value:
        first, last = sorted((value[0], value[-1]))
        return {"from": first, "to": last, "step": abs(value.step)}
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    return plain_value(value, "plan")


def plan_for_native(plan: Any) -> str | tuple[str, list[Source]]:
    """A file's name, or JSON with the items that are Sources set apart."""
    if isinstance(plan, str | os.PathLike):
        return os.fspath(plan)
    if isinstance(plan, Source) or (isinstance(plan, Mapping) and "kernels" not in plan):
        plan = [plan]
    whole = dict(plan) if isinstance(plan, Mapping) else {"kernels": plan}
    if not isinstance(whole["kernels"], Iterable):
        raise InputError(f"a plan's kernels are a list, not a {type(whole['kernels']).__name__}")
    items = [whole["kernels"]] if isinstance(whole["kernels"], Mapping) else list(whole["kernels"])
    whole["kernels"] = [item for item in items if not isinstance(item, Source)]
    sources = [item for item in items if isinstance(item, Source)]
    return json.dumps(whole, default=_plan_part, indent=1), sources

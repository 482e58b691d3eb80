"""Runs TileLang's Ascend kernels on the CPU model of the 950, on NumPy or CPU PyTorch tensors.

TileLang still lowers each kernel. Stoker compiles the Ascend C that it emits, and does the work of
TileLang's launcher: it reads the dynamic sizes off the tensors, checks them, and launches.
"""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import tilelang
import torch
from tilelang import tvm
from tilelang.backend.target import determine_target
from tilelang.engine.param import KernelParam

from stoker.errors import InputError
from stoker.records import Source
from stoker.runtime import Runtime

_tir = tvm.tirx
_FLAGS = "tl.device_compile_flags"
_SHARED_BYTES = "tirx.use_dyn_shared_memory"


@dataclass(frozen=True)
class _Launch:
    """One kernel launch of a function. Its numbers are expressions of the function's arguments."""

    symbol: str
    arguments: list[Any]
    grid: list[Any]
    shared_bytes: Any


@dataclass(frozen=True)
class _Lowered:
    text: str
    launches: list[_Launch]
    definitions: dict[str, Any]  # Of the variables that the host code computes.


def _nodes(statement: Any, kind: Any) -> list[Any]:
    nodes: list[Any] = []
    _tir.stmt_functor.post_order_visit(statement, nodes.append)
    return [node for node in nodes if isinstance(node, kind)]


def _lower(function: Any, pass_configs: Mapping[str, Any]) -> _Lowered:
    target = tvm.target.Target("ascend")
    with tvm.transform.PassContext(opt_level=3, config=dict(pass_configs)), target:
        artifact = tilelang.lower(function, target=target)
    kernels = {str(f.attrs["global_symbol"]): f for f in artifact.device_mod.functions.values()}

    def launches_in(statement: Any) -> list[_Launch]:
        launches = []
        for call in _nodes(statement, _tir.Call):
            if call.op.name == "tirx.tvm_call_packed" and call.args[0].value in kernels:
                symbol, *rest = call.args
                kernel = kernels[symbol.value]
                count = len(kernel.params)
                tags = map(str, kernel.attrs["tirx.kernel_launch_params"])
                sizes = dict(zip(tags, rest[count:], strict=True))
                grid = [size for tag, size in sizes.items() if tag.startswith("blockIdx")]
                shared = sizes.get(_SHARED_BYTES, _tir.const(0))
                launches.append(_Launch(symbol.value, rest[:count], grid, shared))
        return launches

    (host,) = artifact.host_mod.functions.values()
    if any(map(launches_in, _nodes(host.body, _tir.For | _tir.While | _tir.IfThenElse))):
        raise InputError(
            f"{function.attrs['global_symbol']} has a T.Kernel within a loop or a branch, which "
            "the model cannot run; move that loop or branch to Python"
        )
    definitions = {bind.var.name: bind.value for bind in _nodes(host.body, _tir.Bind)}
    return _Lowered(artifact.kernel_source, launches_in(host.body), definitions)


class _Values:
    """What each variable of a function stands for in one call."""

    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self.known: dict[str, Any] = {}
        self._definitions = definitions

    def of(self, expression: Any) -> Any:
        if isinstance(expression, _tir.IntImm | _tir.FloatImm):
            return expression.value
        if isinstance(expression, _tir.Var):
            if expression.name in self.known:
                return self.known[expression.name]
            if expression.name in self._definitions:
                return self.of(self._definitions[expression.name])
        elif "handle" not in (v.dtype for v in _nodes(expression, _tir.Var)):
            numbers = {v: _tir.const(self.of(v), v.dtype) for v in _nodes(expression, _tir.Var)}
            number = tvm.arith.Analyzer().simplify(
                _tir.stmt_functor.substitute(expression, numbers)
            )
            if isinstance(number, _tir.IntImm | _tir.FloatImm):
                return number.value
        raise InputError(
            f"the model cannot work out {expression} from the call; make it an argument, or a "
            "tensor's size or stride"
        )


def _as_torch(array: Any) -> Any:
    """A tensor over the same memory. PyTorch knows ml_dtypes's types only by name."""
    if not isinstance(array, numpy.ndarray):
        return array
    if (
        not isinstance(getattr(torch, array.dtype.name, None), torch.dtype)
        or not array.dtype.isnative
    ):
        raise InputError(f"TileLang has no tensors of NumPy's dtype {array.dtype}")
    if min(array.strides, default=0) < 0:
        raise InputError("an array has a negative stride; pass numpy.ascontiguousarray() of it")
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _as_numpy(tensor: Any) -> Any:
    importlib.import_module("ml_dtypes")  # It gives NumPy the names of bfloat16 and FP8.
    bits = tensor.view(getattr(torch, f"int{8 * tensor.itemsize}")).numpy()
    return bits.view(str(tensor.dtype).removeprefix("torch."))


def _packing(buffer: Any) -> int:
    """How many of a buffer's elements share one element of a tensor: two for FP4."""
    return max(1, 8 // int(buffer.dtype.bits * buffer.dtype.lanes))


def _sizes(buffer: Any, tensor: Any) -> Iterator[tuple[str, Any, int, bool]]:
    """For each size and stride: its name, what is declared, its value, and if that matters."""
    packing, last = _packing(buffer), tensor.dim() - 1
    shape = [size * packing if axis == last else size for axis, size in enumerate(tensor.shape)]
    dense = [*itertools.accumulate(reversed(shape[1:]), lambda a, b: a * b, initial=1)][::-1]
    for axis, size in enumerate(shape):
        yield f"size {axis}", buffer.shape[axis], size, True
    for axis, size in enumerate(shape):
        declared = buffer.strides[axis] if buffer.strides else _tir.const(dense[axis], "int64")
        stride = tensor.stride(axis) * (1 if axis == last else packing)
        yield f"stride {axis}", declared, stride, size > 1 and tensor.numel() > 0


class ModelKernel:
    """A TileLang function for Ascend, which is called as TileLang's own kernels are.

    The parameters at `out_idx` are allocated and returned, as NumPy arrays if the call has one.
    """

    def __init__(
        self,
        function: Any,
        out_idx: Sequence[int] | int | None = None,
        *,
        pass_configs: Mapping[str, Any] | None = None,
        compile_flags: Sequence[str] | str | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        self._function = function
        self._name = str(function.attrs["global_symbol"])
        outputs = [out_idx] if isinstance(out_idx, int) else out_idx or []
        self._outputs = [int(index) % len(function.params) for index in outputs]
        configs = {getattr(key, "value", key): value for key, value in (pass_configs or {}).items()}
        self._lowered = _lower(function, configs)
        normalize = importlib.import_module("tilelang.contrib.bisheng").normalize_options
        source = Source(
            self._lowered.text,
            flags=["-std=c++20", *normalize(configs.get(_FLAGS)), *normalize(compile_flags)],
            include_dirs=[tilelang.env.TILELANG_TEMPLATE_PATH],
            name=f"{self._name}.asc",
        )
        runtime = runtime or _model_runtime()
        self._kernels = [runtime.kernel(source, it.symbol) for it in self._lowered.launches]

    def get_kernel_source(self) -> str:
        """The Ascend C, whose lines the model's errors refer to."""
        return self._lowered.text

    def __call__(self, *arguments: Any) -> Any:
        parameters = list(self._function.params)
        inputs = [p for index, p in enumerate(parameters) if index not in self._outputs]
        if len(arguments) != len(inputs):
            raise InputError(f"{self._name} takes {len(inputs)} arguments, not {len(arguments)}")
        values = _Values(self._lowered.definitions)
        self._bind(values, inputs, arguments)
        results = [self._allocate(values, parameters[index]) for index in self._outputs]

        for launch, kernel in zip(self._lowered.launches, self._kernels, strict=True):
            blocks = int(numpy.prod([values.of(size) for size in launch.grid]))
            if blocks > 0:
                kernel.launch(
                    *(self._argument(values, argument) for argument in launch.arguments),
                    grid=blocks,
                    shared_bytes=values.of(launch.shared_bytes),
                )
        if any(isinstance(argument, numpy.ndarray) for argument in arguments):
            results = [_as_numpy(result) for result in results]
        return results[0] if len(results) == 1 else results

    def _bind(self, values: _Values, parameters: list[Any], arguments: Sequence[Any]) -> None:
        checks = []
        for parameter, argument in zip(parameters, arguments, strict=True):
            buffer = self._function.buffer_map.get(parameter)
            if buffer is None:
                if not isinstance(argument, int | float | numpy.number | numpy.bool_):
                    raise InputError(f"{self._name}: {parameter.name} must be a number")
                values.known[parameter.name] = argument
                continue
            tensor = values.known[buffer.data.name] = _as_torch(argument)
            if tensor is None:
                continue
            self._check_kind(buffer, tensor)
            for what, declared, value, matters in _sizes(buffer, tensor):
                if isinstance(declared, _tir.Var):
                    values.known.setdefault(declared.name, value)
                if matters:
                    checks.append((f"{what} of {buffer.name}", declared, value))
        # As in TileLang, a size that only absent tensors have is zero.
        for buffer in self._function.buffer_map.values():
            for size in (*buffer.shape, *buffer.strides):
                if isinstance(size, _tir.Var):
                    values.known.setdefault(size.name, 0)
        for what, declared, value in checks:
            if (expected := values.of(declared)) != value:
                raise InputError(f"{self._name}: {what} is {value}, and must be {expected}")

    def _check_kind(self, buffer: Any, tensor: Any) -> None:
        subject = f"{self._name}: {buffer.name}"
        if not isinstance(tensor, torch.Tensor) or not tensor.is_cpu:
            raise InputError(f"{subject} must be a NumPy array or a PyTorch tensor on the CPU")
        expected = KernelParam.from_buffer(buffer).torch_dtype()
        packed = _packing(buffer) > 1 and tensor.itemsize == 1
        if tensor.dtype != expected and not packed:
            raise InputError(f"{subject} has the dtype {tensor.dtype}, and must have {expected}")
        if tensor.dim() != len(buffer.shape):
            raise InputError(
                f"{subject} has {tensor.dim()} axes, and must have {len(buffer.shape)}"
            )

    def _allocate(self, values: _Values, parameter: Any) -> Any:
        buffer = self._function.buffer_map[parameter]
        *shape, last = (values.of(size) for size in buffer.shape)
        dtype = KernelParam.from_buffer(buffer).torch_dtype()
        tensor = torch.empty((*shape, last // _packing(buffer)), dtype=dtype, device="cpu")
        values.known[buffer.data.name] = tensor
        return tensor

    @staticmethod
    def _argument(values: _Values, expression: Any) -> Any:
        value = values.of(expression)
        if expression.dtype == "handle":
            return None if value is None else value.detach()
        return value


def _is_ascend(target: Any) -> bool:
    return bool(determine_target(target, return_object=True).kind.name == "ascend")


@functools.cache
def _model_runtime() -> Runtime:
    return Runtime(settings={"TARGET": "host-dav-3510"})


@contextlib.contextmanager
def on_model(runtime: Runtime | None = None) -> Iterator[None]:
    """Within it, `tilelang.jit` and `tilelang.compile` make a ModelKernel of an Ascend function.

    A function that names no target counts as one for Ascend.
    """
    jit: Any = importlib.import_module("tilelang.jit")
    original = jit.cached

    def cached(func: Any, out_idx: Any, *, target: Any, **options: Any) -> Any:
        if target not in (None, "auto") and not _is_ascend(target):
            return original(func, out_idx, target=target, **options)
        return ModelKernel(
            func,
            out_idx,
            pass_configs=options["pass_configs"],
            compile_flags=options["compile_flags"],
            runtime=runtime,
        )

    jit.cached = cached
    try:
        yield
    finally:
        jit.cached = original

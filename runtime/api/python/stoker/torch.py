"""Templates as PyTorch custom ops. Importing this module imports PyTorch."""

from collections.abc import Callable
from typing import Any

import torch

from stoker._native import Template
from stoker.errors import InputError

__all__ = ["custom_op"]

# An op stays registered as long as its library lives.
_libraries: dict[str, torch.library.Library] = {}


def _scalar_type(dtype: str) -> str:
    if dtype in ("i8", "u8", "i32", "u32", "i64", "u64"):
        return "SymInt"
    if dtype in ("f32", "f16", "bf16"):
        return "float"
    return "bool" if dtype == "bool" else "Scalar"


def custom_op(name: str, template: Template, /, **values: Any) -> Callable[..., None]:
    """Registers `template` as the op "namespace::name", which torch.compile can trace.

    The op takes the template's tensors, then its scalars and the tensors that have a condition,
    which are optional. It writes to the outputs and returns nothing. `values` go to every call, and
    may fix params, scalars and structs.
    """
    tensors: dict[str, str] = {}
    optionals: dict[str, str] = {}
    scalars: dict[str, str] = {}
    outputs: list[str] = []
    for argument, info in template.info.args.items():
        if argument in values or info.is_implied or info.access == "workspace":
            continue
        optional = "?" if info.condition else ""
        if info.kind == "struct":
            raise InputError(f"an op cannot take the struct '{argument}'; give it to custom_op()")
        if info.kind == "scalar":
            scalars[argument] = f"{_scalar_type(info.dtype)}? {argument}=None"
            continue
        written = f"(a{len(outputs)}!)" if info.access != "in" else ""
        (optionals if optional else tensors)[argument] = (
            f"Tensor{written}{optional} {argument}{optional and '=None'}"
        )
        if written:
            outputs.append(argument)
    if not outputs:
        raise InputError(
            f'{template.info.name} has no "out" tensor, so torch.compile would drop its calls'
        )
    parameters = tensors | scalars | optionals

    def launch(*args: Any) -> None:
        template(**dict(zip(parameters, args, strict=False)), **values)

    namespace, separator, short_name = name.partition("::")
    if not (namespace.isidentifier() and separator and short_name.isidentifier()):
        raise InputError(f'the name of an op is "namespace::name", but got {name!r}')
    if name in _libraries:
        _libraries.pop(name)._destroy()
    # Not torch.library.custom_op(): it is slower, and before PyTorch 2.13 it fails on a call that
    # leaves out an optional output. The template itself tells autograd what it writes.
    library = _libraries[name] = torch.library.Library(namespace, "FRAGMENT")
    schema = f"{short_name}({', '.join(parameters.values())}) -> ()"
    library.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order))
    library.impl(short_name, launch, "CompositeExplicitAutograd")
    torch.library.register_fake(name, lambda *args, **kwargs: None, lib=library)
    op: Callable[..., None] = getattr(getattr(torch.ops, namespace), short_name).default
    return op

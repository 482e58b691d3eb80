"""What the native module asks of PyTorch. It imports this when the first tensor arrives."""

import ctypes

import torch

__all__ = [
    "current_stream",
    "dispatch_key_offsets",
    "increment_version",
    "is_grad_enabled",
    "traits",
]

# What torch.autograd.graph.increment_version() calls, without that function's own cost.
increment_version = torch._C._increment_version
is_grad_enabled = torch.is_grad_enabled

_WORD = 8
_TENSOR_IMPL_BYTES = 208


def traits(tensor: torch.Tensor) -> tuple[bool, bool]:
    """Whether a negation or conjugation is pending, and whether it is an inference tensor."""
    with torch._C.DisableTorchFunction():
        return tensor.is_neg() or tensor.is_conj(), tensor.is_inference()


def _offset_of(word: int, address: int, size: int) -> int:
    words = list((ctypes.c_uint64 * (size // _WORD)).from_address(address))
    return _WORD * words.index(word) if word in words else 0


def dispatch_key_offsets() -> tuple[int, int]:
    """Where a tensor points to its TensorImpl, and where that holds its dispatch keys.

    Both move between releases of PyTorch, so they are looked for in a tensor whose values are
    known. They are 0 if either is not found.
    """
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.empty(0, device="cpu")
        impl, keys = tensor._cdata, torch._C._dispatch_keys(tensor).raw_repr()
    to_impl = _offset_of(impl, id(tensor), torch._C.TensorBase.__basicsize__)
    to_keys = _offset_of(keys, impl, _TENSOR_IMPL_BYTES)
    return (to_impl, to_keys) if to_impl and to_keys else (0, 0)


def current_stream() -> object:
    """Of the current device, for a call whose tensors are all in pinned host memory."""
    return torch.get_device_module().current_stream()

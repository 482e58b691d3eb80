"""What the native module asks of PyTorch. It imports this when the first tensor arrives."""

import ctypes

import torch

__all__ = [
    "autograd_offsets",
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
# Only pointers and counts come this early in a TensorImpl, and all of them are initialized.
_TENSOR_IMPL_HEAD_BYTES = 56
_VERSION_COUNTER_BYTES = 20


def traits(tensor: torch.Tensor) -> tuple[bool, bool]:
    """Whether a negation or conjugation is pending, and whether it is an inference tensor."""
    with torch._C.DisableTorchFunction():
        return tensor.is_neg() or tensor.is_conj(), tensor.is_inference()


def _words(address: int, size: int) -> list[int]:
    return list((ctypes.c_uint64 * (size // _WORD)).from_address(address))


def _offset_of(word: int, address: int, size: int) -> int:
    words = _words(address, size)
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


def autograd_offsets() -> tuple[int, int, int]:
    """Where a TensorImpl points to its autograd record and to its version counter, and where that
    holds the version.

    Each is found by changing it through PyTorch. They are 0 unless each has exactly one place.
    """

    def head(tensor: torch.Tensor) -> list[int]:
        return _words(tensor._cdata, _TENSOR_IMPL_HEAD_BYTES)

    with (
        torch._C.DisableTorchFunction(),
        torch._C._DisableTorchDispatch(),
        torch.inference_mode(False),
    ):
        tensor, other = (torch.empty(1, device="cpu", dtype=torch.float32) for _ in range(2))
        # It shares the storage and the version counter, and nothing else.
        alias = tensor.detach()
        storage = tensor.untyped_storage()._cdata
        own, aliased, unrelated = head(tensor), head(alias), head(other)
        counters = [
            i
            for i, word in enumerate(own)
            if word == aliased[i] and word not in (0, storage, unrelated[i]) and word % _WORD == 0
        ]
        other.requires_grad_()
        records = [i for i, word in enumerate(head(other)) if word and not unrelated[i]]
        if len(counters) != 1 or len(records) != 1:
            return 0, 0, 0
        increment_version((tensor,) * 37)
        numbers = (ctypes.c_uint32 * (_VERSION_COUNTER_BYTES // 4)).from_address(own[counters[0]])
        versions = [i for i, number in enumerate(numbers) if number == tensor._version == 37]
    return (
        (_WORD * records[0], _WORD * counters[0], 4 * versions[0])
        if len(versions) == 1
        else (0, 0, 0)
    )


def current_stream() -> object:
    """Of the current device, for a call whose tensors are all in pinned host memory."""
    return torch.get_device_module().current_stream()

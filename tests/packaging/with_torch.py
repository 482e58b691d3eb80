"""Real PyTorch. test_wheel.py runs these on the wheel, in an environment that has it."""

import numpy as np
import pytest
import torch

import stoker
import stoker.torch


@pytest.fixture(scope="module")
def rmsnorm(tmp_path_factory):
    settings = {"BACKEND": "host", "CACHE_DIR": tmp_path_factory.mktemp("store")}
    return stoker.Runtime(settings=settings).template("rmsnorm")


def tensors(dtype=torch.float32, rows=3):
    x, w = torch.randn(rows, 8).to(dtype), torch.randn(8).to(dtype)
    return x, w, torch.zeros_like(x)


def reference(x, w, eps=1e-6):
    return torch.nn.functional.rms_norm(x.double(), (8,), w.double(), eps).to(x.dtype)


class OlderTensor(torch.Tensor):
    """As before PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


@pytest.mark.parametrize("kind", [torch.Tensor, OlderTensor])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_and_parameters_are_used_in_place(rmsnorm, dtype, kind):
    x, w, y = tensors(dtype)
    given = (x[1:], torch.nn.Parameter(w), y[1:])
    rmsnorm(*(tensor.as_subclass(kind) for tensor in given), dtype=dtype)
    torch.testing.assert_close(y[1:], reference(x[1:], w))
    assert not y[0].any()


def test_tensors_mix_with_arrays(rmsnorm):
    x, w, y = tensors()
    rmsnorm(x, w.numpy(), y, np.float32(0.5))
    torch.testing.assert_close(y, reference(x, w, 0.5))


def test_a_wrong_tensor_is_named(rmsnorm):
    x, w, y = tensors()
    for arguments, message in [
        ((x, w.half(), y), "'w' has dtype f16"),
        ((x.double(), w, y), "'x' has dtype torch.float64"),
        ((x.to(torch.float8_e4m3fn), w, y), "'x'.*f8e4m3"),
        ((x, w, y[1:]), "'y' has shape"),
        ((x, w, y.t().contiguous().t()), "'y' is not contiguous"),
        ((x, w[:1].expand(8), y), "'w' is not contiguous"),
        ((x, w, y.to("meta")), "'y'"),
        ((x.to_sparse(), w, y), "'x'"),
    ]:
        with pytest.raises(stoker.InputError, match=message):
            rmsnorm(*arguments)


def test_a_custom_op_works_under_torch_compile(rmsnorm):
    op = stoker.torch.custom_op("test::rmsnorm", rmsnorm)
    torch.library.opcheck(op, (*tensors(), 0.5))

    @torch.compile(fullgraph=True, dynamic=True)
    def layer(x, w):
        y, z = torch.empty_like(x), torch.empty_like(x)
        op(x + 1, w, y, eps=0.5)
        torch.ops.test.rmsnorm(y, w, z)
        return z * 2

    for rows in (3, 5):
        x, w, _ = tensors(rows=rows)
        torch.testing.assert_close(layer(x, w), reference(reference(x + 1, w, 0.5), w) * 2)


def test_a_custom_op_can_fix_a_scalar(rmsnorm):
    x, w, y = tensors()
    stoker.torch.custom_op("test::fixed", rmsnorm, eps=2.0)(x, w, y)
    torch.testing.assert_close(y, reference(x, w, 2.0))

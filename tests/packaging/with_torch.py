"""Real PyTorch. test_wheel.py runs these on the wheel, and `tools/dev torch-test` elsewhere."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import stoker
import stoker._torch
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


def test_a_slice_of_a_fused_tensor_is_used_in_place(rmsnorm):
    qkv, w = torch.randn(5, 40), torch.randn(8)
    q, expected = qkv[:, :24].view(5, 3, 8), qkv.clone()
    expected[:, :24] = reference(q, w).flatten(1)
    rmsnorm(q, w, q)
    torch.testing.assert_close(qkv, expected)


def test_tensors_mix_with_arrays(rmsnorm):
    x, w, y = tensors()
    rmsnorm(x, w.numpy(), y, np.float32(0.5))
    torch.testing.assert_close(y, reference(x, w, 0.5))


def test_a_wrong_tensor_is_named(rmsnorm):
    x, w, y = tensors()
    for arguments, message in [
        ((x, w.half(), y), "'w' has dtype f16"),
        ((x.double(), w, y), "'x' has dtype torch.float64"),
        ((x.to(torch.float8_e4m3fn), w, y), "'x'.*(f8e4m3|float8)"),
        ((x, w, y[1:]), "'y' has shape"),
        ((x, w, y.t().contiguous().t()), "'y' is not contiguous"),
        ((x, w[:1].expand(8), y), "'w' is not contiguous"),
        ((x, w, y.to("meta")), "'y'"),
        ((x.to_sparse(), w, y), "'x'"),
    ]:
        with pytest.raises(stoker.InputError, match=message):
            rmsnorm(*arguments)


@pytest.mark.parametrize("kind", [torch.Tensor, OlderTensor])
def test_a_view_whose_memory_holds_other_values_is_refused(rmsnorm, kind):
    x, w, y = tensors()
    rmsnorm(x.as_subclass(kind), w, y)
    for arguments in [(x._neg_view().as_subclass(kind), w, y), (x, w, y._neg_view())]:
        with pytest.raises(stoker.InputError, match="is a negated or conjugated view"):
            rmsnorm(*arguments)


def test_a_meta_tensor_is_refused_in_one_line(rmsnorm):
    x, w, y = tensors()
    with pytest.raises(stoker.InputError, match=r"\A[^\n]*'y'[^\n]*\Z"):
        rmsnorm(x, w, y.to("meta"))


def test_a_slice_of_a_tensor_without_memory_is_refused(rmsnorm):
    _, w, y = tensors()
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(5, 8)[2:]
    freed = torch.ones(5, 8)[2:]
    freed.untyped_storage().resize_(0)
    for x in (fake, freed, torch._efficientzerotensor(5, 8)[2:]):
        with pytest.raises(stoker.InputError, match=r"'x' (has no memory|cannot be shared)"):
            rmsnorm(x, w, y)


def test_the_dispatch_keys_are_found_in_this_version():
    """Without them all still works, but a warm call is several times slower."""
    to_impl, to_keys = stoker._torch.dispatch_key_offsets()
    with torch.inference_mode():
        tensor = torch.ones(2, dtype=torch.complex64).conj()
    impl = ctypes.c_uint64.from_address(id(tensor) + to_impl).value
    assert impl == tensor._cdata
    keys = ctypes.c_uint64.from_address(impl + to_keys).value
    assert keys == torch._C._dispatch_keys(tensor).raw_repr()


def test_a_write_raises_the_version_without_a_call_into_pytorch(rmsnorm):
    """Without the offsets all still works, but a warm call takes twice as long."""
    with torch.inference_mode():
        assert all(stoker._torch.autograd_offsets())
    x, w, y = tensors()
    rmsnorm(x[1:], w, y[1:])
    assert (x._version, w._version, y._version) == (0, 0, 1)


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    settings = {"BACKEND": "host", "CACHE_DIR": tmp_path_factory.mktemp("store")}
    source = stoker.Source("__global__ void copy(const float* x, float* y) { *y = *x; }", "copy")
    kernel = stoker.Runtime(settings=settings).kernel(source)
    return lambda x, y: kernel.launch(x, y, grid=1)


@pytest.mark.parametrize("way", ["template", "op", "launch"])
def test_autograd_learns_of_a_write_and_of_nothing_else(rmsnorm, copy, way):
    op = stoker.torch.custom_op("test::written", rmsnorm)
    x, w, y = tensors()
    write = {"template": rmsnorm, "op": op, "launch": lambda x, w, y: copy(x, y)}[way]
    leaf = torch.ones(3, 8, requires_grad=True)
    needs_x, needs_y = (leaf * x).sum(), (leaf * y).sum()
    write(x[1:], w, y[1:])
    needs_x.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        needs_y.backward()
    with torch.inference_mode():
        write(*tensors())


def test_an_output_that_requires_grad_needs_no_grad(rmsnorm, copy):
    x, w, y = tensors()
    y = y.requires_grad_() * 2
    with pytest.raises(stoker.InputError, match="'y' is an output, but requires grad"):
        rmsnorm(x, w, y)
    with torch.no_grad():
        rmsnorm(x, w, y)
    torch.testing.assert_close(y, reference(x, w))
    with pytest.raises(stoker.InputError, match="conjugated view"):
        copy(torch.ones(1, dtype=torch.complex64).conj(), x)


def test_only_pinned_host_memory_goes_to_a_device(tmp_path):
    """Pinning needs a GPU, so a subclass claims it. The stand-in refuses the made-up stream."""
    program = """if True:
        import pytest, stoker, stoker._torch, torch
        class Pinned(torch.Tensor):
            def is_pinned(self): return True
        rmsnorm = stoker.template("rmsnorm")
        plain = [torch.ones(1, 8), torch.ones(8), torch.ones(1, 8)]
        pinned = [tensor.as_subclass(Pinned) for tensor in plain]
        stoker._torch.current_stream = lambda: 0
        rmsnorm(*pinned)
        with pytest.raises(stoker.InputError, match="'w' is in host memory"):
            rmsnorm(pinned[0], plain[1], pinned[2])
        stoker._torch.current_stream = lambda: 1234
        with pytest.raises(stoker.DriverError, match="INVALID_HANDLE"):
            rmsnorm(*pinned)
    """
    driver = Path(__file__).resolve().parents[2] / "build/tests/doubles/cuda"
    env = {
        "STOKER_JIT_BACKEND": "cuda",
        "STOKER_JIT_CACHE_DIR": tmp_path,
        "LD_LIBRARY_PATH": driver,
    }
    subprocess.run([sys.executable, "-B", "-c", program], check=True, env=os.environ | env)


def test_a_custom_op_takes_or_leaves_out_an_optional_output(rmsnorm):
    op = stoker.torch.custom_op("test::optional", rmsnorm)

    def layer(x, w, residual):
        y, z = torch.empty_like(x), torch.empty_like(x)
        op(x, w, y)
        op(y, w, z, residual=residual)
        return z

    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        x, w, _ = tensors()
        residual = torch.ones_like(x)
        torch.testing.assert_close(run(x, w, residual), reference(reference(x, w) + 1, w))
        torch.testing.assert_close(residual, reference(x, w) + 1)
    with pytest.raises(stoker.InputError, match="namespace::name"):
        stoker.torch.custom_op("optional", rmsnorm)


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

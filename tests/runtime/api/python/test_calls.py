"""Tensors and values on their way into a kernel."""

import ctypes
import gc
import json
import re
import struct
import sys

import ml_dtypes
import numpy as np
import pytest
from doubles import Foreign, Legacy

import stoker


@pytest.fixture
def rmsnorm(shared_runtime):
    return shared_runtime.template("rmsnorm")


def tensors(dtype=np.float32, rows=3):
    random = np.random.default_rng(1)
    x, w = random.normal(size=(rows, 8)).astype(dtype), random.normal(size=8).astype(dtype)
    return x, w, np.zeros_like(x)


def check(x, w, y, eps=1e-6, tolerance=1e-5):
    x, w, y = (array.astype(np.float64) for array in (x, w, y))
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + eps) * w
    np.testing.assert_allclose(y, expected, rtol=tolerance)


def refused(message):
    return pytest.raises(stoker.InputError, match=re.escape(message))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_arrays_are_used_in_place(rmsnorm, dtype):
    x, w, y = tensors(dtype)
    assert rmsnorm(x, w, y) is None
    check(x, w, y, tolerance=1e-5 if dtype == np.float32 else 1e-2)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, Legacy])
def test_every_route_writes_in_place_and_keeps_no_reference(rmsnorm, wrap):
    x, w, y = tensors(rows=5)
    before = sys.getrefcount(y)
    rmsnorm(wrap(x[2:]), wrap(w), wrap(y[2:]))
    check(x[2:], w, y[2:])
    assert not y[:2].any()
    assert sys.getrefcount(y) == before


@pytest.mark.parametrize("eps", [2, 2.0, np.float32(2), np.float64(2), np.int64(2), "2"])
def test_a_scalar_goes_by_position_or_by_name(rmsnorm, eps):
    x, w, y = tensors()
    rmsnorm(x, w, y, eps)
    check(x, w, y, eps=2)
    y[:] = 0
    rmsnorm(x, y=y, eps=eps, w=w)
    check(x, w, y, eps=2)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_strides_of_empty_and_single_axes_do_not_matter(rmsnorm, wrap):
    x, w, y = tensors()
    rmsnorm(wrap(x[:0]), w, wrap(y[:0]))
    rmsnorm(wrap(x[::3]), w, wrap(y[::3]))
    check(x[:1], w, y[:1])


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_wrong_tensor_is_named(rmsnorm, wrap):
    x, w, y = tensors()
    frozen = y.copy()
    frozen.flags.writeable = False
    crooked = np.zeros(33, np.uint8)[1:].view(np.float32)
    for arguments, message in [
        ((x, w.astype(np.float16), y), "'w' has dtype f16; expected f32"),
        ((x.astype(np.float64), w, y), "'x' has dtype"),
        ((x, w, y[:2]), "'y' has shape [2, 8]"),
        ((x, w, np.asfortranarray(y)), "'y' is not contiguous: it has shape [3, 8] and strides"),
        ((x, w[::-1], y), "'w' is not contiguous"),
        ((x, w, frozen), "'y' is an output, but is read-only"),
        ((x, crooked, y), "'w' is not aligned"),
        ((x.reshape([1] * 7 + [3, 8]), w, y), "'x' has 9 dimensions"),
        ((x, w), "'y' is missing"),
    ]:
        with refused(message):
            rmsnorm(*map(wrap, arguments))
    assert not y.any()
    rmsnorm(wrap(frozen), w, y)


def test_an_output_overlaps_an_input_only_as_the_template_allows(rmsnorm):
    x, w, y = tensors()
    y[:] = x
    rmsnorm(y, w, y)
    check(x, w, y)
    with refused("'y' is written, but overlaps 'w'"):
        rmsnorm(x, y[1], y)
    with refused("'y' is written, but overlaps 'x'"):
        rmsnorm(x[:2], w, x[1:])


def test_an_immutable_array_is_no_output(rmsnorm):
    class Jax(Foreign):
        __module__ = "jax._src.array"

    class Frozen(Legacy):
        __array_interface__ = property(lambda self: {"data": (0, True)})

    x, w, y = tensors()
    for kind in (Jax, Frozen):
        with refused("'y' is an output, but is read-only"):
            rmsnorm(x, w, kind(y))
        rmsnorm(kind(x), w, y)


def test_other_wrong_arguments_are_named(rmsnorm):
    x, w, y = tensors()
    for arguments, values, message in [
        ((x, list(w), y), {}, "'w' is a list"),
        ((x, None, y), {}, "'w' is a NoneType"),
        ((x, 1.0, y), {}, "'w' cannot be a scalar"),
        ((x.astype(">f4"), w, y), {}, "'x' has dtype >f4"),
        ((x.astype(ml_dtypes.float8_e4m3), w, y), {}, "'x' has dtype float8_e4m3,"),
        ((Foreign(x.astype(ml_dtypes.bfloat16)), w, y), {}, "'x' cannot be shared"),
        ((x, Foreign(w, (2, 0)), y), {}, "'w' is in a device's memory"),
        ((x, Foreign(w, (10, 0)), y), {}, "'w' is on a device of DLPack type 10"),
        ((x, w, y), {"w": w}, "'w' is given twice"),
        ((x, w, y, None, None, y), {}, "argument 6 of 6"),
        ((x,), {"y": y}, "'w' is missing"),
        ((x, w, y), {"eps": []}, "'eps' is a list"),
        ((x, w, y), {"epps": 1}, "'eps'"),
        ((x, w, y), {"threads": 2**70}, "threads"),
        ((x, w, y), {"on_miss": "never"}, "'never'; expected 'compile'"),
        ((x, w, y), {"stream": "main"}, "stream is a str"),
        ((x, w, y, *[1] * 300), {}, "at most 128 arguments"),
    ]:
        with refused(message):
            rmsnorm(*arguments, **values)


@pytest.mark.parametrize("dtype", ["f32", np.float32, np.dtype("float32")])
def test_a_held_kernel_serves_its_own_shapes(shared_runtime, dtype):
    kernel = shared_runtime.kernel("rmsnorm", dtype=dtype, cols=8)
    x, w, y = tensors()
    kernel(x, w, y)
    check(x, w, y)
    with refused("'x' has shape [6, 4]"):
        kernel(x.reshape(6, 4), w, y)


@pytest.mark.usefixtures("warm_store")
def test_a_kernel_outlives_its_runtime_object(fill):
    kernel = stoker.Runtime().kernel(fill, value=7)
    gc.collect()
    y = np.zeros(4, np.int32)
    kernel(y)
    assert list(y) == [7] * 4


def test_a_template_takes_a_struct_and_follows_a_refresh(fill):
    runtime = stoker.Runtime()
    template = runtime.template(fill)
    definition = json.loads((fill / "template.json").read_text())
    definition["args"].insert(0, {"name": "pair", "bytes": 8})
    (fill / "template.json").write_text(json.dumps(definition))
    (fill / "fill.cuh").write_text(
        "template <int k> __global__ void fill(int2 p, int* y) { y[threadIdx.x] = k + p.x * p.y; }"
    )
    runtime.refresh()
    for pair in (struct.pack("ii", 2, 3), (ctypes.c_int * 2)(2, 3), np.array([(2, 3)], "i,i")[0]):
        y = np.zeros(4, np.int32)
        template(pair, y, value=1)
        assert list(y) == [7] * 4
    with refused("'pair' has 3 bytes"):
        template(b"abc", y, value=1)


@pytest.fixture
def echo(shared_runtime):
    text = """__global__ void echo(double* y, short a, long long b, float c, double d,
                                   int2 e, int* f) {
                const double all[] = {1.0 * a, 1.0 * b, c, d, 1.0 * e.y, f ? 1.0 : 0.0};
                y[blockIdx.y * 3 + threadIdx.x] = all[blockIdx.y * 3 + threadIdx.x];
              }"""
    return shared_runtime.kernel(stoker.Source(text, "echo"))


def test_a_raw_launch_converts_numbers_to_the_parameters_types(echo):
    pair = struct.pack("ii", 0, 5)
    for numbers in [
        (-2, 2**40, 0.5, 0.1),
        (np.int16(-2), ctypes.c_int64(2**40), np.float32(0.5), np.float64(0.1)),
        (-2.0, 2.0**40, ctypes.c_double(0.5), 0.1),
        (np.int64(-2), np.uint64(2**40), ml_dtypes.bfloat16(0.5), 0.1),
    ]:
        y = np.ones(6)
        echo.launch(y, *numbers, pair, None, grid=(1, 2), block=3)
        assert list(y) == [-2, 2**40, 0.5, 0.1, 5, 0]
    echo.launch(y, True, 0, 3, 2**40, pair, 0, grid=(1, 2), block=3)
    assert list(y) == [1, 0, 3, 2**40, 5, 0]


def test_a_raw_launch_finds_the_types_of_templates_and_of_c_kernels(shared_runtime):
    text = """
        #include <cuda_fp16.h>
        template <class T> struct Same { using type = T; };
        using Count = int;
        template <class T, bool kOn> __global__ void generic(
            T* y, T a, __half b, unsigned char c, bool d, typename Same<T>::type e) {
          y[0] = a + float(b) + c + d + e;
        }
        template __global__ void generic<float, true>(
            float*, float, __half, unsigned char, bool, float);
        // plain(int, int) is no declaration.
        extern "C" __global__ void __launch_bounds__(32) plain(
            float* y, const float* __restrict__ x, float /* int */ a, size_t b, Count c) {
          y[0] = x[0] + a + b + c;
        }"""
    y, frozen = np.zeros(1, np.float32), np.frombuffer(bytes(4), np.float32)
    generic = shared_runtime.kernel(stoker.Source(text), "generic<float, true>")
    generic.launch(y, 1, 2, 255.0, True, np.float32(1000), grid=1)
    assert y[0] == 1259
    plain = shared_runtime.kernel(stoker.Source(text), "plain")
    plain.launch(y, frozen, 1, 2.0, np.int32(4), grid=1)
    assert y[0] == 7
    for kernel, arguments, message in [
        (
            generic,
            (y, 1, 1e5, 0, 0, y[0]),
            "'3' is 100000.0, which does not fit its parameter, an f16",
        ),
        (generic, (y, 1, 2, -1, 0, y[0]), "'4' is -1, which does not fit its parameter, a u8"),
        (generic, (y, 1, 2, 0, 2, y[0]), "'5' is 2, which does not fit its parameter, a bool"),
        (generic, (y, 1, 2, 0, 0, 1.0), "'6' is a Python number, but its parameter's type is not"),
        (plain, (y, y, 1, 2, 4), "'5' is a Python number, but its parameter's type is not"),
        (plain, (frozen, y, 1, 2, np.int32(4)), "'1' is read-only, but its parameter points to"),
    ]:
        with refused(message):
            kernel.launch(*arguments, grid=1)


def test_a_wrong_raw_launch_is_refused(echo):
    good = [np.ones(6), 1, 1, 1.0, 1.0, bytes(8), None]
    for index, value, message in [
        (0, np.ones(12)[::2], "'1' is not contiguous"),
        (1, 32768, "'2' is 32768, which does not fit its parameter, an i16"),
        (1, 0.5, "'2' is 0.5, which does not fit"),
        (2, float("inf"), "'3' is inf, which does not fit"),
        (2, np.ones(1), "'3' is a tensor, but its parameter is no pointer"),
        (4, None, "'5' is None, but its parameter is no pointer"),
        (6, 8.0, "'7' is 8.0, which does not fit its parameter, a pointer"),
        (5, 1, "'6' is a Python number"),
        (2, 2**64, "'3' is 18446744073709551616"),
        (3, 1e300, "'4' is 1e+300"),
        (3, np.int32(1), "'4' is a int32, but its parameter is an f32"),
        (3, bytes(8), "argument 4 of"),
        (5, "text", "'6' is a str"),
    ]:
        with refused(message):
            echo.launch(*good[:index], value, *good[index + 1 :], grid=1)
    for options, message in [
        ({}, "needs grid="),
        ({"grid": -1}, "grid has -1"),
        ({"grid": (1, 1, 1, 1)}, "1 to 3 sizes"),
        ({"grid": 1, "blocks": 1}, "no option 'blocks'"),
    ]:
        with refused(message):
            echo.launch(*good, **options)
    with refused("takes 7 arguments, but got 1"):
        echo.launch(good[0], grid=1)
    with refused("use launch()"):
        echo(*good)

"""`stoker run`, with NumPy and ml_dtypes as the judges of what a file holds."""

import io
import itertools
import os
import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

NUMPY_DTYPES = {"f32": "f4", "f16": "f2", "i8": "i1", "u8": "u1", "i32": "i4", "u32": "u4"}
NUMPY_DTYPES |= {"i64": "i8", "u64": "u8", "bool": "b1"}
ML_DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
}
FILES = ["--in", "x=x.npy", "--out", "y=y.npy"]


@pytest.fixture(autouse=True)
def one_store_for_all(stoker, shared_store):
    stoker.env["STOKER_JIT_CACHE_DIR"] = str(shared_store)


@pytest.fixture
def copy(stoker):
    """Sends an array through a kernel that copies its bytes. All dtypes and ranks share it."""

    def run(x, *values, saved=False, size=None):
        if not saved:
            np.save("x.npy", x)
        dims = [f"d{axis}" for axis in range(x.ndim)]
        stoker.write(
            "copy/copy.cuh",
            """__global__ void copy(const char* x, long long size, char* y) {
                 for (long long i = 0; i < size; ++i) y[i] = x[i];
               }""",
        )
        template = {
            "name": "copy",
            "params": {"dtype": {"type": "dtype"}},
            "dims": {name: {"min": 0} for name in dims},
            "args": [
                {"name": "x", "tensor": "dtype", "shape": dims},
                {"name": "size", "scalar": "i64"},
                {"name": "y", "tensor": "dtype", "shape": dims, "out": True},
            ],
            "cuda": {"source": "copy.cuh", "entry": "copy", "grid": [1], "block": [1]},
        }
        stoker.write("copy/template.json", template)
        size = x.nbytes if size is None else size
        report = stoker.json("run", "./copy", f"size={size}", *values, *FILES)
        return np.load("y.npy"), report["outputs"][0]

    return run


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def packed_size(count, dtype):
    return (count * ml_dtypes.finfo(dtype).bits + 7) // 8


def every_value(dtype):
    codes = np.arange(1 << ml_dtypes.finfo(dtype).bits)
    return codes.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


@pytest.mark.parametrize(("name", "code"), NUMPY_DTYPES.items())
def test_numpys_dtypes_in_both_byte_orders(copy, name, code):
    x = np.arange(-5, 7).astype(code).reshape(3, 4)
    for order in "<>":
        y, summary = copy(x.astype(order + code))
        assert_same(y, x)
    assert (summary["dtype"], summary["shape"]) == (name, [3, 4])
    assert summary["first"] == [float(value) for value in x.flat[:6]]
    assert (summary["min"], summary["max"]) == (float(x.min()), float(x.max()))
    assert summary["mean"] == pytest.approx(x.astype(float).mean())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("name", "code"), [("i64", "i8"), ("f16", "f2"), ("bf16", "f4")])
def test_every_version_byte_order_and_axis_order_gives_the_same(copy, version, name, code):
    x = np.arange(-5, 19).astype(code).reshape(2, 3, 4)
    size = x.size * int(name[-2:]) // 8
    _, expected = copy(x, f"dtype={name}", size=size)
    for byte_order, axis_order in itertools.product("<>", "CF"):
        with open("x.npy", "wb") as file:
            np.lib.format.write_array(file, x.astype(byte_order + code, order=axis_order), version)
        y, summary = copy(x, f"dtype={name}", saved=True, size=size)
        assert_same(y, x)
        assert summary == expected


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1,) * 8])
def test_empty_and_zero_dimensional_tensors(copy, shape):
    x = np.full(shape, 2.5, np.float32)
    y, summary = copy(x)
    assert_same(y, x)
    assert summary["mean"] == (2.5 if x.size else None)


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


def test_headers_of_other_writers(copy):
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    header = '{"shape":(2,3),"descr":"<i4","fortran_order":False}'
    Path("x.npy").write_bytes(with_header(header, x.tobytes()))
    assert_same(copy(x, saved=True)[0], x)


@pytest.mark.parametrize(("name", "dtype"), ML_DTYPES.items())
def test_bits_pass_as_ml_dtypes_saves_them_and_as_integers(copy, name, dtype):
    x = every_value(dtype)[1:]  # An odd count leaves half a byte of f4e2m1.
    bits = x.view(f"u{x.itemsize}")
    size = packed_size(x.size, dtype)
    y, summary = copy(x, f"dtype={name}", size=size)
    assert y.dtype.kind == "V"
    assert_same(y.view(bits.dtype), bits)
    values = x.astype(np.float32)
    finite = values[np.isfinite(values)]
    assert (summary["min"], summary["max"]) == (finite.min(), finite.max())
    assert summary["not_finite"] == x.size - finite.size
    assert_same(copy(bits, f"dtype={name}", size=size)[0], bits)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "dtype"), ML_DTYPES.items())
def test_float32_is_rounded_as_ml_dtypes_rounds_it(copy, name, dtype):
    exact = np.sort(every_value(dtype).astype(np.float64))
    exact = exact[np.isfinite(exact)]
    exact = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
    edges = [0, -1, 3e38, np.inf, -np.inf] + ([] if name == "f4e2m1" else [np.nan])
    x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), edges])
    x = x.astype(np.float32)
    y, _ = copy(x, f"dtype={name}", size=packed_size(x.size, dtype))
    assert_same(y, x.astype(dtype).astype(np.float32))


def test_a_file_names_its_dtype_where_only_one_fits(stoker, copy):
    assert copy(np.ones(2, ml_dtypes.bfloat16))[1]["dtype"] == "bf16"
    assert copy(np.ones(2, ml_dtypes.float8_e5m2))[1]["dtype"] == "f8e5m2"
    np.save("x.npy", np.ones(2, ml_dtypes.float8_e4m3fn))
    assert "say what it is with dtype=" in stoker.error("run", "./copy", "size=2", *FILES)


def test_the_first_f4_value_is_in_the_low_half_of_its_byte(stoker, copy):
    copy(np.uint8([1]))
    template = Path("copy/template.json")
    template.write_text(
        template.read_text().replace(
            '"tensor": "dtype", "shape": ["d0"], "out"', '"tensor": "u8", "shape": [1], "out"'
        )
    )
    np.save("x.npy", np.uint8([0x1, 0xA]))
    stoker("run", "./copy", "size=1", "dtype=f4e2m1", *FILES)
    assert_same(np.load("y.npy"), np.uint8([0xA1]))


def test_rmsnorm_compiles_once_and_says_that_it_ran_on_the_cpu(stoker):
    stoker.env["STOKER_JIT_CACHE_DIR"] = "store"
    first = stoker("run", "rmsnorm", "--out", "y=first.npy")
    assert "compiled for host" in first.stdout
    assert "no GPU or NPU was found" in first.stderr
    second = stoker("run", "rmsnorm", "--out", "y=second.npy", "--target", "host")
    assert "cached for host" in second.stdout
    assert second.stderr == ""
    y = np.load("first.npy")
    assert_same(np.load("second.npy"), y)
    assert np.unique(y).size > y.size / 2

    assert stoker.json("run", "rmsnorm", "rows=0")["outputs"][0]["shape"] == [0, y.shape[1]]
    assert sorted(os.listdir()) == ["first.npy", "second.npy", "store"]


def test_rmsnorm_in_bf16_from_plain_numpy(stoker):
    x = np.random.default_rng(1).standard_normal((3, 40), np.float32)
    np.save("x.npy", x)
    np.save("w.npy", np.full(40, 2, np.float32))
    stoker("run", "rmsnorm", "dtype=torch.bfloat16", "eps=0.5", "--in", "w=w.npy", *FILES)
    expected = 2 * x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + 0.5)
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=2**-6)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


SOUND = saved(np.ones((2, 8), np.float32))
HUGE = "{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"
BAD_INPUTS = {
    "it is empty": (b"", []),
    "not a NumPy .npy file": (b"1,2,3\n", []),
    "archive": (saved(np.ones(2), np.savez), []),
    "version 9": (b"\x93NUMPY\x09\x00" + SOUND[8:], []),
    "ends inside its header": (SOUND[:40], []),
    "header is damaged": (SOUND.replace(b"'shape'", b"'shape "), []),
    "63 of 64 bytes": (SOUND[:-1], []),
    "memory": (with_header(HUGE), []),
    "structured array": (saved(np.zeros(2, [("a", "f4")])), []),
    "'|O'": (saved(np.array([None])), []),
    "9 dimensions": (saved(np.ones((1,) * 9, np.float32)), []),
    "float64": (saved(np.ones((2, 8))), []),
    "float32 data, but the tensor's dtype is f16": (SOUND, ["dtype=f16"]),
    "float16 data, but the tensor's dtype is bf16": (saved(np.ones((2, 8), "f2")), ["dtype=bf16"]),
    "did you mean 'bf16'": (SOUND, ["dtype=bf61"]),
    "x is f32[2, 8]": (SOUND, ["cols=9"]),
    "x is f32[8]": (saved(np.ones(8, np.float32)), []),
    "x is i32[2, 8]": (saved(np.ones((2, 8), np.int32)), []),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_a_bad_input_is_named_and_changes_no_file(stoker, message):
    content, values = BAD_INPUTS[message]
    Path("x.npy").write_bytes(content)
    Path("y.npy").write_text("yesterday's result")
    error = stoker.error("run", "rmsnorm", *values, *FILES)
    assert message in error
    assert "x.npy" in error
    assert Path("y.npy").read_text() == "yesterday's result"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--in", "xx=x.npy"], "unknown tensor 'xx' (did you mean 'x'?)"),
        (["--in", "x=missing.npy"], "missing.npy: No such file"),
        (["--out", "x=y.npy"], "unknown output 'x'"),
        (["--out", "y=."], "it is a directory"),
        (["--out", "y=missing/y.npy"], "missing/y.npy: No such file"),
        (["rows=2000000000", "cols=16000000"], "x is f32[2000000000, 16000000]"),
    ],
)
def test_a_bad_request_is_refused_before_compiling(stoker, words, message):
    stoker.env["STOKER_JIT_HOST_COMPILER"] = "/bin/false"
    assert message in stoker.error("run", "rmsnorm", *words)


def test_a_struct_argument_is_refused_before_compiling(stoker):
    stoker.write("takes/k.cuh", "not compiled")
    args = [{"name": "epilogue", "bytes": 48}]
    stoker.write("takes/template.json", {"args": args, "cuda": {"source": "k.cuh"}})
    assert "takes 'epilogue' (struct of 48 bytes" in stoker.error("run", "./takes")


def test_a_failed_compile_keeps_the_old_output(stoker, fill):
    Path("y.npy").write_text("yesterday's result")
    assert "thirteen is unlucky" in stoker.error("run", "./fill", "value=13", "--out", "y=y.npy")
    assert Path("y.npy").read_text() == "yesterday's result"


def test_outputs_are_replaced_together_and_in_place(stoker):
    stoker.write("two/two.cuh", "__global__ void two(int* a, int* b) { *a += 1; *b += 2; }")
    args = [{"name": name, "tensor": "i32", "shape": [], "out": True} for name in "ab"]
    cuda = {"source": "two.cuh", "entry": "two", "grid": [1], "block": [1]}
    stoker.write("two/template.json", {"name": "two", "args": args, "cuda": cuda})
    np.save("a.npy", np.int32(10))
    os.chmod("a.npy", 0o600)
    os.symlink("a.npy", "link.npy")
    words = ["run", "./two", "--in", "a=a.npy", "--out", "a=link.npy", "--out"]

    assert "No space left" in stoker.error(*words, "b=/dev/full")
    assert "two outputs" in stoker.error(*words, "b=a.npy")
    assert np.load("a.npy") == 10

    stoker(*words, "b=b.npy")
    assert (np.load("a.npy"), np.load("b.npy")) == (11, 2)
    assert os.path.islink("link.npy")
    assert os.stat("a.npy").st_mode & 0o777 == 0o600
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "link.npy", "two"]


def test_run_obeys_the_miss_policy(stoker):
    stoker.env["STOKER_JIT_CACHE_DIR"] = "store"
    words = ["run", "rmsnorm", "cols=100", "--target", "host"]
    stoker.env["STOKER_JIT_ON_MISS"] = "error"
    assert "rmsnorm dtype=f32 cols=100" in stoker.error(*words)
    assert stoker.json(*words, status=1)["error_kind"] == "miss"

    stoker.env["STOKER_JIT_ON_MISS"] = "compile"
    assert not stoker.json(*words)["fallback"]
    stoker.env["STOKER_JIT_ON_MISS"] = "error"
    assert stoker.json(*words)["status"] == "cached"

    stoker.env["STOKER_JIT_ON_MISS"] = "fallback"
    assert stoker.json("run", "rmsnorm", "cols=101", "--target", "host")["fallback"]

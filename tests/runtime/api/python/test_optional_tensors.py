"""Optional tensors, workspaces and passes, from the template to the kernel's result."""

import json

import numpy as np
import pytest

import stoker

SOURCE = """
__global__ void centre(const float* x, const float* scale, float* y, const float* bias,
                       float* sum, float gain, unsigned n, unsigned pass) {
  if (pass == 0) {
    *sum = 0;
    for (unsigned i = 0; i < n; ++i) *sum += x[i];
    return;
  }
  const unsigned i = blockIdx.x;
  y[i] = (x[i] - *sum / n) * gain * (scale ? scale[i] : 1) + (bias ? bias[i] : 0);
}"""
X = np.array([1, 2, 6], "f4")
CENTRED = X - 3
OTHER = np.array([10, 20, 30], "f4")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("centre")
    row = {"tensor": "f32", "shape": ["n"]}
    flag = {"type": "bool", "default": False}
    definition = {
        "params": {"scaled": flag, "biased": flag},
        "dims": {"n": {}},
        "args": [
            {"name": "x", **row},
            {"name": "scale", "if": "scaled", **row},
            {"name": "y", "out": True, **row},
            {"name": "bias", "if": "biased", **row},
            {"name": "sum", "tensor": "f32", "shape": [1], "workspace": True},
            {"name": "gain", "scalar": "f32", "default": 1},
            {"name": "n", "scalar": "u32"},
            {"name": "pass", "scalar": "u32"},
        ],
        "cuda": {
            "source": "centre.cuh",
            "entry": "centre",
            "passes": 2,
            "grid": ["pass == 0 ? 1 : n"],
            "block": [1],
        },
    }
    (directory / "centre.cuh").write_text(SOURCE)
    (directory / "template.json").write_text(json.dumps(definition))
    return directory


@pytest.fixture
def centre(shared_runtime, directory):
    return shared_runtime.template(directory)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda f, y: f(X, y), CENTRED),
        (lambda f, y: f(X, y, 2.0), CENTRED * 2),
        (lambda f, y: f(X, OTHER, y), CENTRED * OTHER),
        (lambda f, y: f(X, y, scale=OTHER), CENTRED * OTHER),
        (lambda f, y: f(X, y, 2.0, bias=OTHER), CENTRED * 2 + OTHER),
        (lambda f, y: f(X, None, y, OTHER), CENTRED + OTHER),
        (lambda f, y: f(y=y, x=X, scale=None, bias=OTHER), CENTRED + OTHER),
        (lambda f, y: f(X, X, y, OTHER, np.empty(99, "u1")), CENTRED * X + OTHER),
        (lambda f, y: f(X, y, sum=np.empty(1, "f4")), CENTRED),
    ],
)
def test_each_way_to_give_or_leave_out_a_tensor(centre, call, expected):
    for _ in range(2):  # The second call is a warm one.
        y = np.zeros(3, "f4")
        call(centre, y)
        assert np.array_equal(y, expected)


def test_a_call_on_its_own_stream_can_size_its_workspace(shared_runtime, directory, centre):
    y = np.zeros(3, "f4")
    assert centre.workspace_bytes(X, y) == [4]
    assert shared_runtime.kernel(directory).workspace_bytes(X, y=y) == [4]
    assert not y.any()
    centre(X, y, sum=np.empty(4, "u1"), stream=0)
    assert np.array_equal(y, CENTRED)
    with pytest.raises(stoker.InputError, match="'x' has dtype f16"):
        centre.workspace_bytes(X.astype("f2"), y)


def test_a_template_takes_no_kernel_name(shared_runtime, directory):
    for ask in (shared_runtime.kernel, shared_runtime.request):
        with pytest.raises(stoker.InputError, match="values as keywords"):
            ask(directory, {"biased": True})


def test_a_loaded_kernel_keeps_its_conditions(shared_runtime, directory):
    kernel, y = shared_runtime.kernel(directory, biased=True), np.zeros(3, "f4")
    kernel(X, y, bias=OTHER)
    assert np.array_equal(y, CENTRED + OTHER)
    with pytest.raises(stoker.InputError, match="'bias' is missing, but 'biased' is true"):
        kernel(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": OTHER, "scaled": False}, "'scale' is given, but 'scaled' is false"),
        ({"sum": np.empty(3, "u1")}, "workspace 'sum' has 3 bytes; expected at least 4"),
        ({"sum": np.empty(32, "u1")[1:]}, "must start at a multiple of 16 bytes"),
        ({"stream": 0}, "'sum' must be given in a call that names its stream"),
        ({"pass": 1}, "'pass' cannot be 1"),
    ],
)
def test_refusals(centre, options, message):
    with pytest.raises(stoker.InputError, match=message):
        centre(X, np.zeros(3, "f4"), **options)


def test_a_layout_lists_what_the_call_has(shared_runtime, directory):
    tensors = shared_runtime.layout(directory, n=3, biased=True).tensors
    assert [(tensor.name, tensor.access) for tensor in tensors] == [
        ("x", "in"),
        ("y", "out"),
        ("bias", "in"),
        ("sum", "workspace"),
    ]

"""One wheel, built from a git URL, and used outside the checkout as it is and once repaired."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(sys.executable).parent

USE = """
import numpy as np, stoker, sys
assert stoker.__file__.startswith(sys.prefix)
x, y = np.full((1, 4), 2, np.float32), np.zeros((1, 4), np.float32)
stoker.template("rmsnorm")(x, np.arange(4, dtype=np.float32), y)
assert np.allclose(y, [0, 1, 2, 3]), y
"""


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that what is not committed yet is tested too."""
    directory = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--quiet")
    run(*git, "add", ".")
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot")
    return directory


def pip(python, *words):
    """Builds without optimization, which takes a fraction of the time."""
    env = os.environ | {"SKBUILD_CMAKE_BUILD_TYPE": "None"}
    run(sys.executable, "-m", "pip", "--python", python, "--quiet", *words, env=env)


@pytest.fixture(scope="module")
def plain_wheel(repository, tmp_path_factory):
    """What `pip install git+URL` builds and installs."""
    directory = tmp_path_factory.mktemp("plain")
    pip(sys.executable, "wheel", "--wheel-dir", directory, f"git+{repository.as_uri()}")
    (built,) = directory.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def wheel(plain_wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("repaired")
    env = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    run(TOOLS / "auditwheel", "repair", "--wheel-dir", directory, plain_wheel, env=env)
    (repaired,) = directory.glob("*manylinux*.whl")
    return repaired


def install_and_use(what, directory):
    prefix = directory / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip(prefix / "bin/python", "install", "--no-compile", what, "numpy")
    env = {name: value for name, value in os.environ.items() if "_JIT_" not in name}
    env |= {"STOKER_JIT_CACHE_DIR": str(directory / "store"), "STOKER_JIT_TARGET": "host"}
    env["PYTHONPATH"] = ""
    assert "compiled for host" in run(
        prefix / "bin/stoker", "run", "rmsnorm", env=env, cwd=directory
    )
    assert "release" in run(prefix / "bin/stoker-nvcc", "--version", env=env)
    assert "--overlay" in run(prefix / "bin/stoker-bisheng", "--help", env=env)
    run(prefix / "bin/python", "-c", USE, env=env, cwd=directory)
    run(
        prefix / "bin/python",
        "-c",
        "import importlib.util as u; assert u.find_spec('stoker_triton')",
        env=env,
    )

    (directory / "a.cu").write_text("__global__ void a() {}")
    (directory / "b.cpp").write_text("int b;")
    engine = ["sh", "-ec", "$CUDA_HOME/bin/nvcc -c a.cu; $CXX -c b.cpp"]
    for outcome in ("compiled", "hits"):
        run(
            prefix / "bin/stoker",
            "exec",
            "--report",
            "report",
            "--",
            *engine,
            env=env,
            cwd=directory,
        )
        assert json.loads((directory / "report").read_text())[outcome] == 2
    return prefix


def test_a_repaired_wheel_brings_its_own_libraries(wheel, tmp_path):
    prefix = install_and_use(wheel, tmp_path)
    names = zipfile.ZipFile(wheel).namelist()
    assert {"stoker/py.typed", "stoker/_native.pyi"} <= set(names)
    (package,) = prefix.glob("lib/*/site-packages/stoker")
    for binary in (package / "bin/stoker", *package.glob("_native*.so")):
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
            is_everywhere = re.match(r"lib(c|m|dl|pthread|gcc_s|stdc\+\+)\.so", name)
            assert is_everywhere or Path(path).resolve().is_relative_to(prefix), name


def test_a_git_url_gives_the_module_and_the_command(plain_wheel, tmp_path):
    install_and_use(plain_wheel, tmp_path)
    tag = "-cp312-abi3-" if sys.version_info >= (3, 12) else "-cp311-cp311-"
    assert tag in plain_wheel.name


def test_the_wheel_works_with_pytorch(wheel, tmp_path):
    python = os.environ.get("TORCH_PYTHON", ROOT / ".deps/torch/bin/python")
    pip(python, "install", "--target", tmp_path / "site", wheel)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path)}
    tests = Path(__file__).with_name("with_torch.py")
    command = [python, "-B", "-m", "pytest", "-p", "no:cacheprovider", tests]
    subprocess.run(command, check=True, env=env, cwd=tmp_path)

import os
import subprocess
from pathlib import Path

import pytest

from tests.tools.conftest import ROOT, nvcc, stoker  # noqa: F401

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def absent_gpu(tmp_path_factory):
    if next((ROOT / ".deps/torch").glob("lib/python*/*/torch/lib/libtorch_cuda.so"), None):
        pytest.skip("this PyTorch has a CUDA half of its own; install micromamba for a CPU build")
    directory = tmp_path_factory.mktemp("absent_gpu")
    (directory / "versions").write_text(
        "libcudart.so.13 { cuda*; }; libcublasLt.so.13 { cublasLt*; }; libcublas.so.13 {};"
    )
    flags = ["-shared", "-fPIC", f"-I{os.environ['CUDA_HOME']}/include", "-olibcuda.so.1"]
    command = ["g++", *flags, "-Wl,--version-script=versions", HERE / "absent_gpu.cc"]
    subprocess.run(command, cwd=directory, check=True)
    for name in ("cudart", "cublas", "cublasLt", "nvrtc"):
        (directory / f"lib{name}.so.13").symlink_to("libcuda.so.1")
    for name in ("c10_cuda", "torch_cuda"):
        (directory / f"lib{name}.so").symlink_to("libcuda.so.1")
    return directory

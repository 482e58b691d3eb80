"""Compiles and loads kernels as DeepGEMM does, and prints each one's name and registers.

Usage: jit.py VALUE... The headers are in the working directory.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = """#include <fill.cuh>
static void __instantiate_kernel() {{ auto ptr = reinterpret_cast<void*>(&fill<{}>); }}
"""


def compile_kernel(value):
    os.makedirs(cache := os.environ.get("OWN_CACHE", os.environ["DG_JIT_CACHE_DIR"]), exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=cache))
    (directory / "kernel.cu").write_text(SOURCE.format(value))
    nvcc = [f"{os.environ['CUDA_HOME']}/bin/nvcc", "-cubin", "-arch=sm_90a", f"-I{Path.cwd()}"]
    subprocess.run([*nvcc, directory / "kernel.cu", "-o", directory / "kernel.cubin"], check=True)
    return directory / "kernel.cubin"


def load(cubin):
    cuda = ctypes.CDLL("libcuda.so.1")
    library, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    name, number = ctypes.c_char_p(), ctypes.c_int()
    assert cuda.cuLibraryLoadFromFile(ctypes.byref(library), bytes(cubin)) == 0
    assert cuda.cuLibraryGetKernelCount(ctypes.byref(number), library) == 0 and number.value == 1
    cuda.cuLibraryEnumerateKernels(ctypes.byref(kernel), 1, library)
    cuda.cuKernelGetName(ctypes.byref(name), kernel)
    cuda.cuKernelGetAttribute(ctypes.byref(number), 4, kernel)
    return name.value.decode(), number.value


for value in sys.argv[1:]:
    cubin = compile_kernel(value)
    if "STOKER_VIRTUAL_GPU" in os.environ:
        print(*load(cubin), flush=True)
    else:
        print("real" if b".text._Z4fill" in cubin.read_bytes() else "not real")

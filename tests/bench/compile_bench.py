"""Compiling real workloads, against plain nvcc. The standby compilers' CPU time is counted.

Each workload has a variant that nothing was tuned on: --aside.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from figures import print_figure
from jit_calls import NVCC, ROOT, Call, calls_of

BIN = Path(os.environ.get("STOKER_BINARY_DIR", ROOT / "build")) / "bin"
CORES = len(os.sched_getaffinity(0))
PR_SET_CHILD_SUBREAPER = 36
ARCH = "sm_90a"


@dataclass
class Kernel:
    text: str
    entry: str = ""
    flags: list[str] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)

    def call(self, directory: Path) -> Call:
        """As DeepGEMM writes it: a directory of its own, and a function that takes the address."""
        directory.mkdir(parents=True)
        address = (
            f"static void instantiate() {{ auto p = reinterpret_cast<void*>(&{self.entry}); }};"
        )
        (directory / "kernel.cu").write_text(f"{self.text}\n{address if self.entry else ''}\n")
        (directory / "source.cu").write_text(self.text)
        words = ["-std=c++20", "-O3", f"-arch={ARCH}", *self.flags]
        words += [f"-I{path}" for path in self.includes]
        return Call(directory, [*words, "-cubin", f"{directory}/kernel.cu", "-o", "kernel.cubin"])

    def command(self, call: Call) -> list[str]:
        words = [f"{BIN}/stoker", "compile", "--source", "source.cu", "--target", ARCH]
        words += ["--entry", self.entry] if self.entry else []
        words += [f"--flag={flag}" for flag in self.flags] + [f"-I{path}" for path in self.includes]
        return [*words, "-o", str(call.output)]


@dataclass
class Cost:
    cpu: float = 0
    wall: float = 0

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall"


def standbys() -> dict[int, float]:
    """Those that this process has adopted, each with its own and its forks' CPU time."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            if int(fields[1]) == os.getpid():
                found[int(file.parent.name)] = sum(map(int, fields[11:15])) / os.sysconf(
                    "SC_CLK_TCK"
                )
    return found


def cost_of(commands: list[tuple[Path, list[str]]], env: dict[str, str], jobs: int = 1) -> Cost:
    def run(command: tuple[Path, list[str]]) -> None:
        done = subprocess.run(command[1], cwd=command[0], env=os.environ | env, capture_output=True)
        if done.returncode != 0:
            sys.exit(f"{command[1][0]} failed:\n{done.stderr.decode()}")

    def cpu() -> float:
        return sum(os.times()[2:4]) + sum(standbys().values())

    before, start = cpu(), time.perf_counter()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run, commands))
    wall = time.perf_counter() - start
    return Cost(cpu() - before, wall)


@contextmanager
def empty_store(**settings: str) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as store:
        yield {
            f"STOKER_JIT_{name}": value for name, value in {"CACHE_DIR": store, **settings}.items()
        }
    for process in standbys():  # They leave with their store.
        os.waitpid(process, 0)


def machine_code(file: Path) -> dict[str, bytes]:
    """Of a cubin, or of an object with the fatbin in it."""
    listing = subprocess.check_output(["readelf", "-SW", file], text=True, stderr=subprocess.PIPE)
    rows = re.findall(r"\] (\.text\S*|\.nv_fatbin) +PROGBITS +\w+ (\w+) (\w+)", listing)
    data = file.read_bytes()
    # Stoker erases the hash of the source's path from a kernel's names with internal linkage.
    return {
        re.sub(r"(_INTERNAL_|_GLOBAL__N__)\w{8}", r"\1", name): data[int(at, 16) :][: int(size, 16)]
        for name, at, size in rows
    }


def require_same(expected: list[dict[str, bytes]], calls: list[Call]) -> None:
    same = sum(
        bool(code) and code == machine_code(call.output)
        for code, call in zip(expected, calls, strict=True)
    )
    print_figure("  identical machine code", f"{same} of {len(calls)}")
    if same != len(calls):
        sys.exit("the machine code differs from nvcc's")


def print_gain(what: str, theirs: Cost, ours: Cost, target: float | None = None) -> None:
    ratio = theirs.cpu / ours.cpu
    verdict = f" (target: {target}; {'met' if ratio >= target else 'MISSED'})" if target else ""
    print_figure(what, f"{ratio:.2f} times less CPU{verdict}, {theirs.wall / ours.wall:.2f} wall")


def one_more(calls: list[Call], target: float | None, kernels: list[Kernel] | None = None) -> None:
    """One compile after the other, each in a new process. The second one starts the standbys."""
    steps = {"the first": slice(0, 1), "the second": slice(1, 2), "one more": slice(2, None)}
    plain = [(call.directory, [NVCC, *call.words]) for call in calls]
    baseline = {step: cost_of(plain[part], {}) for step, part in steps.items()}
    print_figure("nvcc", f"{baseline['one more'].cpu / (len(calls) - 2):.2f} s CPU each")
    expected = [machine_code(call.output) for call in calls]
    ways = {"stoker-nvcc": [[f"{BIN}/stoker-nvcc", *call.words] for call in calls]}
    if kernels:
        ways["stoker compile"] = [
            kernel.command(call) for kernel, call in zip(kernels, calls, strict=True)
        ]
    for way, commands in ways.items():
        for call in calls:
            call.output.unlink()
        ours = [(call.directory, command) for call, command in zip(calls, commands, strict=True)]
        with empty_store() as env:
            for step, part in steps.items():
                goal = target if step == "one more" else None
                print_gain(f"{way}: {step}", baseline[step], cost_of(ours[part], env), goal)
        require_same(expected, calls)


def prewarm(kernels: list[Kernel], directory: Path, target: float | None) -> None:
    calls = [kernel.call(directory / f"cold{i}") for i, kernel in enumerate(kernels)]
    baseline = cost_of([(call.directory, [NVCC, *call.words]) for call in calls], {}, CORES)
    print_figure(f"{len(calls)} kernels, nvcc on {CORES} cores", str(baseline))
    expected = [machine_code(call.output) for call in calls]
    items = [
        {"source": kernel.text, "entry": kernel.entry, "flags": kernel.flags} for kernel in kernels
    ]
    (directory / "plan.json").write_text(json.dumps({"targets": [ARCH], "kernels": items}))
    includes = dict.fromkeys(f"-I{path}" for kernel in kernels for path in kernel.includes)
    command = [f"{BIN}/stoker", "prewarm", "plan.json", *includes]
    with empty_store() as env:
        print_gain("stoker prewarm", baseline, cost_of([(directory, command)], env), target)
        copies = [
            (call.directory, kernel.command(call))
            for kernel, call in zip(kernels, calls, strict=True)
        ]
        cost_of(copies, env | {"STOKER_JIT_ON_MISS": "error"})
    require_same(expected, calls)
    with empty_store(STANDBY_TIME="0") as env:
        print_gain("with batches and no standby", baseline, cost_of([(directory, command)], env))


def deepgemm(directory: Path, options: argparse.Namespace) -> None:
    """The kernels that DeepGEMM picks for DeepSeek-V3's dense layers, or for its experts."""
    lines = (ROOT / "tests/bench/deepgemm_picks.txt").read_text().splitlines()
    picks = [line for line in lines if line[0] != "#" and ("Normal" in line) != options.aside]
    count = min(options.kernels, len(picks))
    template = ROOT / "examples/deepgemm/fp8_gemm"
    text = (template / "fp8_gemm.cuh").read_text()
    flags = json.loads((template / "template.json").read_text())["cuda"]["flags"]
    entry = "sm90_fp8_gemm_1d2d_impl<cute::UMMA::Major::K, {}, cutlass::bfloat16_t, 128>"
    includes = [os.environ["STOKER_DEEPGEMM_INCLUDE"]]
    kernels = [
        Kernel(text, entry.format(picks[i * len(picks) // count]), flags, includes)
        for i in range(count)
    ]
    few = kernels[:5]
    one_more([kernel.call(directory / str(i)) for i, kernel in enumerate(few)], 2, few)
    prewarm(kernels, directory, 2.2)


def small(directory: Path, options: argparse.Namespace) -> None:
    """Whole sources over CUDA's narrow float types, or over cooperative groups."""
    names = ["cooperative_groups"] if options.aside else ["cuda_fp16", "cuda_bf16", "cuda_fp8"]
    head = "".join(f"#include <{name}.h>\n" for name in names)
    body = "__global__ void scale(float* x) {{ x[threadIdx.x] *= {}; }}\n"
    kernels = [Kernel(head + body.format(i + 2)) for i in range(options.kernels)]
    one_more([kernel.call(directory / str(i)) for i, kernel in enumerate(kernels)], 3, kernels)


def heavy(directory: Path, options: argparse.Namespace) -> None:
    """Each kernel instantiates thousands of functions, so that a batch is slower than nvcc."""
    text = """#include <utility>
      template <int kSeed, int kStep> __device__ int step(int x) { return x * kSeed + kStep; }
      template <int kSeed, int... kSteps>
      __device__ int all(int x, std::integer_sequence<int, kSteps...>) {
        const int values[] = {(x = step<kSeed, kSteps>(x))...};
        return values[sizeof...(kSteps) - 1];
      }
      template <int kSeed> __global__ void chain(int* x) {
        *x = all<kSeed>(*x, std::make_integer_sequence<int, COUNT>());
      }"""
    text = text.replace("COUNT", "1000" if options.aside else "3000")
    count = min(options.kernels, 8)
    prewarm([Kernel(text, f"chain<{2 * i + 3}>") for i in range(count)], directory, 1)


def builtins(directory: Path, options: argparse.Namespace) -> None:
    """The example of each built-in template."""
    kernels = []
    folders = sorted((ROOT / "templates/kernels").iterdir())
    for folder in folders[: 3 if options.trial else None]:
        example = json.loads((folder / "template.json").read_text())["example"]
        values = [f"{name}={str(value).lower()}" for name, value in example.items()]
        words = [str(folder), *values, "device.sm_count=132", "--target", ARCH, "--json"]
        source = json.loads(subprocess.check_output([BIN / "stoker", "render", *words]))
        flags = source["flags"] + [f"-D{name}={value}" for name, value in source["defines"].items()]
        # A plan has one list of include directories, so a template's own are named in full.
        text = re.sub(r'#include "', f'#include "{folder}/', source["source"])
        text = text.replace("#pragma once", "")
        kernels.append(Kernel(text, source["entry"], flags, [f"{ROOT}/templates/include"]))
    prewarm(kernels, directory, 2)


def sglang(directory: Path, options: argparse.Namespace) -> None:
    """One module with other constants, or different modules."""
    modules = [f"add_constant._jit_add_constant_module({value})" for value in range(3)]
    if options.aside:
        modules[:] = ["add3._jit_add3_module()", "row_scale._jit_row_scale_module(False)"]
        modules += [
            "row_sum._jit_module(1024, 128)",
            "mla_output_gate._jit_mla_output_gate_module()",
        ]
    script = "import torch; torch.cuda.get_device_capability = lambda *_: (9, 0)\n"
    for module in modules:
        script += f"from sglang.kernels.ops.elementwise import {module.split('.')[0]}\n"
        script += f"try: {module}\nexcept Exception: pass\n"
    one_more(calls_of(["-c", script], directory, len(modules)), 1.5)


def tilelang(directory: Path, options: argparse.Namespace) -> None:
    """What TileLang generates for a matrix product, or for SwiGLU, at three sizes."""
    kernel = "swiglu(4, size)" if options.aside else "matmul(size, size, size)"
    script = f"""import sys; sys.path.insert(0, "{ROOT}/examples/tilelang")
import kernels, tilelang
target = tilelang.tvm.target.Target({{"kind": "cuda", "arch": "{ARCH}"}})
for size in (1024, 2048, 4096):
    try: tilelang.compile(kernels.{kernel}, target=target)
    except Exception: pass
"""
    one_more(calls_of(["-c", script], directory, 3), None)


WORKLOADS: list[Callable[[Path, argparse.Namespace], None]]
WORKLOADS = [deepgemm, small, heavy, builtins, sglang, tilelang]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true")
    parser.add_argument("--aside", action="store_true")
    parser.add_argument("--kernels", type=int, default=16, help="at most this many of a workload")
    parser.add_argument("--only", choices=[w.__name__ for w in WORKLOADS], action="append")
    options = parser.parse_args()
    options.kernels = 3 if options.trial else max(options.kernels, 3)
    # Standbys leave their callers, and their time would go unseen.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for workload in WORKLOADS:
        if workload.__name__ in (options.only or [workload.__name__]):
            print(f"{workload.__name__}: {workload.__doc__}", flush=True)
            with tempfile.TemporaryDirectory() as directory:
                workload(Path(directory), options)


main()

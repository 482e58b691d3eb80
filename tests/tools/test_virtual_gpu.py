"""`stoker prewarm --gpu`, with small programs. tests/engines/ runs real JITs and engines on it."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent / "virtual_gpu"
PYTHON = [sys.executable, "-B"]
JIT = shlex.join([*PYTHON, str(HERE / "jit.py")])
PLACEHOLDER = b"stoker_placeholder"
SERVE = "import asyncio, uvicorn.server; asyncio.run(uvicorn.server.Server().serve())"


@pytest.fixture(autouse=True)
def home(stoker):
    stoker.env["HOME"] = str(stoker.write("home/.triton/mine", "").parents[1])
    stoker.env.pop("XDG_CACHE_HOME", None)
    stoker.write(
        "fill.cuh",
        """template <int kValue> __global__ void fill(int* y) {
             static_assert(kValue != 13, "thirteen is unlucky");
             *y = kValue;
           }""",
    )


def prewarm(stoker, script, *options, status=0, gpu="h100", writable="."):
    command = ["sh", "-ec", script] if isinstance(script, str) else script
    words = ["prewarm", "--gpu", gpu, "--report", "report.json", "--writable", writable]
    done = stoker(*words, *options, "--", *command, status=status)
    done.report = json.loads(Path("report.json").read_text())
    done.counts = tuple(done.report[count] for count in ("hits", "compiled", "refused"))
    return done


def files_with_a_placeholder(stoker):
    files = [file for file in stoker.directory.rglob("*") if file.is_file()]
    return [file for file in files if PLACEHOLDER in file.read_bytes()]


def test_the_library_agrees_with_cudas_headers_and_reports_its_gaps(stoker, nvcc):
    headers = Path(nvcc).resolve().parents[1] / "include"
    build = f"g++ -std=c++20 -I{headers} {HERE}/ask_cuda.cc -lcuda -o ask"
    done = prewarm(stoker, f"{build}; ./ask; ./ask; readelf -dV ask", "--gpus", "2")
    assert "results and timings are meaningless" in done.stderr
    assert done.report["gaps"] == [
        "device attribute 21 is not in the profile, and reads 0",
        "cuGreenCtxDestroy is not provided, and fails",
        "ask has a CUDA runtime of its own linked in, whose calls fail",
    ]
    assert all(gap in done.stderr for gap in done.report["gaps"])
    # What links with it, as Triton's launchers do, must also load with the real driver.
    assert "library: [libcuda.so.1]" in done.stdout and "File: libcuda" not in done.stdout


def test_the_other_libraries_answer_under_their_own_names(stoker):
    script = """if True:
        import ctypes, os, subprocess
        def ask(library, function):
            number = ctypes.c_int()
            assert getattr(ctypes.CDLL(library), function)(ctypes.byref(number)) == 0
            return number.value
        os.environ["CUDA_VISIBLE_DEVICES"] = "3,1,9,2"
        print(ask("/opt/cuda/lib64/libcudart.so", "cudaGetDeviceCount"))
        print(ask("libnvidia-ml.so.1", "nvmlDeviceGetCount_v2"))
        print(ask("libnccl.so.2", "ncclGetVersion") // 10000, flush=True)
        subprocess.run(["nvidia-smi", "--query-gpu=compute_cap,name"])"""
    done = prewarm(stoker, [*PYTHON, "-c", script], "--gpus=4", gpu="B200")
    assert done.stdout.splitlines() == ["2", "4", "2", *["10.0, NVIDIA B200"] * 4]
    assert done.report["gaps"] == []


@pytest.mark.parametrize(
    ("gpu", "sms"), [("a100", 108), ("h100", 132), ("h200", 132), ("h20", 78), ("b200", 148)]
)
def test_a_saved_profile_is_the_one_that_was_read(stoker, gpu, sms):
    """The variable is all that tells `doctor` that it does not see a card."""
    save = f"{stoker.program} doctor --save-profile saved.json"
    if gpu == "h100":
        assert "save a profile on a machine that has" in prewarm(stoker, save, status=1).stderr
    # With no compiler to try, it ends at once.
    prewarm(stoker, f"unset STOKER_VIRTUAL_GPU; PATH= CUDA_HOME=. {save} || true", gpu=gpu)
    saved = json.loads(Path("saved.json").read_text())
    given = json.loads((stoker.root / f"tools/virtual_gpu/profiles/{gpu}.json").read_text())
    assert (given["source"], saved["source"], saved["attributes"]["16"]) == (
        "data sheet",
        "card",
        sms,
    )
    assert saved["attributes"].items() >= (given["attributes"] | {"33": 16}).items()
    assert (saved["name"], saved["free_bytes"]) == (given["name"], given["free_bytes"])
    assert "as a card describes it" in prewarm(stoker, "true", gpu="saved.json").stderr


def test_mistakes_are_named_before_anything_runs(stoker):
    def error(*words, status=2):
        return stoker.error("prewarm", *words, "--", "touch", "ran", status=status)

    assert "did you mean 'h100'" in error("--gpu", "h1000", status=1)
    assert "--gpus takes at most 64" in error("--gpu=h100", "--gpus=65")
    assert "--gpus requires --gpu" in error("--gpus=2")
    assert "takes no plan" in error("--gpu=h100", "plan.json")
    assert (
        "--report FILE" in stoker("prewarm", "--gpu=h100", "--json", "--", "true", status=2).stderr
    )
    assert "command after --" in stoker.error("prewarm", "--gpu=h100", status=2)
    profile = json.loads((stoker.root / "tools/virtual_gpu/profiles/h20.json").read_text())
    for change, message in [
        ({"format": 2}, "only format 1"),
        ({"free_bytes": 1 << 50}, "free_bytes: expected a number from 1 to"),
        ({"attributes": {"16": 78}}, '"75" is missing'),
        ({"attributes": {"sms": 78}}, "expected an attribute's number"),
    ]:
        assert message in error("--gpu", stoker.write("bad.json", profile | change), status=1)
    assert not Path("ran").exists()
    assert "cannot run no-engine" in prewarm(stoker, ["no-engine"], status=1).stderr


def test_a_real_run_hits_what_was_compiled_behind_the_placeholders(stoker, nvcc):
    del stoker.env["STOKER_JIT_CACHE_DIR"]  # The default store is in the real home directory.
    stoker.write("host.cc", "int answer() { return 42; }")
    start = f"$CXX -c host.cc; {JIT} 1 2"
    done = prewarm(stoker, start, "--check", status=1)
    assert done.report["missing"] == [f"other: {stoker.directory.name}/host.cc"]
    done = prewarm(stoker, f"{JIT} 1 2", "--check", status=1)
    assert done.report["missing"] == [f"DeepGEMM: fill<{value}> for sm_90a" for value in (1, 2)]
    assert "the store lacks 2 kernels" in done.stderr

    done = prewarm(stoker, f"{start} 1")
    assert done.stdout.splitlines()[:2] == ["stoker_placeholder_fill 0"] * 2
    assert done.counts == (1, 3, 0)
    done = prewarm(stoker, start, "--check")
    name, registers = done.stdout.split()[:2]
    assert (name, done.counts) == ("_Z4fillILi1EEvPi", (3, 0, 0)) and int(registers) > 0

    stoker("cache", "export", "kernels.bundle")
    stoker.env |= {"STOKER_JIT_CACHE_DIR": "kernels.bundle", "STOKER_JIT_ON_MISS": "error"}
    stoker.env["HOME"] = str(stoker.directory / "pod")
    assert stoker("exec", "--", "sh", "-ec", start).stdout == "real\nreal\n"
    assert files_with_a_placeholder(stoker) == []


def test_a_kernel_that_fails_behind_its_placeholder_fails_the_prewarm(stoker, nvcc):
    done = prewarm(stoker, f"{JIT} 13", status=1)
    assert "thirteen is unlucky" in done.stderr
    assert "1 kernel did not reach the store" in done.stderr


def test_a_cache_that_lasts_gets_the_real_kernel(stoker, nvcc):
    link = 'mkdir -p "${DG_JIT_CACHE_DIR%/*}"; ln -s "$PWD" "$DG_JIT_CACHE_DIR"'
    done = prewarm(stoker, f"OWN_CACHE=$PWD/own {JIT} 1; {link}; {JIT} 2")
    assert [line.split()[0] for line in done.stdout.splitlines()] == [
        "_Z4fillILi1EEvPi",
        "_Z4fillILi2EEvPi",
    ]
    assert files_with_a_placeholder(stoker) == []


def test_what_tuners_save_is_thrown_away(stoker):
    script = """if True:
        import os, pathlib, tempfile
        os.environ["VLLM_CACHE_ROOT"] = "home/set-by-the-engine"
        names = ["QUACK_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "VLLM_CACHE_ROOT", "XDG_CACHE_HOME"]
        home = pathlib.Path.home()
        for directory in [*map(os.getenv, names), home / ".triton", tempfile.gettempdir()]:
            os.makedirs(directory, exist_ok=True)
            pathlib.Path(directory, "winner").touch()
        print(os.listdir(home / "models"), os.listdir(home / ".cache/huggingface"))"""
    stoker.write("home/models/own", "")
    stoker.write("home/.cache/huggingface/downloaded", "")
    stoker.env["QUACK_CACHE_DIR"] = stoker.env["TRITON_CACHE_DIR"] = "home/set-by-the-user"
    exports = "test -z $TRITON_CACHE_DIR; "
    exports += "export TORCHINDUCTOR_CACHE_DIR=home/set-by-a-script HOME=$PWD/home"
    done = prewarm(stoker, f"{exports}; {shlex.join([*PYTHON, '-c', script])}")
    assert done.stdout == "['own'] ['downloaded']\n"
    assert [*Path().rglob("winner"), *Path(stoker.env["TMPDIR"]).rglob("winner")] == []
    assert Path("home/models/own").exists()


def files_below(directory):
    files = (file for file in Path(directory).rglob("*") if file.is_file())
    return {str(file.relative_to(directory)): file.read_text() for file in files}


def whole_tree(directory):
    def describe(path):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        return status.st_mode, status.st_mtime_ns, status.st_nlink, content

    return {path: describe(path) for path in [Path(directory), *Path(directory).rglob("*")]}


def test_the_overlay_is_like_a_real_directory_and_leaves_that_one_alone(stoker):
    """The same script runs on a real copy and in the overlay, and has to see the same."""
    for copy in ("real", "mine"):
        for name in [
            *"abcdefgh",
            "uv.lock",
            "data/x",
            "data/sub/y",
            "build/old",
            "sub/z",
            "sub/same",
            "tar/t",
        ]:
            stoker.write(f"{copy}/{name}", f"measured {name}\n")
        Path(copy, "link").symlink_to("a")
        Path(copy, "dangling").symlink_to("sub/best")
        Path(copy, "folder").symlink_to("sub")
        # A database whose log has not been checkpointed.
        fill = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1], isolation_level=None); "
        fill += "c.executescript('pragma journal_mode=wal; create table t(x)'); os._exit(0)"
        subprocess.run([*PYTHON, "-c", fill, f"{copy}/db"], check=True)
    before = whole_tree("mine")
    script = [*PYTHON, str(HERE / "change_files.py")]
    wanted = subprocess.run([*script, "real"], check=True, capture_output=True, text=True).stdout
    done = prewarm(stoker, [*script, "mine"], writable="other")
    assert done.stdout == wanted and "pretended" in wanted
    assert whole_tree("mine") == before
    files = {file.partition("/mine/")[2]: file for file in done.report["set_aside"]}
    assert Path(files["sub/best"]).read_text() == "pretended\n" and files["b"] in done.stderr
    assert "sub/same" not in files and not Path(files["sub/best"]).with_name("same").exists()


def test_writable_places_are_written_in_place_and_their_neighbours_are_not(stoker):
    stoker.write("home/models/own", "")
    stoker.write("out/mine", "measured")
    script = """echo 1 > ~/models/best; rm out/mine; mkdir -p out/run/kept; cd out/run/kept
        echo 2 > $TMPDIR/two; mv $TMPDIR/two .; echo 3 > ../three; mkdir ../../new; cd ../../new
        echo 4 > ../run/kept/four; ls .. ../run/kept"""
    done = prewarm(stoker, script, writable="out/run/kept")
    assert done.stdout.split() == ["..:", "new", "run", "../run/kept:", "four", "two"]
    assert files_below("out") == {"mine": "measured", "run/kept/two": "2\n", "run/kept/four": "4\n"}
    assert os.listdir("home/models") == ["own"]
    assert [Path(file).name for file in done.report["set_aside"]] == ["best", "three"]


def test_a_later_run_leaves_what_was_set_aside(stoker):
    stoker.write("out/result", "measured")
    [moved] = prewarm(stoker, "mv out/result old", writable="out").report["set_aside"]
    prewarm(stoker, "echo pretended > old", writable="out")
    assert Path(moved).read_text() == "measured"


def test_ranks_that_append_to_one_file_all_see_the_whole_of_it(stoker):
    size = 60 << 20
    stoker.write("log", "x" * size)
    script = "for i in 1 2 3 4; do echo >> log & done; wait; wc -c < log"
    assert int(prewarm(stoker, script, writable="other").stdout) == size + 4
    assert Path("log").stat().st_size == size


def test_an_interrupted_run_keeps_what_was_set_aside(stoker):
    process = stoker.start(
        "prewarm", "--gpu=h100", "--", "sh", "-c", "echo 1 > log; echo; sleep 999"
    )
    process.stdout.readline()
    process.terminate()
    file = process.communicate()[1].partition("set aside: ")[2].strip()
    assert Path(file).read_text() == "1\n" and not Path("log").exists()


def test_a_copy_of_a_cache_with_placeholders_is_set_aside(stoker, nvcc):
    stoker.write("cache/old", "measured")
    copies = 'cp -r "$DG_JIT_CACHE_DIR" cache/copy; cp cache/copy/*/kernel.cubin cache/old'
    links = 'ln -s "$DG_JIT_CACHE_DIR" cache/link; ln cache/old hard; mv cache moved'
    done = prewarm(stoker, f"{JIT} 1; {copies}; {links}", writable="other")
    assert (done.counts, files_below("cache")) == ((0, 1, 0), {"old": "measured"})
    assert done.report["gaps"] == [
        f"the command cannot rename the directory {stoker.directory}/cache unless it is --writable"
    ]
    assert files_with_a_placeholder(stoker) == []


@pytest.fixture
def build(stoker):
    """Compiles a function whose name is in near/name.h or else far/name.h, and prints that name."""
    stoker.write("a.cc", "#include <name.h>\nint NAME() { return 42; }")
    return "$CXX -Inear -Ifar -c a.cc -o out/a.o; nm out/a.o"


@pytest.mark.parametrize(
    "change",
    ["echo '#define NAME pretended' > near/name.h", "rm near/name.h", "ln -sf ../far/name.h near"],
)
def test_a_compile_that_meets_the_overlay_works_and_is_not_stored(stoker, build, change):
    stoker.write("near/name.h", "#define NAME measured")
    stoker.write("far/name.h", "#define NAME pretended")
    done = prewarm(stoker, f"mkdir out; {change}; {build}", writable="out")
    assert "pretended" in done.stdout and done.report["passed_on"] == 1
    assert f"set {stoker.directory}/near/name.h aside" in done.stderr
    assert "production will compile it" in done.stderr
    assert "measured" in stoker("exec", "--", "sh", "-ec", build).stdout


@pytest.mark.parametrize("logs", ["log", "log near/log far/log"])
def test_a_compile_beside_what_was_set_aside_is_stored_with_its_real_inputs(stoker, build, logs):
    stoker.write("near/other.h", "")
    stoker.write("far/name.h", "#define NAME far")
    done = prewarm(stoker, f"mkdir out; touch {logs}; {build}", writable="out")
    assert done.counts == (0, 1, 0)
    stoker("exec", "--report=real.json", "--", "sh", "-ec", build)
    assert json.loads(Path("real.json").read_text())["hits"] == 1
    stoker.write("near/name.h", "#define NAME near")
    assert "near" in stoker("exec", "--", "sh", "-ec", build).stdout


def test_memory_runs_out_only_until_a_server_has_started(stoker):
    stoker.env["PYTHONPATH"] = str(HERE)
    script = """if True:
        import asyncio, ctypes, uvicorn.server
        def allocate():
            address, size = ctypes.c_void_p(), ctypes.c_size_t(50 << 30)
            print(ctypes.CDLL("libcudart.so.13").cudaMalloc(ctypes.byref(address), size))
        allocate(), allocate()
        asyncio.run(uvicorn.server.Server().startup())
        allocate()"""
    assert prewarm(stoker, [*PYTHON, "-c", script]).stdout.split() == ["0", "2", "0"]


def test_stokers_own_tuner_refuses_to_run(stoker):
    tune = [stoker.program, "tune", "rmsnorm", "dtype=bf16", "cols=512", "rows=1"]
    assert "tune on a real GPU" in prewarm(stoker, tune, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_stops_the_whole_tree_and_no_real_run_sees_a_placeholder(stoker, nvcc, number):
    stubborn = "setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 1000' &"
    script = f'{JIT} 1; echo "$DG_JIT_CACHE_DIR"; {stubborn} wait'
    process = stoker.start("prewarm", "--gpu=h100", "--", "sh", "-c", script)
    loaded, cache, orphan = (process.stdout.readline().strip() for _ in range(3))
    assert loaded == "stoker_placeholder_fill 0"
    ended = os.pidfd_open(int(orphan))
    process.send_signal(number)
    process.communicate()
    assert process.returncode == -number
    assert select.select([ended], [], [], 300)[0]
    os.close(ended)

    real = stoker("exec", "--", "sh", "-ec", f'echo "$DG_JIT_CACHE_DIR"; {JIT} 1').stdout.split()
    assert real[0] != cache and real[1] == "real"
    assert files_with_a_placeholder(stoker) == []


def test_a_server_is_swept_once_it_is_ready_and_then_stopped(stoker):
    stoker.env["PYTHONPATH"] = str(HERE)
    done = prewarm(stoker, [*PYTHON, "-c", SERVE], "--sweep")
    asked = {tuple(map(int, line.split())) for line in done.stdout.splitlines()}
    assert asked >= {(1, length) for length in [*range(1, 33), 128, 129, 256, 257, 289]}
    assert asked >= {(count, 4) for count in (2, 3, 64, 65, 1024)}

    stoker.env["BREAKS_AT"] = "64"
    prewarm(stoker, [*PYTHON, "-c", SERVE, "--max_num_seqs=63"], "--sweep")
    done = prewarm(stoker, [*PYTHON, "-c", SERVE], "--sweep", status=1)
    assert 'answered 500 to 64 prompts of 4 tokens: "the engine is dead"' in done.stderr
    stoker.env["BREAKS_AT"] = "start"
    assert "server could not start" in prewarm(stoker, [*PYTHON, "-c", SERVE], status=1).stderr
    assert "--sweep found no server" in prewarm(stoker, "true", "--sweep", status=1).stderr


def test_another_server_is_stopped_when_it_is_idle_and_listens_only_on_loopback(stoker):
    stoker.write("host.cc", "int answer() { return 42; }")
    # A compile that takes longer than the idle time must not be cut short.
    stoker.write("slow-c++", '#!/bin/sh\n[ "$1" = -c ] && sleep 2\nexec c++ "$@"').chmod(0o755)
    script = """if True:
        import os, signal, socket
        server = socket.socket()
        server.bind(("0.0.0.0", 0))
        print(server.getsockname()[0], flush=True)
        os.system("$CXX -c host.cc; STOKER_CXX=$PWD/slow-c++ $CXX -c host.cc -O1")
        signal.pause()"""
    done = prewarm(stoker, [*PYTHON, "-c", script], "--idle=1")
    assert (done.stdout, done.counts) == ("127.0.0.1\n", (0, 2, 0))


def test_the_summary_repeats_fallback_warnings_and_a_failure(stoker):
    lines = [
        "(Worker_TP0) WARNING 01-02 10:00:00 [symm_mem.py:9] Symmetric memory is not supported.",
        "(Worker_TP1) WARNING 01-02 10:00:01 [symm_mem.py:9] Symmetric memory is not supported.",
        "INFO 01-02 10:00:02 [moe.py:1] Prefix caching is disabled, and the monitor is 'warn'.",
        "[2027-01-02 10:00:03 TP0] No DeepGEMM, falling back to Triton.",
        "[2027-01-02 10:00:04 TP1] No workspace. Disabling allreduce fusion.",
    ]
    stoker.write("log", "\n".join(lines))
    done = prewarm(stoker, "cat log; exit 3", status=1)
    assert done.stdout.splitlines() == lines
    assert done.report["warnings"] == [
        "Symmetric memory is not supported.",
        "No DeepGEMM, falling back to Triton.",
        "No workspace. Disabling allreduce fusion.",
    ]
    assert all(f"\n  {warning}\n" in done.stderr for warning in done.report["warnings"])
    assert "the command failed with status 3" in done.stderr

"""`stoker exec`. tests/engines/ runs it around the larger JITs."""

import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

KERNEL = '#include "value.h"\n__global__ void fill(int* y) { *y = VALUE; }\n'
WAITS = "import signal; print('ready', flush=True); signal.pause()"


@pytest.fixture(autouse=True)
def home(stoker):
    stoker.env["HOME"] = str(stoker.directory / "home")
    for name in ("CXX", "XDG_CACHE_HOME"):
        stoker.env.pop(name, None)


def shell(stoker, script, *options, status=0, **variables):
    usual = stoker.env
    stoker.env = usual | {name: str(value) for name, value in variables.items()}
    done = stoker(
        "exec", "--report", "report.json", *options, "--", "sh", "-ec", script, status=status
    )
    stoker.env = usual
    report = json.loads(Path("report.json").read_text())
    done.counts = tuple(report[count] for count in ("hits", "compiled", "passed_on", "refused"))
    done.report = report
    return done


def program(stoker, name, script):
    path = stoker.write(name, f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_the_command_has_its_own_words_streams_and_status(stoker):
    script = 'printf "[%s]" "$@"; cat; exit 3'
    with stoker.write("input", "typed").open() as typed:
        words = ["sh", "-c", script, "sh", "--json", "--", "a b", ""]
        done = stoker("exec", "--", *words, status=3, stdin=typed)
    assert done.stdout == "[--json][--][a b][]typed"
    assert done.stderr == "stoker: no JIT asked for a compile\n"


def test_mistakes_are_named_before_anything_runs(stoker):
    assert "put -- before the command" in stoker.error("exec", "vllm", "--port=1", status=2)
    assert "expected -- COMMAND" in stoker.error("exec", status=2)
    assert "did you mean '--report'" in stoker.error("exec", "--reprot", "--", "true", status=2)
    assert "--print-env runs no command" in stoker.error(
        "exec", "--print-env", "--", "true", status=2
    )
    assert "cannot run no-such-engine" in stoker.error("exec", "--", "no-such-engine", status=127)
    assert "Permission denied" in stoker.error("exec", "--", stoker.write("text", ""), status=126)
    stoker.error("exec", "--report", stoker.directory, "--", "touch", "ran")
    assert not Path("ran").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_is_passed_on_and_the_report_is_still_written(stoker, number):
    process = stoker.start("exec", "--report", "report.json", "--", sys.executable, "-c", WAITS)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(number)
    process.communicate()
    assert process.returncode == -number
    assert json.loads(Path("report.json").read_text())["exit_status"] == 128 + number


def test_the_command_does_not_outlive_a_kill(stoker):
    process = stoker.start("exec", "--", sys.executable, "-c", WAITS)
    assert process.stdout.readline() == "ready\n"
    process.kill()
    process.communicate(timeout=300)  # It returns when the command's end of the pipe is closed.


def test_ctrl_c_reaches_the_command_once(stoker):
    # Signals are passed on in the order of their numbers, so a second SIGINT would come first.
    script = """if True:
        import os, signal
        both = {signal.SIGINT, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, both)
        os.kill(os.getppid(), signal.SIGSTOP)
        print("ready", flush=True)
        signal.sigwait(both)
        os.kill(os.getppid(), signal.SIGTERM)
        os.kill(os.getppid(), signal.SIGCONT)
        raise SystemExit(signal.sigwait(both))"""
    terminal, end = pty.openpty()
    command = [
        "setsid",
        "--ctty",
        "--wait",
        stoker.program,
        "exec",
        "--",
        sys.executable,
        "-c",
        script,
    ]
    with subprocess.Popen(command, env=stoker.env, stdin=end, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        os.write(terminal, b"\x03")
    assert process.returncode == signal.SIGTERM


def test_as_a_containers_first_process_it_reaps_orphans(stoker):
    container = ["unshare", "--map-current-user", "--pid", "--fork"]
    if subprocess.run([*container, "true"]).returncode != 0:
        pytest.skip("this user may not make a PID namespace")
    # A process that has ended can be signalled until it is reaped.
    script = """test $PPID = 1; orphan=$(sh -c 'true & echo $!')
        timeout 300 sh -c "while kill -0 $orphan; do sleep 0.01; done"
        kill -TERM 1; exec sleep 300"""
    command = [*container, stoker.program, "exec", "--", "sh", "-ec", script]
    assert subprocess.run(command, env=stoker.env).returncode == 128 + signal.SIGTERM


def test_compiles_go_through_the_store_and_into_the_report(stoker, nvcc):
    stoker.write("fill.cu", KERNEL)
    stoker.write("host.cpp", "int host() { return 1; }")
    stoker.write("value.h", "#define VALUE 1")
    del stoker.env["STOKER_JIT_CACHE_DIR"]
    script = """mkdir -p build; cd build
        flags="-DSGL_CUDA_ARCH=900 -arch=sm_90a -c ../fill.cu -o fill.o"
        $CUDA_HOME/bin/nvcc $flags; nvcc $flags
        $CXX -DTORCH_EXTENSION_NAME=host -fPIC -c ../host.cpp; $CXX -shared host.o -o host.so"""
    first = shell(stoker, script, "--cache-dir", "relative")
    assert first.counts == (1, 2, 0, 0)
    assert [line.split()[:4] for line in first.stderr.splitlines()[2:]] == [
        ["PyTorch", "extensions", "0", "1"],
        ["SGLang", "1", "1", "0"],
        ["total", "1", "2", "0"],
    ]
    sealed = {"STOKER_JIT_CACHE_DIR": "relative", "STOKER_JIT_ON_MISS": "error"}
    second = shell(stoker, script, **sealed)
    assert second.counts == (3, 0, 0, 0)
    assert second.report["seconds_saved"] > 0

    stoker.write("value.h", "#define VALUE 2")
    third = shell(stoker, script, status=1, **sealed)
    assert third.counts == (0, 0, 0, 1)
    assert "SGLang: 1 call refused (../fill.cu for sm_90a): not in the store" in third.stderr


def test_a_compile_and_a_link_in_one_call_compile_only_what_has_changed(stoker):
    stoker.write("main.cpp", "int value(); int main() { return value() - OFFSET; }")
    stoker.write("value.c", "int value() { return 5; }")
    script = "$CXX -DOFFSET=2 -o program main.cpp value.c -lm -Wl,-z,now; ./program"
    assert shell(stoker, script, status=3).counts == (0, 2, 0, 0)
    assert shell(stoker, script, status=3, STOKER_JIT_ON_MISS="error").counts == (2, 0, 0, 0)
    stoker.write("value.c", "int value() { return 9; }")
    assert shell(stoker, script, status=7).counts == (1, 1, 0, 0)
    stoker.write("value.c", "int value() { return nine; }")
    assert "value.c:1:22: error" in shell(stoker, script, status=1).stderr


def test_tvm_ffis_module_loads_from_a_bundle(stoker):
    script = stoker.write(
        "engine.py",
        """import tvm_ffi.cpp
source = "int twice(int x) { return 2 * x; }"
print(tvm_ffi.cpp.load_inline("twice", cpp_sources=source, functions=["twice"]).twice(21))""",
    )
    assert shell(stoker, f"{sys.executable} {script}").counts == (0, 1, 0, 0)
    stoker("cache", "export", "image.bundle")
    Path("other").mkdir()
    pod = {"STOKER_JIT_CACHE_DIR": "image.bundle", "STOKER_JIT_ON_MISS": "error"}
    done = shell(stoker, f"{sys.executable} {script}", TMPDIR=stoker.directory / "other", **pod)
    assert (done.stdout, done.counts) == ("42\n", (1, 0, 0, 0))
    assert [jit["name"] for jit in done.report["jits"]] == ["tvm-ffi"]


def test_own_caches_start_empty_at_a_path_that_stays_the_same(stoker):
    users = stoker.write("users/kernel.cubin", "stale")
    script = """echo $DG_JIT_CACHE_DIR $CUDA_HOME; test $SGLANG_DG_CACHE_DIR = $DG_JIT_CACHE_DIR
        test ! -e $DG_JIT_CACHE_DIR; mkdir -p $DG_JIT_CACHE_DIR"""
    first = shell(stoker, script, DG_JIT_CACHE_DIR=users.parent).stdout
    assert not Path(first.split()[0]).exists()
    assert users.exists()
    stoker("exec", "--", "sh", "-ec", script + "; kill -KILL $PPID", status=-signal.SIGKILL)
    assert shell(stoker, script).stdout == first

    # A run beside it has directories of its own.
    inner = f"{stoker.program} exec -- sh -ec {shlex.quote(script)}; nvcc --version >&2"
    assert len(set(shell(stoker, f"{script}; {inner}").stdout.splitlines())) == 2


def test_the_default_store_does_not_follow_deepjits_cache(stoker):
    del stoker.env["STOKER_JIT_CACHE_DIR"]
    stoker.write("host.cpp", "int host;")
    shell(stoker, "$CXX -c host.cpp")
    assert stoker.json("cache", "stats")["entries"] == 1


def test_tuning_results_outlast_a_run(stoker):
    stoker.write("home/.cache/sglang/tilelang/0.1/autotuner/old/best_config.json", "old ")
    stoker.write("home/.tilelang/cache/0.1/kernels/stale/kernel.so", "")
    tune = """test -z "$TRITON_CACHE_DIR$TORCHINDUCTOR_CACHE_DIR$FLASHINFER_WORKSPACE_BASE"
        cd $TILELANG_CACHE_DIR; test ! -e 0.1/kernels
        mkdir -p 0.2/linux/autotuner/new; echo new > 0.2/linux/autotuner/new/best_config.json"""
    shell(stoker, tune)
    assert (
        shell(stoker, "cd $TILELANG_CACHE_DIR; cat */autotuner/*/* */*/autotuner/*/*").stdout
        == "old new\n"
    )
    assert Path("home/.tilelang/cache/0.2/linux/autotuner/new/best_config.json").is_file()


def test_the_users_compilers_stay_in_use(stoker, nvcc):
    variables = {
        "DG_JIT_NVCC_COMPILER": program(stoker, "it's mine/nvcc", "echo my nvcc"),
        "CXX": program(stoker, "my-c++", "echo my c++"),
        "TRITON_CACHE_MANAGER": "mine:Manager",
    }
    script = """test "$DG_JIT_NVCC_COMPILER" != "$PWD/it's mine/nvcc"
        $DG_JIT_NVCC_COMPILER --version; $CXX --version; echo $TRITON_CACHE_MANAGER"""
    done = shell(stoker, script, **variables)
    assert done.stdout == "my nvcc\nmy c++\nmine:Manager\n"
    assert "TRITON_CACHE_MANAGER is 'mine:Manager'" in done.stderr


def test_without_nvcc_the_engine_sees_one_only_if_the_store_can_answer_for_it(stoker, nvcc):
    stoker.write("wheel/lib/libcudart.so.13", "runtime")
    pod = {"CUDA_HOME": stoker.directory / "wheel"}
    done = shell(stoker, "test ! -e $CUDA_HOME/bin/nvcc", **pod)
    assert "the JITs get no nvcc" in done.stderr

    stoker.write("empty.cu", "__global__ void empty() {}")
    compile = "$CUDA_HOME/bin/nvcc --version; $CUDA_HOME/bin/nvcc -cubin -arch=sm_90a empty.cu -o k"
    version = shell(stoker, compile).stdout
    done = shell(stoker, f"{compile}; cat $CUDA_HOME/lib64/libcudart.so", **pod)
    assert (done.stdout, done.counts) == (version + "runtime", (1, 0, 0, 0))
    assert os.listdir("wheel/lib") == ["libcudart.so.13"]
    assert "has no bin/nvcc" in shell(stoker, f"{compile} -DOTHER", status=1, **pod).stderr


def test_a_cann_that_is_only_on_the_path_gets_the_overlay(stoker):
    path = f"{stoker.build}/tests/doubles/cann-9.2/bin:{stoker.env['PATH']}"
    linked = shell(stoker, "readlink $BISHENG_HOME/bin/bisheng", PATH=path).stdout
    assert linked.endswith("stoker-bisheng\n")


def test_on_ascend_deepjit_and_tilelang_get_the_overlay(stoker):
    cann = stoker.build / "tests/doubles/cann-9.2"
    script = """readlink $ASCEND_HOME_PATH/bin/ld.lld $BISHENG_HOME/bin/bisheng
        $BISHENG_HOME/bin/bisheng --version"""
    lines = shell(stoker, script, ASCEND_HOME_PATH=cann).stdout.splitlines()
    assert lines[:2] == [str(stoker.program.resolve().with_name("stoker-bisheng"))] * 2
    assert len(lines) > 2


def test_trouble_with_the_hooks_stops_only_a_run_that_may_not_compile(stoker):
    stoker.env["TMPDIR"] = stoker.env["HOME"] = str(stoker.write("a-file", ""))
    done = stoker("exec", "--", "sh", "-c", "echo $CXX ran")
    assert (done.stdout, done.stderr.count("\n")) == ("ran\n", 1)
    assert "the command runs without Stoker" in done.stderr
    stoker.env["STOKER_JIT_ON_MISS"] = "error"
    assert "Set TMPDIR" in stoker.error("exec", "--", "echo", "ran")


def test_printed_variables_work_in_a_shell_and_in_a_pod_spec(stoker):
    stoker.write("host.cpp", "int host;")
    options = ["exec", "--print-env", "--hooks-dir", "my hooks"]
    script = f'set -a\n{stoker(*options).stdout}"$CXX" -c host.cpp'
    subprocess.run(["sh", "-ec", script], env=stoker.env, check=True)

    variables = stoker.json(*options)["environment"]
    sealed = stoker.env | variables | {"STOKER_JIT_ON_MISS": "error"}
    subprocess.run([variables["CXX"], "-c", "host.cpp"], env=sealed, check=True)

    assert "holds other things" in stoker.error("exec", "--print-env", "--hooks-dir", ".")
    assert "/home/.local/share/stoker/hooks/" in stoker("exec", "--print-env").stdout


def test_it_finds_its_parts_where_a_wheel_puts_them(stoker):
    package = stoker.directory / "venv/lib/python3.11/site-packages/stoker"
    stoker.write(package / "triton.py", "")
    (package / "bin").mkdir()
    (stoker.directory / "venv/bin").mkdir()
    for name in ("stoker-nvcc", "stoker-c++"):
        (stoker.directory / "venv/bin" / name).symlink_to(stoker.program.with_name(name))
    stoker.program = shutil.copy(stoker.program, package / "bin")
    script = "readlink $CXX ${PYTHONPATH%%:*}/stoker-package/stoker"
    assert shell(stoker, script).stdout.split() == [
        f"{stoker.directory}/venv/bin/stoker-c++",
        str(package),
    ]


def test_flashinfers_sources_hit_from_any_home_whatever_its_variable_says(stoker):
    for home, counts in [("one", (0, 1, 0, 0)), ("two", (1, 0, 0, 0))]:
        root = f"{home}/.cache/flashinfer"
        source = stoker.write(f"{root}/generated/plan.cc", "auto file = __FILE__;")
        build = stoker.write(f"{root}/cached_ops/build.ninja", "").parent
        script = f"cd {build}; $FLASHINFER_CXX_LAUNCHER $CXX -c {source} -o plan.o"
        assert shell(stoker, script, FLASHINFER_WORKSPACE_BASE="/elsewhere").counts == counts


def test_code_for_this_cpu_is_stored_too(stoker):
    """Inductor builds such probes at each cold start."""
    stoker.write("probe.cc", "int main() {}")
    script = "$CXX probe.cc -march=native -o probe; ./probe"
    assert shell(stoker, script).counts == (0, 1, 0, 0)
    assert shell(stoker, script, STOKER_JIT_ON_MISS="error").counts == (1, 0, 0, 0)


def test_the_users_sitecustomize_still_runs_and_only_once(stoker):
    mine = stoker.write("mine/sitecustomize.py", "print('mine')").parent
    script = f"{stoker.program} exec -- {sys.executable} -Bc pass"
    assert shell(stoker, script, PYTHONPATH=mine).stdout == "mine\n"


def test_cpp_that_includes_cudas_headers_hits_on_a_pod_without_them(stoker, nvcc):
    """FlashInfer's modules have such files, and a pod has c++ to link them."""
    stoker.write("host.cc", "#include <vector_types.h>\nint size = sizeof(int4);")
    script = "$CXX -c host.cc -isystem $CUDA_HOME/include"
    assert shell(stoker, script).counts == (0, 1, 0, 0)
    toolkit = stoker.write("toolkit/lib64/libcudart.so.13", "").parents[1]
    pod = {"CUDA_HOME": toolkit, "STOKER_JIT_NVCC_COMPILER": "none", "STOKER_JIT_ON_MISS": "error"}
    assert shell(stoker, script, **pod).counts == (1, 0, 0, 0)
    stoker.write("host.cc", "int size;")
    assert shell(stoker, script, status=1, **pod).counts == (0, 0, 0, 1)

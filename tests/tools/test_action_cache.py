"""stoker-nvcc and stoker-c++ on the compiles of FlashInfer, SGLang, tvm-ffi and PyTorch.

Most cases use the C++ compiler on a tiny source, since both wrappers share the action cache.
"""

import shutil
import subprocess
from pathlib import Path

import pytest
from test_fleet import server  # noqa: F401

NO_COMPILING = {"STOKER_JIT_ON_MISS": "error"}
PLAIN = """#include "config.h"
#include <lib.h>
#warning from the source
int value() { return CONFIG + LIB; }
"""
NAMED = PLAIN + "const char* file() { return __FILE__; }\n"


class Jit:
    """Generates a source and a header into a directory, and compiles them against a library."""

    def __init__(self, stoker, compiler="c++"):
        self.stoker = stoker
        self.wrapper = stoker.build / f"bin/stoker-{compiler}"
        self.real = shutil.which(compiler)
        self.source = "module.cu" if compiler == "nvcc" else "module.cpp"
        stoker.env["STOKER_EVENT_LOG"] = str(stoker.directory / "events")
        stoker.write("include/lib.h", "#define LIB 1\n")

    def words(self, directory, text=PLAIN, config=1, flags=("-c",)):
        source = self.stoker.write(f"{directory}/{self.source}", text)
        self.stoker.write(f"{directory}/config.h", f"#define CONFIG {config}\n")
        self.output, self.depfile = source.with_name("out.o"), source.with_name("out.o.d")
        self.output.unlink(missing_ok=True)
        files = ["-MD", "-MF", self.depfile, source, "-o", self.output]
        return [*flags, f"-I{self.stoker.directory}/include", *files]

    def run(self, *command, status=0, cwd=None, **variables):
        env = self.stoker.env | variables
        done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    def outcome(self, words, **options):
        """What became of a call: hit, compiled, passed_on or refused."""
        Path("events").write_text("")
        self.done = self.run(self.wrapper, *words, **options)
        (line,) = Path("events").read_text().splitlines()
        outcome, _, _, saved, _, self.reason = line.split("\t")
        self.microseconds_saved = int(saved)
        return outcome

    def compile(self, directory, text=PLAIN, config=1, flags=("-c",), **options):
        return self.outcome(self.words(directory, text, config, flags), **options)

    def rules(self):
        return self.depfile.read_text().replace("\\\n", " ").split()


@pytest.fixture
def jit(stoker):
    return Jit(stoker)


@pytest.fixture
def cuda(stoker, nvcc):
    return Jit(stoker, "nvcc")


def script(stoker, name, body):
    path = stoker.write(name, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def counting(jit):
    """A compiler that adds a line to ./calls for each compile."""
    count = f'case " $* " in *" -c "*) echo >> {jit.stoker.directory}/calls; esac'
    return script(jit.stoker, "tools/g++", f'{count}\nexec {jit.real} "$@"')


def test_a_hit_in_another_directory_is_what_the_compiler_gives_there(jit):
    assert jit.compile("first") == "compiled"
    shutil.rmtree("first")
    real = jit.run(jit.real, *jit.words("a #2"))
    expected = jit.output.read_bytes(), jit.rules(), real.stdout, real.stderr
    assert "a #2/module.cpp:3" in real.stderr

    assert jit.compile("a #2") == "hit"
    assert (jit.output.read_bytes(), jit.rules(), jit.done.stdout, jit.done.stderr) == expected
    assert jit.microseconds_saved > 0
    (entry,) = jit.stoker.json("cache", "ls")["entries"]
    assert entry["name"] == "first/module.cpp"


def test_relative_paths_move_too(jit):
    def words(directory):
        jit.words(directory)
        return ["-c", "-MMD", "-I./include", f"{directory}/module.cpp", "-o", f"{directory}/m.o"]

    assert jit.outcome(words("a")) == "compiled"
    shutil.rmtree("a")
    assert jit.outcome(words("b")) == "hit"
    assert Path("b/m.d").read_text() == "b/m.o: b/module.cpp b/config.h include/lib.h\n"


def test_every_input_counts(stoker, jit):
    stoker.write("early/.keep", "")
    stoker.write("forced.h", "")
    stoker.write("options", f"-Iearly -include {stoker.directory}/forced.h")
    flags = ["-c", "@options"]
    assert jit.compile("a", flags=flags) == "compiled"
    assert jit.compile("b", flags=flags) == "hit"
    assert jit.compile("b", config=2, flags=flags) == "compiled"
    for name, text in [
        ("include/lib.h", "#define LIB 2\n"),
        ("early/lib.h", "#define LIB 3\n"),
        ("forced.h", "int forced;\n"),
        ("options", "-Iearly -DMORE"),
    ]:
        stoker.write(name, text)
        assert jit.compile("a", flags=flags) == "compiled", name


def test_another_compiler_makes_another_entry(stoker, jit):
    for name in ("one", "two"):
        compiler = script(stoker, f"{name}/bin/g++", f'exec {jit.real} -D{name} "$@"')
        assert jit.outcome([compiler, *jit.words("a")]) == "compiled"
        assert jit.compile("a", STOKER_CXX=str(compiler)) == "hit"


@pytest.mark.parametrize(
    "text, flags",
    [
        (NAMED, []),
        # No string in the object has the path.
        (PLAIN + "int length() { return sizeof(__FILE__); }", ["-O2"]),
        (PLAIN + "const char* file() { return __builtin_FILE(); }", []),
        (PLAIN, ["-g", "-gz"]),
    ],
)
def test_code_that_holds_its_path_hits_only_there(jit, text, flags):
    outcomes = [jit.compile(place, text, flags=["-c", *flags]) for place in ("a", "bb", "a")]
    assert outcomes == ["compiled", "compiled", "hit"]


def test_the_directories_of_stoker_exec_are_all_alike(stoker, jit):
    def private(name):
        return {"STOKER_PRIVATE_DIR": f"/elsewhere:{stoker.directory / name}"}

    assert jit.compile("one/jit", NAMED, **private("one")) == "compiled"
    assert jit.compile("two/jit", NAMED, **private("two")) == "hit"
    assert jit.compile("one/jit", NAMED) == "compiled"


def test_ranks_compile_once(stoker, jit):
    compiler = counting(jit)
    ranks = [
        subprocess.Popen([jit.wrapper, compiler, *jit.words(f"rank{rank}")], env=stoker.env)
        for rank in range(8)
    ]
    assert [rank.wait() for rank in ranks] == [0] * 8
    assert Path("calls").read_text() == "\n"
    assert len({Path(f"rank{rank}/out.o").read_bytes() for rank in range(8)}) == 1


def test_a_failure_runs_once_and_is_the_compilers_own(jit):
    words = jit.words("a", "no such thing")
    real = jit.run(jit.real, *words, status=1)
    assert jit.outcome([counting(jit), *words], status=1) == "passed_on"
    assert jit.done.stderr == real.stderr
    assert Path("calls").read_text() == "\n"


def test_what_cannot_be_cached_is_counted_and_obeys_on_miss(stoker, jit):
    other = stoker.write("other.cpp", "int other;")
    source = stoker.write("main.cpp", "int main() {}")
    for words, reason in [
        (["-c", source, other], "several sources in one call"),
        (["-MD", source, "-o", "program"], "a compile and a link in one call"),
        (["-c", source, "-save-temps"], "the option -save-temps"),
        (["-c", source, "-o", "/dev/null"], "the output is not a file"),
    ]:
        assert jit.outcome(words, status=1, **NO_COMPILING) == "refused"
        assert reason in jit.done.stderr
        assert (jit.outcome(words), jit.reason) == ("passed_on", reason)
    assert jit.outcome(["-c", source, "-fcallgraph-info"]) == "passed_on"
    assert jit.reason == "the compiler wrote other files too"

    Path("events").write_text("")
    for words in (["-shared", "other.o", "-o", "other.so"], ["-E", source], ["-v"], ["--version"]):
        assert (
            jit.run(jit.wrapper, *words, **NO_COMPILING).stdout == jit.run(jit.real, *words).stdout
        )
    assert Path("events").read_text() == ""


def test_trouble_in_stoker_is_one_warning(stoker, jit):
    assert jit.compile("a", "int x;", STOKER_JIT_JOBS="many") == "passed_on"
    (warning,) = jit.done.stderr.splitlines()
    assert "STOKER_JIT_JOBS=many" in warning and jit.output.exists()

    jit.compile("a", "int x;", STOKER_JIT_CACHE_DIR=str(stoker.write("file", "") / "store"))
    assert len(jit.done.stderr.splitlines()) == 1 and jit.output.exists()


def test_a_builder_makes_what_was_refused(stoker, jit):
    assert jit.compile("gen", NAMED, status=1, **NO_COMPILING) == "refused"
    assert "gen/module.cpp is not in the store" in jit.done.stderr and not jit.output.exists()
    jit.run(jit.real, *jit.words("gen", NAMED))
    expected = jit.output.read_bytes(), jit.rules()
    shutil.rmtree("gen")

    assert len(stoker.json("prewarm", "--history", "--check", status=1)["missing"]) == 1
    assert stoker.json("prewarm", "--history")["compiled"] == 1
    assert not Path("gen").exists()
    assert stoker.json("prewarm", "--history", "--check")["cached"] == 1
    assert jit.compile("gen", NAMED, **NO_COMPILING) == "hit"
    assert (jit.output.read_bytes(), jit.rules()) == expected


def test_a_replay_that_cannot_reach_the_store_fails(stoker, jit):
    jit.compile("gen", status=1, **NO_COMPILING)
    stoker.env["STOKER_JIT_CACHE_DIR"] = str(stoker.write("file", "") / "store")
    (failure,) = stoker.json("prewarm", "--history", "store", status=1)["failures"]
    assert "it did not reach the store in STOKER_JIT_CACHE_DIR" in failure["message"]


def test_a_history_follows_an_upgrade(stoker, jit):
    for config in (1, 2):
        jit.compile(f"gen{config}", config=config)
    shutil.rmtree("gen1")
    stoker.write("include/lib.h", "#define LIB 2\n")
    assert stoker.json("prewarm", "--history")["compiled"] == 2
    assert [jit.compile("new", config=config, **NO_COMPILING) for config in (1, 2)] == ["hit"] * 2

    stoker.write("moved/lib.h", "#define LIB 3\n")
    assert stoker.json("prewarm", "--history", "-I", "moved")["compiled"] == 2
    stoker.write("include/lib.h", "#define LIB 3\n")
    assert jit.compile("new", **NO_COMPILING) == "hit"

    stoker.write("include/lib.h", "#define RENAMED 3\n")
    message = stoker("prewarm", "--history", status=1).stderr
    assert "LIB" in message and "no longer compiles" in message and "stoker exec" in message


@pytest.mark.usefixtures("server")
def test_the_remote_tier_carries_history_objects_and_versions(stoker, jit):
    def machine(name):
        stoker.env["STOKER_JIT_CACHE_DIR"] = str(stoker.directory / name)

    no_compiler = {"PATH": str(stoker.directory / "empty")}
    machine("pod")
    assert jit.compile("gen", status=1, **no_compiler) == "refused"
    shutil.rmtree("gen")
    machine("builder")
    assert stoker.json("prewarm", "--history")["compiled"] == 1
    machine("new-pod")
    version = jit.run(jit.real, "--version").stdout
    assert jit.run(jit.wrapper, "--version", **no_compiler).stdout == version
    assert jit.compile("other", **no_compiler) == "hit"


KERNEL = """#include "config.h"
#ifdef __CUDA_ARCH__
#include <device.h>
#else
#include <lib.h>
#endif
namespace { __global__ void fill(int* y) { int unused; *y = CONFIG; } }
void launch(int* y) { fill<<<1, 1>>>(y); }
"""


def test_nvcc_gets_a_second_core_that_is_free_and_fails_as_without_it(stoker, cuda):
    # nvcc starts its host compiler through a shell, so its arguments are two processes up at most.
    ancestors = "/proc/$PPID/cmdline /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/cmdline"
    host = script(
        stoker, "tools/g++", f'cat {ancestors} >> {stoker.directory}/calls\nexec g++ "$@"'
    )
    wrapped = script(stoker, "tools/nvcc", f'exec {cuda.real} "$@"')
    broken = '#include "absent.h"\n'
    flags = ["-c", f"-ccbin={host}"]
    real = cuda.run(cuda.real, *cuda.words("a", broken, flags=flags), status=1)
    for more, settings, has_threads in [
        ([], {}, True),
        ([], {"STOKER_JIT_JOBS": "1"}, False),
        (["-t1"], {}, False),
        ([], {"STOKER_JIT_NVCC_COMPILER": str(wrapped)}, False),
    ]:
        calls = stoker.write("calls", "")
        words = cuda.words("a", broken, flags=flags + more)
        done = cuda.run(cuda.wrapper, *words, status=1, **{"STOKER_JIT_JOBS": "2"} | settings)
        assert done.stderr == real.stderr
        assert "absent" in done.stderr and "-ccbin" in calls.read_text()
        assert ("--threads" in calls.read_text()) == has_threads


def test_an_object_of_nvcc_hits_with_and_without_nvcc(stoker, cuda):
    stoker.write("include/device.h", "")
    targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in ("80", "90a")]
    flags = ["-c", *targets, "-Xcompiler", "-fPIC", "-Xfatbin=-compress-all"]
    assert cuda.compile("first", KERNEL, flags=flags) == "compiled"
    expected = cuda.output.read_bytes()
    rules = cuda.depfile.read_text().replace("/first/", "/second/")
    messages = cuda.done.stderr.replace("/first/", "/second/")
    assert "second/module.cu(7)" in messages and "include/device.h" in rules
    assert not list(Path(stoker.env["TMPDIR"]).iterdir())

    words = cuda.words("second", KERNEL, flags=flags)
    assert cuda.outcome([cuda.real, *words], **NO_COMPILING) == "hit"
    assert cuda.output.read_bytes() == expected
    assert (cuda.depfile.read_text(), cuda.done.stderr) == (rules, messages)
    assert stoker.json("cache", "ls")["entries"][0]["target"] == "sm_80,sm_90a"

    stoker("cache", "export", "image.bundle")
    image = {"CUDA_HOME": str(stoker.directory), "STOKER_JIT_CACHE_DIR": "image.bundle"}
    assert cuda.outcome(["/no/bin/nvcc", *words], **image) == "hit"
    version = cuda.run(cuda.real, "--version").stdout
    assert cuda.run(cuda.wrapper, "--version", **image).stdout == version

    for header in ("device.h", "lib.h"):  # One for each of nvcc's two passes.
        stoker.write(f"include/{header}", "// edited\n")
        assert cuda.outcome(words, status=1, **NO_COMPILING) == "refused"
        assert header in cuda.done.stderr
        stoker.write(f"include/{header}", "" if header == "device.h" else "#define LIB 1\n")


@pytest.mark.parametrize(
    "flags, body, elsewhere",
    [
        (["-ptx"], "", "hit"),
        (["-cubin", "-lineinfo"], "", "hit"),
        (["-fatbin", "-Xfatbin=-compress-all"], "*name = __builtin_FILE();", "refused"),
        (["-ptx", "-lineinfo"], "", "refused"),
        (["-dc"], "", "refused"),
    ],
)
def test_each_output_of_nvcc_is_cached(cuda, flags, body, elsewhere):
    text = f"__global__ void k(const char** name) {{ {body} }}" if body else "// No kernel.\n"
    flags = [*flags, "-arch=sm_80"]
    assert cuda.compile("a", text, flags=flags) == "compiled"
    assert cuda.compile("a", text, flags=flags) == "hit"
    status = 0 if elsewhere == "hit" else 1
    assert cuda.compile("b", text, flags=flags, status=status, **NO_COMPILING) == elsewhere

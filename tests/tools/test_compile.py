"""compile, why, prewarm and cache."""

import contextlib
import json
import os
import pty
import re
from pathlib import Path

HOST = ["--target", "host"]


def counts(report):
    return [report[name] for name in ("requested", "distinct", "cached", "compiled", "failed")]


def test_compile_saves_a_cubin_and_then_hits(stoker, fill, nvcc):
    words = ["./fill", "value=1", "--target", "sm_90a"]
    assert stoker.json("why", *words)["status"] == "miss"
    first = stoker.json("compile", *words, "-o", "fill.cubin")
    cubin = Path("fill.cubin").read_bytes()
    assert (first["status"], first["bytes"]) == ("compiled", len(cubin))
    assert first["symbol"] == "_Z4fillILi1EEvPi"
    assert first["kernels"][0]["parameter_sizes"] == [8]
    assert cubin.startswith(b"\x7fELF")

    again = stoker("compile", *words).stdout
    assert again.startswith("cached for sm_90a")
    assert first["key"] in again
    assert stoker("why", *words).stdout.startswith(f"hit {first['key']}")
    assert "-lineinfo" in stoker("why", *words, "--flag", "-lineinfo").stdout


def test_include_directories_come_before_those_of_the_environment(stoker):
    odd = "a:b,c 'd' [e] $f 头"
    stoker.write(f"{odd}/first.h", "#define FIRST 1\n")
    stoker.write("shared/first.h", "#error shadowed\n")
    stoker.write("shared/second.h", "#define SECOND 2\n")
    stoker.write(
        "k.cu",
        """#include <first.h>
           #include <second.h>
           static_assert(FIRST + SECOND + THIRD + FOURTH + FIFTH == 11);
           __global__ void k() {}""",
    )
    stoker.env["STOKER_JIT_INCLUDE_PATH"] = str(stoker.directory / "shared")
    words = ["--source", "k.cu", "--entry", "k", *HOST, "-I", odd]
    words += ["-DTHIRD=(1,3)", "-D", "FOURTH", "--flag=-DFIFTH=4", "--flag=-Wno-unused-value"]
    assert stoker.json("compile", *words)["status"] == "compiled"

    stoker.write("shared/second.h", "#define SECOND (1 + 1)\n")
    why = stoker.json("why", *words)
    assert not why["hit"]
    assert "second.h" in " ".join(why["reasons"])


def test_a_failed_compile_shows_the_compilers_words(stoker, fill):
    Path("out.so").write_text("yesterday's binary")
    report = stoker.json("compile", "./fill", "value=13", *HOST, "-o", "out.so", status=1)
    assert (report["status"], report["error_kind"]) == ("failed", "compile")
    assert "thirteen is unlucky" in report["error"]
    assert Path("out.so").read_text() == "yesterday's binary"
    assert stoker.json("cache", "stats")["entries"] == 0


def test_prewarm_counts_and_reports_each_failure(stoker, fill, nvcc):
    result = stoker("prewarm", fill(1, 2, 1, targets=["sm_90a"]), "-j", "1")
    assert result.stdout.startswith("3 requested, 2 distinct: 0 cached, 2 compiled, 0 failed")
    assert "100% 2/2 kernels" in result.stderr
    assert "\033" not in result.stderr

    report = stoker.json("prewarm", fill(1, 13), "--target=sm_90a", "--target=host", status=1)
    assert counts(report) == [4, 4, 1, 1, 2]
    assert {failure["target"] for failure in report["failures"]} == {"sm_90a", "host"}
    assert all("thirteen is unlucky" in failure["message"] for failure in report["failures"])
    assert stoker("prewarm", fill(13), status=1).stderr.count("fill value=13") == 1


def test_prewarm_draws_a_bar_on_a_terminal(stoker, fill):
    stoker.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    process = stoker.start("prewarm", fill(1, 2), "--json", stderr=terminal)
    os.close(terminal)
    drawn = b""
    with contextlib.suppress(OSError):  # How a terminal says that its program has ended.
        while chunk := os.read(screen, 4096):
            drawn += chunk
    os.close(screen)
    assert counts(json.loads(process.communicate()[0])) == [2, 2, 0, 2, 0]
    assert re.search(rb"\r\x1b\[K\[#+-+\] +\d+% \d/2 kernels, [\d.]+ s left", drawn)
    assert drawn.endswith(b"\r\x1b[K")


def test_a_store_is_listed_shipped_and_cleared(stoker, fill):
    assert stoker.json("cache", "ls")["entries"] == []
    stoker("prewarm", fill(1, 2))
    key = stoker.json("compile", "./fill", "value=2", *HOST)["key"]
    assert key in [entry["key"] for entry in stoker.json("cache", "ls")["entries"]]
    assert re.search(rf"^{key[:12]} +host .*fill.*2", stoker("cache", "ls").stdout, re.MULTILINE)
    (shown,) = stoker.json("cache", "show", key[:12])["entries"]
    assert (shown["key"], shown["values"]) == (key, {"value": "2"})
    assert "thirteen is unlucky" in stoker("cache", "show", key).stdout
    assert "0000" in stoker.error("cache", "show", "0" * 32)
    stats = stoker.json("cache", "stats")
    assert stats["entries"] == 2
    assert stats["bytes"] > 0
    assert stoker("cache", "verify").stdout == "2 kernels sound, 0 problems\n"
    assert stoker.json("cache", "gc")["removed"] == 0

    assert stoker.json("cache", "export", "all.bundle")["entries"] == 2
    assert stoker.json("cache", "export", "host.bundle", "--target", "host")["entries"] == 2
    assert stoker.json("cache", "export", "one.bundle", "--plan", fill(2))["entries"] == 1
    assert "fill" in stoker.error("cache", "export", "missing.bundle", "--plan", fill(3))
    assert not Path("missing.bundle").exists()

    assert stoker.json("cache", "clear")["removed"] == 2
    assert stoker("cache", "import", "one.bundle").stdout.startswith("imported 1 kernel from")
    assert stoker.json("cache", "import", "all.bundle")["already_there"] == 1
    assert counts(stoker.json("prewarm", fill(1, 2))) == [2, 2, 2, 0, 0]
    assert "plan.json" in stoker.error("cache", "import", "plan.json")


def test_verify_fails_on_a_damaged_store(stoker, fill):
    stoker("compile", "./fill", "value=1", *HOST)
    zstd_magic = b"\x28\xb5\x2f\xfd"
    for file in filter(Path.is_file, Path("store").rglob("*")):
        file.write_bytes(file.read_bytes().replace(zstd_magic, b"oops"))
    assert stoker.json("cache", "verify", status=1)["problems"]
    assert stoker.json("cache", "verify")["problems"] == []


def test_an_error_in_rendered_source_says_whose_line_it_gives(stoker):
    stoker.write("k/k.cu.in", "{% for i in range(3) %}\n// {{i}}\n{% endfor %}\noops")
    stoker.write("k/template.json", {"cuda": {"source": "k.cu.in", "entry": "k"}})
    assert "k.cu.in (rendered):" in stoker.error("compile", "./k", "--target", "host")


def test_a_cuda_source_can_read_the_same_facts_on_the_cpu(stoker):
    names = ["arch_specific", "has_cube", "has_direct_paths", "warp_size"]
    stoker.write("k/k.cu.in", "//" + "".join(f" {{{{ target.{name} }}}}" for name in names))
    stoker.write("k/template.json", {"cuda": {"source": "k.cu.in", "entry": "k"}})
    assert "// 1 0 0 32" in stoker("render", "./k", "--target", "sm_90a").stdout
    assert "// 0 0 0 32" in stoker("render", "./k", *HOST).stdout

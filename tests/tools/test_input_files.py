"""Templates, plans and model configs: as people save them, and past their limits."""

import json
import re
import resource
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
MIB = 1 << 20
MODEL = ["--model", "config.json", "--target", "sm_90a", "--device", "sm_count=132"]


def by_hand(text):
    """With comments, trailing commas, quoted numbers and dtypes in capitals."""
    text = json.dumps(json.loads(text), indent=1)
    text = re.sub(r"(?m)(?<= )([\d.]+)(,?)$", r'"\1"\2', text)
    text = re.sub(r'"(b?f|b?float)(16|32)"', lambda dtype: dtype[0].upper(), text)
    return "// A comment.\n" + re.sub(r"(?m)(?<=[^,\[{])\n(?= *[\]}])", ", /* last */\n", text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_files_as_people_save_them_give_the_same_keys(stoker, encoding):
    shutil.copytree(EXAMPLES / "scale_rows", "scale_rows")
    shutil.copy(EXAMPLES / "plan.json", "plan.json")
    shutil.copy(EXAMPLES / "models/deepseek-v3.json", "config.json")

    def results():
        report = stoker.json("prewarm", "plan.json", "--target", "host", "--check", status=1)
        model = stoker("prewarm", *MODEL, "--emit-plan").stdout
        return [kernel["key"] for kernel in report["missing"]], model

    clean = results()
    assert len(clean[0]) == 8
    for file in [*Path("scale_rows").iterdir(), Path("plan.json"), Path("config.json")]:
        text = by_hand(file.read_text()) if file.suffix == ".json" else file.read_text()
        file.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(encoding))
    assert results() == clean


def test_awkward_names_and_paths_stay_text(stoker):
    odd = 'a "b" \\ {{c}} */ $(d) é'
    stoker.write(f"{odd}/{odd}.cu.in", "__global__ void k() {} // {{n}}\n")
    cuda = {"source": f"{odd}.cu.in", "entry": "k"}
    stoker.write(
        f"{odd}/template.json", {"name": odd, "params": {"n": {"type": "int"}}, "cuda": cuda}
    )
    sweep = {"template": f"./{odd}", "with": {"n": 1}}
    source = {"source": "int x;", "name": odd, "signature": odd, "defines": {"A": odd}}
    stoker.write("plan.json", {"targets": ["host"], "kernels": [sweep, source]})
    emitted = json.loads(stoker("prewarm", "plan.json", "--emit-plan").stdout)["kernels"]
    assert emitted[0]["template"] == str(stoker.directory / odd)
    assert emitted[1] == source
    stoker.write("plan.json", emitted[0])
    report = stoker.json("prewarm", "plan.json", "--target", "host", "--check", status=1)
    assert report["missing"][0]["template"] == odd


def refusal(stoker, *words):
    """The message of a command that has 512 MiB of address space."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (512 * MIB, 512 * MIB))

    # A sanitizer reserves terabytes.
    is_plain = "STOKER_SANITIZE:STRING=\n" in (stoker.build / "CMakeCache.txt").read_text()
    return stoker(*words, status=1, preexec_fn=cap if is_plain else None).stderr


def write_sized_template(stoker, source="{{n}}", **fields):
    stoker.write("t/k.cu.in", source)
    usual = {"params": {"n": {"type": "int"}}, "dims": {"m": {}}, "cuda": {"source": "k.cu.in"}}
    stoker.write("t/template.json", usual | fields)


@pytest.mark.parametrize(
    ("file", "limit"),
    [("t/template.json", 1), ("t/k.cu.in", 64), ("plan.json", 256), ("config.json", 16)],
)
def test_a_file_over_its_size_is_refused_unread(stoker, file, limit):
    write_sized_template(stoker)
    stoker.write("plan.json", [{"template": "t", "with": {"n": 1}}, {"model": "config.json"}])
    with Path(file).open("ab") as sparse:
        sparse.truncate(4096 * MIB)
    message = refusal(stoker, "prewarm", "plan.json", "--target", "host", "--check")
    assert f"{file}: it is over the limit of {limit * MIB} bytes" in message


def test_an_endless_plan_is_refused(stoker):
    assert f"limit of {256 * MIB} bytes" in refusal(stoker, "prewarm", "/dev/zero", "--check")


def sweep_of(**values):
    return {"template": "t", "with": values}


PLANS = {
    "10000000 values": lambda: "[" + "0," * 10_000_000 + "]",
    "64 levels": lambda: "[" * MIB,
    "100000 distinct kernels": lambda: sweep_of(n={"from": 1, "to": 10**8}),
    "1000000000 combinations": lambda: sweep_of(n={"from": 1, "to": 10**12}),
}


@pytest.mark.parametrize("limit", PLANS)
def test_a_plan_past_a_limit_is_refused(stoker, limit):
    write_sized_template(stoker, "{{n}}" + " " * 20_000)
    stoker.write("plan.json", PLANS[limit]())
    message = refusal(stoker, "prewarm", "plan.json", "--target", "host", "--check")
    assert f"over the limit of {limit}" in message


def loop(count, body, name="i"):
    return f"{{% for {name} in range({count}) %}}{body}{{% endfor %}}"


@pytest.mark.parametrize(
    ("limit", "source"),
    [
        ("4096 characters", lambda: "{{ " + "1+" * MIB + "1 }}"),
        ("64 levels", lambda: "{{ " + "(" * 4000 + " }}"),
        ("64 levels", lambda: "{% if n %}" * MIB),
        ("100000 tags", lambda: "{{n}}" * 2 * MIB),
        ("1000000 passes", lambda: loop(1 << 40, loop(1 << 40, "", "j"))),
        (f"{64 * MIB} bytes", lambda: loop(100_000, "x" * 100_000)),
    ],
)
def test_a_source_past_a_limit_is_refused(stoker, limit, source):
    write_sized_template(stoker, source())
    message = refusal(stoker, "render", "./t", "n=1", "--target", "host")
    assert "k.cu.in" in message
    assert f"over the limit of {limit}" in message

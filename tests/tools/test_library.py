"""libstoker.so, as a program in another language sees it."""

import re
import subprocess
from ctypes import CDLL, c_char_p


def test_it_exports_only_the_public_api_and_needs_no_driver(stoker):
    file = stoker.build / "lib/libstoker.so"
    names = subprocess.check_output(["nm", "-DCj", "--defined-only", file], text=True).splitlines()
    versions = dict(name.split("@@") for name in names if "@@" in name)
    assert set(names) - {f"{name}@@{version}" for name, version in versions.items()} == {
        "STOKER_1",
        "STOKER_CXX_1.1",
    }
    assert versions["stoker_version"] == "STOKER_1"
    names = list(versions)
    header = (stoker.root / "include/stoker/stoker.h").read_text()
    declared = set(re.findall(r"^(?!static)\w[\w *]* (stoker_\w+)\(", header, re.M))
    assert {name for name in names if name.startswith("stoker_")} == declared
    public = (
        r"stoker::(Counters|Device|Kernel|KernelFuture|PeerMemory|Runtime|Store)::"
        r"|stoker::(ArtifactClaim|Artifacts)::(?!State)"
        r"|stoker::(parse_dtype|parse_plan|plan_to_json|read_plan|read_source|version|write_new_keys)\b"
        r"|typeinfo for stoker::\w+$"
    )
    assert [name for name in set(names) - declared if not re.match(public, name)] == []
    dynamic = subprocess.check_output(["readelf", "-d", file], text=True)
    needed = set(re.findall(r"NEEDED.*\[lib(.*)\.so", dynamic))
    ours = {"fmt", "hiredis", "sodium", "sqlite3", "xxhash", "zstd"}
    assert needed - {"c", "m", "gcc_s", "stdc++"} == ours


def test_a_program_without_the_cpp_library_can_load_it(stoker):
    version = CDLL(str(stoker.build / "lib/libstoker.so")).stoker_version
    version.restype = c_char_p
    assert version().decode() == stoker.json("--version")["version"]

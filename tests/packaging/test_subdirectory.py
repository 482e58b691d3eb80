"""Stoker as a directory of another CMake project."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PARENT = """
cmake_minimum_required(VERSION 3.25)
project(Engine LANGUAGES CXX)
enable_testing()
add_subdirectory(stoker)

add_executable(engine stoker/examples/embed/main.cpp)
target_link_libraries(engine PRIVATE Stoker::stoker)

# This would not compile with Stoker's language standard or its warnings as errors.
file(WRITE ${PROJECT_BINARY_DIR}/own.cpp
     "static_assert(__cplusplus != 202002); int main() { int unused; }")
add_executable(own ${PROJECT_BINARY_DIR}/own.cpp)
target_compile_options(own PRIVATE -Werror)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def test_add_subdirectory_gives_the_library_and_leaves_the_parent_alone(tmp_path):
    parent, build = tmp_path / "engine", tmp_path / "build"
    shutil.copytree(
        ROOT, parent / "stoker", ignore=shutil.ignore_patterns(".*", "build", "build-*")
    )
    (parent / "CMakeLists.txt").write_text(PARENT)
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("doctest", "CLI11")]
    options = ["-DSTOKER_BUILD_TOOLS=ON", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", absent[0]]
    run("cmake", "-S", parent, "-B", build, *options)
    run("cmake", "--build", build, "--target", "engine", "own", "stoker_cli")
    # The other tools are costly to build. What a parent could break in them is their paths.
    commands = json.loads((build / "compile_commands.json").read_text())
    paths = re.findall(
        rf"{re.escape(str(tmp_path))}/[\w/.-]+", " ".join(c["command"] for c in commands)
    )
    inside = (f"{parent}/stoker", f"{build}/stoker")
    assert {path for path in paths if not path.startswith(inside)} == {f"{build}/own.cpp"}
    shutil.rmtree(parent / "stoker/templates")

    env = {name: value for name, value in os.environ.items() if "_JIT_" not in name}
    env |= {"STOKER_JIT_CACHE_DIR": str(tmp_path / "store"), "STOKER_JIT_TARGET": "host"}
    assert "rmsnorm: 1.000 2.000 3.000 4.000 1.200" in run(build / "engine", env=env, cwd=tmp_path)
    run(build / "stoker/bin/stoker", "run", "rmsnorm", env=env, cwd=tmp_path)

    # With no option set, it needs neither package, and adds no test, install rule or build type.
    plain = tmp_path / "plain"
    shutil.copytree(ROOT / "templates", parent / "stoker/templates")
    run("cmake", "-S", parent, "-B", plain, *absent)
    assert "Total Tests: 0" in run("ctest", "--test-dir", plain, "-N")
    run("cmake", "--install", plain, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (plain / "CMakeCache.txt").read_text()

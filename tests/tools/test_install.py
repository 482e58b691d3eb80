"""An installed prefix, after it was moved."""

import subprocess


def test_a_moved_prefix_serves_the_command_pkg_config_and_find_package(stoker, nvcc, shared_store):
    def run(*command):
        return subprocess.check_output(command, env=stoker.env, text=True)

    stoker.env["STOKER_JIT_CACHE_DIR"] = str(shared_store)
    run("cmake", "--install", stoker.build, "--prefix", "first")
    prefix = (stoker.directory / "first").rename(stoker.directory / "moved")
    run(prefix / "bin/stoker", "run", "rmsnorm")
    run(prefix / "bin/stoker", "check", "rmsnorm", "--target", "dav-3510")
    assert "release" in run(prefix / "bin/stoker-nvcc", "--version")
    assert run(prefix / "bin/stoker-c++", "--version") == run("c++", "--version")
    assert "--overlay" in run(prefix / "bin/stoker-bisheng", "--help")

    source = stoker.root / "examples/c/main.c"
    stoker.write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.25)
            project(User C)
            find_package(Stoker 1.0 REQUIRED)
            add_executable(user "{source}")
            target_link_libraries(user Stoker::stoker)""",
    )
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    package = next(prefix.rglob("stoker.pc"))
    flags = run("pkg-config", "--cflags", "--libs", package).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *strict, source, *flags, f"-Wl,-rpath,{package.parents[1]}", "-o", "user")
    assert run("build/user") == run("./user") == "rmsnorm: 1.200 0.000 -4.800 0.000\n"

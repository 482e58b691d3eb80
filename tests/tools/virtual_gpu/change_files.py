"""Changes a directory in the ways that programs do, and prints what it sees after each."""

import ctypes
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

SHELL = """
    echo pretended >> link; echo pretended > dangling; echo pretended > folder/new
    sed -i s/m/p/ b; gzip c; install d e; mv f f.old; chmod 700 g; touch -d 2020-01-01 g
    tar cf t.tar tar; echo changed > tar/t; tar xf t.tar; mv sub/z sub/z; rm uv.lock
    ln d $TMPDIR/hard; echo pretended > $TMPDIR/hard; rm $TMPDIR/hard
    ln -s $PWD/sub/other $TMPDIR/soft; echo pretended > $TMPDIR/soft; rm $TMPDIR/soft
    echo 2 > build/new; rmdir build; rm -rf build; mkdir build; ls build
    mkdir -p made/below; cd made/below; cat ../../a; ln -s ../../b near; sort near; readlink near
    cp /bin/echo echo; env ./echo ran; ./echo again; rm echo; ls -l near | cut -c1-10
    mv made remade; rm folder; mkdir folder; ls folder; mv -n a b; mv -T remade data; cp -a tar tar2
    install -d -m 700 tar; cd remade; test "$(realpath -e .)" = "$OLDPWD/remade"; echo $?
    mkfifo pipe; test -p pipe; rm pipe; cat a/; mkdir missing/below; echo > missing/file
"""


def unique(function, pattern, *arguments):
    name = ctypes.create_string_buffer(pattern)
    getattr(ctypes.CDLL(None), function)(name, *arguments)
    return name.value


def replace_through_a_temporary_file():
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write("pretended")
    os.replace(file.name, "e")


def query_the_database():
    database = sqlite3.connect("db", isolation_level=None)
    rows = database.execute("insert into t values (1) returning x").fetchall()
    database.close()
    return rows


def redirect_a_child():
    opening = (os.POSIX_SPAWN_OPEN, 1, "tar/t", os.O_WRONLY | os.O_TRUNC, 0)
    os.wait4(os.posix_spawn("/bin/echo", ["echo", "spawned"], {}, file_actions=[opening]), 0)


def remove_without_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    os.remove("a")
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def use_shared_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        Path(directory, "winner").touch()
    return os.path.exists(directory)


def resolve(path):
    resolved = ctypes.create_string_buffer(4096)
    ctypes.CDLL(None).realpath(path, resolved)
    return os.path.relpath(resolved.value)


STEPS = [
    redirect_a_child,
    remove_without_descriptors,
    use_shared_memory,
    lambda: resolve(b"remade/below/near"),
    lambda: resolve(b"remade/below/.."),
    lambda: os.fchmod(os.open("b", os.O_RDONLY), 0o600),
    lambda: os.utime(os.open("data/x", os.O_RDONLY), (1, 1)),
    replace_through_a_temporary_file,
    query_the_database,
    lambda: shutil.move("data", "data.old"),
    lambda: shutil.copytree("data.old", "data"),
    lambda: shutil.rmtree("data.old"),
    lambda: os.truncate("h", 3),
    lambda: os.chown("h", -1, -1),
    lambda: os.rename("f", "again"),
    lambda: Path("sub/z").touch(exist_ok=False),
    lambda: os.rmdir("sub"),
    lambda: os.close(os.open("at", os.O_CREAT, 0o600, dir_fd=os.open("sub", os.O_RDONLY))),
    lambda: os.rename(unique("mkstemps", b"sub/XXXXXX.json", 5), "sub/configs.json"),
    lambda: os.rename(unique("mkdtemp", b"XXXXXX"), "unique"),
    lambda: shutil.disk_usage("unique").total > 0,
    lambda: os.stat("g").st_mtime,
]

os.chdir(sys.argv[1])
for line in SHELL.strip().splitlines():
    subprocess.run(line, shell=True, stderr=subprocess.STDOUT)
for step in STEPS:
    try:
        print(step())
    except OSError as error:
        print(error)
for path in sorted(Path().rglob("*")):
    is_text = path.is_file() and path.suffix not in (".gz", ".tar") and path.name != "db"
    print(path, oct(path.lstat().st_mode), path.read_text() if is_text else "")

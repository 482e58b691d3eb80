"""Checks that includes point only to lower layers, and that no directory is crowded.

It also finds unused using-declarations, which clang-tidy sees only in a unit's main file.

Usage: layers.py FILE...
"""

import re
import sys
from collections import Counter
from pathlib import Path

# What each layer may include besides itself. It may also include whatever those may.
USES: dict[str, list[str]] = {
    "include": [],
    "base": ["include"],
    "cache": ["base"],
    "templates": ["base"],
    "runtime/settings": ["cache"],
    "runtime/action": ["runtime/settings"],
    "runtime/compile": ["runtime/action", "templates"],
    "runtime/backends": ["runtime/compile"],
    "runtime/jits": ["runtime/backends"],
    "runtime/launch": ["runtime/backends"],
    "runtime/plan": ["runtime/launch", "runtime/jits"],
    "runtime/tune": ["runtime/launch"],
    "runtime/api": ["runtime/plan", "runtime/tune"],
    "tools": ["runtime/api"],
    "examples": ["include"],
    "tests": ["tools"],
}
MOST_FILES = 32
USING = re.compile(r"^using (?:\w*::)+(\w+);", re.MULTILINE)
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def layer_of(path: Path) -> str | None:
    return next((layer for layer in USES if path.is_relative_to(layer)), None)


def reach(layer: str) -> set[str]:
    return {layer}.union(*map(reach, USES[layer]))


def wrong_includes(file: Path) -> list[str]:
    layer = layer_of(file)
    if layer is None:
        return [f"{file}: is in no layer; add its directory to {Path(__file__).name}"]
    problems = []
    for name in INCLUDE.findall(file.read_text(errors="replace")):
        beside = (file.parent / name).resolve()
        header = beside.relative_to(Path.cwd()) if beside.exists() else Path(name)
        if (other := layer_of(header)) and other not in reach(layer):
            problems.append(f"{file}: {layer}/ may not include {name} from {other}/")
    return problems


def unused_declarations(file: Path) -> list[str]:
    text = file.read_text(errors="replace") if file.suffix == ".cpp" else ""
    names = [name for name in USING.findall(text) if len(re.findall(rf"\b{name}\b", text)) == 1]
    return [f"{file}: the using-declaration of {name} is unused" for name in names]


def main() -> int:
    files = [Path(name) for name in sys.argv[1:]]
    problems = [
        problem for file in files for problem in wrong_includes(file) + unused_declarations(file)
    ]
    for directory, count in Counter(file.parent for file in files).items():
        if count > MOST_FILES:
            problems.append(f"{directory}/: has {count} source files; split it by subject")
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

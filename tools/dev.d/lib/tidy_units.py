"""Prints the units that clang-tidy has to parse to see all of the given sources.

The build compiles each directory as one unit. Parsing those reads the common headers once for each
directory, and not once for each file.

Usage: tidy_units.py BUILD_DIRECTORY SOURCE...
"""

import json
import re
import sys
from pathlib import Path


def main() -> None:
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    left = {Path(name).resolve() for name in sys.argv[2:]}
    units = []
    for unit in (Path(command["file"]) for command in commands):
        if unit.parent.name != "Unity":
            continue
        sources = {Path(name).resolve() for name in re.findall(r'"(.+)"', unit.read_text())}
        if sources & left:
            units.append(unit)
            left -= sources
    for unit in [*units, *sorted(left)]:
        print(unit)


if __name__ == "__main__":
    main()

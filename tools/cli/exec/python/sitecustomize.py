"""Python imports this at the start of every interpreter below `stoker exec`.

It adapts the modules that no variable leads to Stoker, as they are imported.
"""

import importlib.machinery
import importlib.util
import os
import sys

MARK = ".stoker-modules"  # A file in this module's directory.


def hook_cute_dsl(module: object) -> None:
    if hook := importlib.import_module("stoker_import").load("stoker.cute_dsl", "CuTe DSL"):
        hook.install(module)


AFTER_IMPORT = {"cutlass.base_dsl.compiler": hook_cute_dsl}


class Finder:
    def find_spec(
        self, name: str, path: list[str] | None, target: None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in AFTER_IMPORT:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: object) -> None:
            execute(module)  # type: ignore[arg-type]
            AFTER_IMPORT[name](module)

        spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec


def import_the_hidden_module() -> None:
    """The interpreter or the user may have a module of this name too."""
    # Below a nested `stoker exec` there are several copies of this one.
    others = [path for path in sys.path if not os.path.exists(f"{path}/{MARK}")]
    if (spec := importlib.machinery.PathFinder.find_spec(__name__, others)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if os.environ.get("STOKER_VIRTUAL_GPU"):
    AFTER_IMPORT |= importlib.import_module("stoker_virtual_gpu").install()
sys.meta_path.insert(0, Finder())  # type: ignore[arg-type]
import_the_hidden_module()

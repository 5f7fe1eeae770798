"""Importing from two folders whose modules may share a name.

Our scripts are flat, with names such as `models` and `evaluate`, and many projects have modules of the same
names. Each side is imported with its own in place, and the other's are put back afterwards.
"""

from __future__ import annotations

import importlib
import sys
from collections import defaultdict
from pathlib import Path
from types import ModuleType

from easyfirst.config import SCRIPTS

_FLAT = {file.stem for file in SCRIPTS.glob("*.py")} | {"baselines", "experiment"}
_put_aside: dict[Path, dict[str, ModuleType]] = defaultdict(dict)  # by folder, so that each module is imported once


def _is_from(folder: Path, name: str) -> bool:
    file = getattr(sys.modules.get(name), "__file__", None)
    return bool(file) and Path(str(file)).resolve() in (folder / f"{name}.py", folder / name / "__init__.py")


def import_from(folder: Path, name: str) -> ModuleType:
    """Import a module with a folder first on the path."""
    folder = folder.resolve()
    has = {flat for flat in _FLAT if (folder / f"{flat}.py").is_file() or any((folder / flat).glob("*.py"))}
    shared = {flat for flat in has if not _is_from(folder, flat)}

    def take_out() -> dict[str, ModuleType]:
        return {each: sys.modules.pop(each) for each in list(sys.modules) if each.partition(".")[0] in shared}

    others = take_out()
    sys.modules.update({each: module for each, module in _put_aside[folder].items() if each.split(".")[0] in shared})
    path = list(sys.path)
    # A module anywhere on the path would win over this folder's package without an __init__.py.
    bare = name.partition(".")[0] in shared and folder != SCRIPTS
    sys.path[:] = [str(folder), *(entry for entry in path if not bare or Path(entry).resolve() != SCRIPTS)]
    entries = list(sys.path)
    try:
        return importlib.import_module(name)
    finally:
        sys.path[:] = path + [entry for entry in sys.path if entry not in entries]
        _put_aside[folder] |= take_out()
        sys.modules.update(others)

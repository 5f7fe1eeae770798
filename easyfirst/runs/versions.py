"""Which code and libraries made a run."""

from __future__ import annotations

import functools
import importlib.metadata
import platform
import subprocess
from typing import Any

from easyfirst import __version__
from easyfirst.paths import SCRIPTS


@functools.cache
def provenance() -> dict[str, Any]:
    versions = {"easyfirst": __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("torch", "numpy")}
    commit = None
    if (SCRIPTS / ".git").exists():
        try:
            command = ["git", "-C", str(SCRIPTS), "describe", "--always", "--dirty", "--abbrev=12"]
            commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
        except FileNotFoundError:
            commit = None
    return {"versions": versions, "commit": commit}

"""The plumbing that easyfirst's scripts share, and the few names for use from Python.

easyfirst.load(run)                              a trained run, which captions files or features
easyfirst.compare(systems, references, results)  tables and verdicts for anyone's predictions
easyfirst.SimpleCaptioner, easyfirst.Captioner   base classes for your own model
"""

import importlib
import sys
from typing import Any

from easyfirst.moved import Aliases

__version__ = "0.1.0"

sys.meta_path.insert(0, Aliases())

_IN_SCRIPTS = {"load": "caption", "SimpleCaptioner": "baselines", "Captioner": "models"}


def __getattr__(name: str) -> Any:
    """These names bring in torch, so each is imported on first use."""
    if name == "compare":
        return importlib.import_module("easyfirst.report.systems").compare
    if name in _IN_SCRIPTS:
        imports = importlib.import_module("easyfirst.imports")
        return getattr(imports.import_from(imports.SCRIPTS, _IN_SCRIPTS[name]), name)
    raise AttributeError(f"module 'easyfirst' has no attribute {name!r}")

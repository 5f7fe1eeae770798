"""A user's own model, named as `package.module:Class`. Its code runs only if the user has named it."""

from __future__ import annotations

import importlib
import inspect
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import nn

from easyfirst.config import KEYS
from easyfirst.errors import UserError, log, unknown
from easyfirst.runs.code import record_own

_NEEDED = ("vocabulary", "predict", "generate", "score", "set_epoch", "set_noise", "learns", "reads_speech")
_named: dict[str, Any] = {}


def is_own(name: str) -> bool:
    return ":" in name


def was_named(name: str) -> bool:
    return name in _named


def own_model(name: str) -> Any:
    """The class, from the working folder or from wherever Python finds its module."""
    if name not in _named:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or ".py:" in name:
            raise UserError(f"model={name} must name a module and a class, as in my_package.my_file:MyModel.")
        path, class_name = name.split(":")
        if str(Path.cwd()) not in sys.path:
            sys.path.insert(0, str(Path.cwd()))
        try:
            module = importlib.import_module(path)
        except (ImportError, SyntaxError) as error:
            raise UserError(f"model={name}: {error}. Modules are found from {Path.cwd()} and PYTHONPATH.") from None
        kind = getattr(module, class_name, None)
        if not inspect.isclass(kind):
            raise unknown(f"class of {path}", class_name, dict(inspect.getmembers(module, inspect.isclass)))
        if not issubclass(kind, nn.Module) or not all(hasattr(kind, part) for part in _NEEDED):
            raise UserError(f"model={name} must be a subclass of easyfirst.SimpleCaptioner or easyfirst.Captioner.")
        reads = getattr(kind, "reads", "any")
        if reads not in ("image", "pose", "video", "any"):
            raise unknown(f"value for {class_name}.reads", reads, ["image", "pose", "video", "any"])
        file = Path(module.__file__ or "")
        levels = path.count(".") + (file.name == "__init__.py")  # up to its outermost package
        record_own(name, file.parents[levels - 1].rglob("*.py") if levels else [file])
        _named[name] = kind
    return _named[name]


def own_arguments(name: str, filled: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the config fills, under the user's own. Refuses a set that the class would not take."""
    signature = inspect.signature(own_model(name))
    for argument, value in given.items():
        parameter = signature.parameters.get(argument)
        is_text = parameter and (isinstance(parameter.default, str) or parameter.annotation in (str, "str"))
        if is_text and isinstance(value, int | float | None):
            given = given | {argument: str(value).lower()}
    try:
        signature.bind(**filled | given)
    except TypeError as error:
        raise UserError(
            f"model={name}: {error}. It takes {', '.join(signature.parameters)}; set one with model_args.NAME=VALUE."
        ) from None
    return filled | given


def say_what_is_filled(name: str, arguments: dict[str, Any], given: Collection[str]) -> None:
    """Config keys take the place of the class's own defaults, even those that the user never set."""
    parameters = inspect.signature(own_model(name)).parameters.values()
    replaced = [
        f"{each.name}={arguments[each.name]} for {each.default}"
        for each in parameters
        if each.name in KEYS.keys() - set(given) and each.default not in (each.empty, arguments[each.name])
    ]
    if replaced:
        log(f"The config gives {name} other values than its defaults: {', '.join(replaced)}.")

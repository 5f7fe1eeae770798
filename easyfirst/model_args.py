"""The free arguments of a user's own model. No key declares their types, so each value's spelling does."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import yaml

from easyfirst.errors import UserError

PREFIX = "model_args."
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def _typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _typed(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(inner) for inner in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("[", "{")):
        try:
            if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(value)):
                raise yaml.YAMLError("it has an alias")
            return _typed(yaml.load(value, yaml.BaseLoader))  # which builds only lists, mappings and text
        except (yaml.YAMLError, RecursionError) as error:
            raise UserError(f"model_args: {value!r} is no list or mapping: {' '.join(str(error).split())}") from None
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(value)
    return _WORDS.get(value.lower(), value)


def argument_keys(name: str, value: Any) -> dict[str, Any]:
    """`model_args.NAME` for one argument or, without a name, for each of a mapping. So they override one by one."""
    arguments = {name: _typed(value)} if name else _typed(value) or {}
    if not isinstance(arguments, dict) or not all(map(str.isidentifier, arguments)):
        raise UserError("model_args takes names and values, as in model_args.depth=3 or model_args='{depth: 3}'.")
    return {PREFIX + name: value for name, value in arguments.items()}

"""Lists of values, in a table or on the command line, become a row for each combination."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, get_origin

from easyfirst import registry
from easyfirst.config_files import checked, key_name, key_type
from easyfirst.errors import UserError
from easyfirst.keys import KEYS, PATHS, keys_of
from easyfirst.study.table_specs import ClaimSpec, RowSpec, TableSpec

MOST_ROWS = 200
Axes = dict[str, list[Any]]  # a key, and the values to try
Point = dict[str, Any]  # one value of each

# 0,001 has a decimal comma, 1,000 a thousands separator, and 0,5 may have either a decimal comma or two values.
_ONE_NUMBER = re.compile(r"\d+,0\d+|\d{1,3}(,\d{3})+")
_ONE_FLOAT = re.compile(r"\d+,\d+(e-?\d+)?")


def _is_known(name: str) -> bool:
    return name in KEYS or name in registry.option_types()


def _holds_several(name: str) -> bool:
    return _is_known(name) and get_origin(key_type(name)) is tuple


def split(values: Mapping[str, Any], where: object) -> tuple[dict[str, Any], Axes]:
    """Part the keys with one value from those with a list of values to try."""
    lists = {key_name(name): value for name, value in values.items() if isinstance(value, list)}
    axes = {name: value for name, value in lists.items() if not _holds_several(name)}
    for name, choices in axes.items():
        if name in ("data", "seed", *keys_of("runtime")):
            raise UserError(f"{where}: {name} takes one value. Use `seeds` for seeds, and a row each for datasets.")
        distinct = {str(checked({name: choice}, where)) for choice in choices}
        if not choices or len(distinct) < len(choices):
            raise UserError(f"{where}: the list for {name} is empty, or has a value twice.")
    if math.prod(map(len, axes.values())) > MOST_ROWS:
        raise UserError(f"{where}: these lists make more than the limit of {MOST_ROWS} rows.")
    return checked({name: value for name, value in values.items() if key_name(name) not in axes}, where), axes


def from_command_line(arguments: Iterable[str]) -> tuple[dict[str, Any], Axes]:
    """Read key=value arguments. `key=[a,b]` is a list, and so is `key=a,b` unless the key takes a path or free text."""
    where = "on the command line"
    values: dict[str, Any] = {}
    whole: dict[str, Any] = {}  # the arguments of model_args={...}, among which a list is one value
    for argument in arguments:
        given, equals, text = argument.partition("=")
        name = key_name(given)
        if not equals:
            raise UserError(f"{argument!r} is not of the form key=value.")
        in_brackets = text.startswith("[") and text.endswith("]")
        if name == "model_args":
            whole |= checked({name: text}, where)
        elif not _is_known(name) or _holds_several(name):
            values |= checked({name: text}, where)
        elif in_brackets or ("," in text and name not in PATHS):
            if (_ONE_FLOAT if key_type(name) is float else _ONE_NUMBER).fullmatch(text):
                raise UserError(
                    f"{argument} could be one number or a list. Write a number with a decimal point and no other "
                    f"separator, or a list in brackets, as in {name}=[{text}]."
                )
            values[name] = [part.strip() for part in text.removeprefix("[").removesuffix("]").split(",")]
        else:
            values[name] = text
    fixed, axes = split(values, where)
    return fixed | whole, axes


def _points(axes: Axes) -> list[Point]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _named(name: str, point: Point) -> str:
    return ", ".join(filter(None, [name, *(f"{key}={value}" for key, value in point.items())]))


def _repeated(claim: ClaimSpec, ours: list[tuple[str, Point]], theirs: list[tuple[str, Point]]) -> list[ClaimSpec]:
    """Repeat a claim for each pair of its two rows' copies that agree on their listed keys."""
    return [
        claim.model_copy(update={"claim": _named(claim.claim, other | point), "row": row, "against": against})
        for (row, point), (against, other) in itertools.product(ours, theirs)
        if all(str(point[key]) == str(other[key]) for key in point.keys() & other.keys())
    ]


def expanded(table: TableSpec, more: Axes, where: object) -> tuple[TableSpec, bool]:
    """Return the table with checked keys and without lists, and whether it had any.

    A list in a row's `set` repeats that row. One in the table's, or in `more`, repeats all rows as a group.
    """
    common, shared = split(table.set, where)
    shared |= more
    own = {row.name: split(row.set, where) for row in table.rows}
    for name, (fixed, axes) in own.items():
        if clash := sorted(shared.keys() & {*fixed, *axes}):
            raise UserError(f"{where}: row {name} sets {clash[0]} itself, so a list of values for it cannot apply.")
    count = len(_points(shared)) * sum(len(_points(axes)) for _, axes in own.values())
    is_grid = bool(shared) or any(axes for _, axes in own.values())
    if is_grid and count > MOST_ROWS:
        raise UserError(f"{where}: these lists make {count} rows, and the limit is {MOST_ROWS}.")

    rows: list[RowSpec] = []
    copies: dict[str, list[tuple[str, Point]]] = {name: [] for name in own}
    baselines_first = sorted(table.rows, key=lambda row: table.baseline_of(row.name) != row.name)
    for outer, row in itertools.product(_points(shared), baselines_first if shared else table.rows):
        fixed, axes = own[row.name]
        for inner in _points(axes):
            point = outer | inner
            changes: dict[str, Any] = {"name": _named(row.name, point), "set": fixed | checked(point, where)}
            changes |= {"group": _named(row.group, outer), "paper": [] if point else row.paper}
            rows.append(row.model_copy(update=changes))
            copies[row.name].append((rows[-1].name, point))

    claims = []
    for claim in table.claims:
        claims += _repeated(claim, copies[claim.row], copies[claim.against or table.baseline_of(claim.row)])
    changes = {"set": common, "rows": rows, "claims": claims, "baseline": copies[table.baseline][0][0]}
    return table.model_copy(update=changes), is_grid

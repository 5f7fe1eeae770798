"""Lists of values in a table, or on the command line, become a row for each combination."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from easyfirst.config import KEYS, PLACES, checked
from easyfirst.errors import UserError

MOST_ROWS = 200
Spec = dict[str, Any]  # a table, a row or a claim as its YAML has it
Axes = dict[str, list[Any]]  # a key, and the values to try


def _key(given: object) -> str:
    name = str(given).strip()
    return name if "." in name else name.lower().replace("-", "_")


def _takes_lists(name: str) -> bool:
    """A list is then the key's one value."""
    return name in KEYS and isinstance(KEYS[name].default, tuple)


def _split(values: Mapping[str, Any], where: object) -> tuple[dict[str, Any], Axes]:
    """The keys with one value, and those with a list. So `model_args.NAME` takes a list as its value in [[...]]."""
    lists = {_key(name): value for name, value in values.items() if isinstance(value, list)}
    axes = {name: value for name, value in lists.items() if not _takes_lists(name)}
    for name, choices in axes.items():
        if name in (*PLACES, "seed"):
            raise UserError(f"{where}: {name} takes one value. Use `seeds` for seeds, and a row each for datasets.")
        distinct = {str(checked({name: choice}, where)) for choice in choices}
        if not choices or len(distinct) < len(choices):
            raise UserError(f"{where}: the list for {name} is empty, or has a value twice.")
    if math.prod(map(len, axes.values())) > MOST_ROWS:
        raise UserError(f"{where}: these lists make more than the limit of {MOST_ROWS} rows.")
    return {name: value for name, value in values.items() if _key(name) not in axes}, axes


def from_command_line(arguments: Iterable[str]) -> tuple[list[str], Axes]:
    """`key=[a,b]` is a list, and so is `key=a,b` unless the key takes free text. Returns the other arguments too."""
    others = []
    axes = {}
    for argument in arguments:
        given, _, text = argument.partition("=")
        name = _key(given)
        free = name not in KEYS or (isinstance(KEYS[name].default, str) and not KEYS[name].metadata["choices"])
        listed = (text.startswith("[") and text.endswith("]")) or ("," in text and (not free or name == "model"))
        if not listed or _takes_lists(name):
            others.append(argument)
        elif name in KEYS:
            axes[name] = [part.strip() for part in text.removeprefix("[").removesuffix("]").split(",")]
        else:
            [(name, axes[name])] = checked({name: text}, "on the command line").items()
    return others, _split(axes, "on the command line")[1]


def _points(axes: Axes) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _named(name: object, point: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [str(name), *(f"{key}={value}" for key, value in point.items())]))


def expanded(spec: Spec, against: Mapping[str, str], where: object, more: Axes | None = None) -> Spec:
    """A list in a row's `set` repeats that row. One in the table's, or in `more`, repeats all rows as a group.

    `against` is each row's baseline. A claim is repeated for each pair of its rows that agree on their listed keys.
    """
    common, shared = _split(spec.get("set", {}), where)
    shared |= more or {}
    own = {str(row["name"]): _split(row.get("set", {}), where) for row in spec["rows"]}
    if not shared and not any(axes for _, axes in own.values()):
        return spec
    count = len(_points(shared)) * sum(len(_points(axes)) for _, axes in own.values())
    if count > MOST_ROWS:
        raise UserError(f"{where}: these lists make {count} rows, and the limit is {MOST_ROWS}.")

    rows = []
    copies: dict[str, list[tuple[str, dict[str, Any]]]] = {name: [] for name in own}
    baselines_first = sorted(spec["rows"], key=lambda row: against[str(row["name"])] != str(row["name"]))
    for outer, row in itertools.product(_points(shared), baselines_first if shared else spec["rows"]):
        name = str(row["name"])
        fixed, axes = own[name]
        for inner in _points(axes):
            point = outer | inner
            copy = row | {"name": _named(name, point), "set": outer | checked(fixed, where) | inner}
            copy |= {"group": _named(row.get("group", ""), outer)} if outer else {}
            rows.append(copy | ({"paper": {}} if point else {}))
            copies[name].append((copy["name"], point))

    claims = []
    for claim in spec.get("claims") or ():
        first = str(claim["row"])
        second = str(claim.get("against", against.get(first)))
        if first not in copies or second not in copies:
            claims.append(claim)  # and is refused later, with the other misspelt names
        for (row_name, ours), (other, theirs) in itertools.product(copies.get(first, ()), copies.get(second, ())):
            if all(str(ours[key]) == str(theirs[key]) for key in ours.keys() & theirs.keys()):
                claims.append(
                    claim | {"claim": _named(claim["claim"], theirs | ours), "row": row_name, "against": other}
                )
    baseline = copies.get(spec["baseline"], [(spec["baseline"], {})])[0][0]
    return spec | {"set": common, "rows": rows, "claims": claims, "baseline": baseline, "grid": True}

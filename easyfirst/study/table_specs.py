"""A table is data: this reads and checks its YAML. docs/extending.md has the format."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from easyfirst import metrics as scoring
from easyfirst.config import CONFIGS, CURRICULUM_KEYS, FLOOR, KEYS, Config, checked, locate
from easyfirst.errors import UserError, unknown
from easyfirst.io import expecting, read_yaml
from easyfirst.study import grids

TABLES = CONFIGS / "tables"
REGRESSION = ["a", "b", "r", "saving", "saving_without_intercepts"]
METRICS = [
    *(name + tokens for tokens in ("", "_mart", "_vltint") for name in scoring.METRICS),
    "div2",
    "re4",
    "early_bleu1",
    "early_bleu4",
    "hit20",
    "mean_rank",
    "pair_recall",
    "verb_recall",
    "noun_recall",
    "opposites",
    "loss_concrete",
    "loss_other",
    "swap_concrete",
    "swap_other",
    "parameters",
    "minutes",
    "cpu_minutes",
]
MOST_SEEDS = 1000
_RESERVED = ("claims", "all_tables")  # a results folder has files of these names
_TEXT_KEYS = (
    "set",
    "average",
    "name",
    "title",
    "note",
    "group",
    "baseline",
    "claim",
    "row",
    "against",
    "config",
    "base",
)
_LAYOUT = "`config`, a list of `metrics`, and `rows` that each have a `name`; docs/extending.md has an example"


Spec = dict[str, Any]  # a table or a row as its YAML has it, not yet checked
Overrides = dict[str, Any]  # config keys and their values


class Claim(TypedDict):
    claim: str
    row: str
    against: str
    metric: str
    expect: str  # higher or lower


class RowSpec(TypedDict):
    name: str
    set: Overrides  # with those of `use` merged in
    average: list[Overrides]
    paper: dict[int | None, dict[str, float]]  # by size and metric
    use: NotRequired[str | list[str]]
    config: NotRequired[str]
    seeds: NotRequired[int]
    note: NotRequired[str]
    paper_metrics: NotRequired[list[str]]
    paper_note: NotRequired[str]
    quoted: NotRequired[bool]
    subsets_only: NotRequired[bool]
    group: NotRequired[str]  # its rows are compared with its first, and with a floor on that row's items


class TableSpec(TypedDict):
    """A checked table, with its defaults filled in."""

    name: str
    title: str
    kind: str
    config: str
    set: Overrides
    split: str
    metrics: list[str]
    compare_on: str
    baseline: str
    rows: list[RowSpec]
    claims: list[Claim]
    seeds: int
    first_seed: int
    figures: list[str]
    base: NotRequired[str]
    note: NotRequired[str]
    quotes: NotRequired[str | None]
    paper_metrics: NotRequired[list[str]]
    sizes: NotRequired[list[int]]
    demo_sizes: NotRequired[list[int]]
    demo_seeds: NotRequired[int]  # on demo data, in place of one; such a table is no part of a sweep over real data
    saving_at: NotRequired[int]
    floor: NotRequired[bool]
    grid: NotRequired[bool]  # some of its rows come from lists of values
    own_subsets: NotRequired[bool]  # each seed draws its own training subset
    margins: NotRequired[dict[str, float]]  # by metric, the largest difference that is of no interest


def bundled() -> list[str]:
    return sorted(file.stem for file in TABLES.glob("*.yaml"))


def presets() -> dict[str, dict[str, Any]]:
    """The named sets of overrides that rows and `sweep.py --compare` use. Each difficulty and pacing is one."""
    named = read_yaml(CONFIGS / "presets" / "curricula.yaml")
    for key in ("difficulty", "pacing"):
        for choice in KEYS[key].metadata["choices"]:
            if choice not in (KEYS[key].default, "loss"):
                named.setdefault(choice, {key: choice})
    return named


def _one_of(what: str, values: Sequence[object], choices: Sequence[object], where: object) -> None:
    for value in values:
        if value not in choices:
            raise UserError(f"{where}: {unknown(what, value, choices)}")


def _used(names: str | Sequence[str], where: object) -> dict[str, Any]:
    known = presets()
    spelt = {name.lower(): name for name in known}
    names = [spelt.get(str(name).lower(), name) for name in ([names] if isinstance(names, str) else names)]
    _one_of("curriculum", names, list(known), where)
    return {key: value for name in names for key, value in known[name].items()}


def _printed(row: Spec, spec: Spec) -> dict[int | None, dict[str, float]]:
    """A row's quoted values by size and metric, so that they stay right in a table that inherits the row."""
    if "paper" not in row:
        return {}
    sized = spec.get("sizes") and spec.get("kind") != "regression"
    names = row.get("paper_metrics") or spec.get("paper_metrics") or spec["metrics"]
    found = {}
    for size, values in zip(spec["sizes"], row["paper"], strict=False) if sized else [(None, row["paper"])]:
        values = values if isinstance(values, list) else [values]
        if len(values) != len(names):
            raise ValueError(f"row {row['name']} has {len(values)} `paper` values for {len(names)} metrics")
        found[size] = {name: float(value) for name, value in zip(names, values, strict=True) if value is not None}
    return found


def _read(path: Path, below: tuple[Path, ...] = ()) -> Spec:
    if path.resolve() in below:
        raise UserError(f"{path} is its own base. Give it another name or another base.")
    own = read_yaml(path, _TEXT_KEYS)
    base = _read(locate(str(own["base"]), TABLES, path.parent), (*below, path.resolve())) if "base" in own else {}
    with expecting(path, _LAYOUT):
        for part in (own, *own.get("rows", ())):
            if "config" in part:
                part["config"] = str(locate(part["config"], beside=path.parent if path.parent != TABLES else CONFIGS))
        for row in own.get("rows", ()):
            row["paper"] = _printed(row, base | own)
    return base | own


def _check(spec: Spec, where: object) -> None:
    rows = spec["rows"]
    claims = spec["claims"]
    fitted = spec["kind"] == "regression"
    _one_of("key", list(spec), [key for key in TableSpec.__annotations__ if key not in ("name", "grid")], where)
    _one_of("key", [key for row in rows for key in row], list(RowSpec.__annotations__), where)
    _one_of("key", [key for claim in claims for key in claim], list(Claim.__annotations__), where)
    _one_of("kind", [spec["kind"]], ("scores", "regression", "words"), where)
    _one_of("split", [spec["split"]], ("val", "test"), where)
    _one_of("figure", spec["figures"], ("curves", "sizes", "effects", "ramps", "ladder", "paragraphs"), where)
    _one_of("expectation", [claim["expect"] for claim in claims], ("higher", "lower"), where)
    names = [row["name"] for row in rows]
    _one_of("row", [spec["baseline"], *(claim[side] for claim in claims for side in ("row", "against"))], names, where)
    metrics = METRICS + [name for name in spec["metrics"] if "/" in name]  # pairs of opposites
    _one_of("metric", spec["metrics"], metrics, where)
    _one_of("metric", [spec["compare_on"], *(c["metric"] for c in claims)], REGRESSION if fitted else metrics, where)
    counts = [
        spec["seeds"],
        spec.get("saving_at", 1),
        spec.get("demo_seeds", 1),
        *(row.get("seeds", 1) for row in rows),
    ]
    offsets = [spec["first_seed"], *(spec.get("sizes") or ()), *(spec.get("demo_sizes") or ())]
    if not all(type(n) is int for n in counts + offsets) or min(counts) < 1 or min(offsets) < 0:
        raise ValueError("seeds, first_seed, sizes and saving_at must be whole numbers")
    for key in ("floor", "own_subsets"):
        if not isinstance(spec.get(key, True), bool):
            raise ValueError(f"`{key}` must be true or false")
    margins = spec.get("margins", {})
    _one_of("metric", list(margins.keys()), metrics + REGRESSION, where)
    if not all(type(margin) in (int, float) and 0 < margin < math.inf for margin in margins.values()):
        raise ValueError("each of `margins` must be a number above 0")
    if fitted and any("group" in row for row in rows):
        raise ValueError("a regression has one baseline, so its rows take no `group`")
    if (
        max(spec["seeds"], spec.get("demo_seeds", 1), *(row.get("seeds", 1) for row in rows)) > MOST_SEEDS
        or spec["first_seed"] >= 2**31
    ):
        raise ValueError(f"the limits are {MOST_SEEDS} seeds, and a first_seed below {2**31}")
    if fitted and len(set(spec.get("sizes") or ())) < 2:
        raise ValueError("a regression needs two or more `sizes`")


def baselines(rows: Sequence[Mapping[str, Any]], baseline: str) -> dict[str, str]:
    """For each row, the row that it is compared with: its group's first, or else the table's baseline."""
    firsts = {row["group"]: row["name"] for row in reversed(rows) if "group" in row}
    return {row["name"]: firsts.get(row.get("group"), baseline) for row in rows}


def completed(spec: Spec, name: str, where: object, axes: grids.Axes | None = None) -> TableSpec:
    """`axes` are further lists of values, for all rows."""
    with expecting(where, _LAYOUT):
        for key in ("metrics", "rows", "claims", "figures", "sizes", "demo_sizes"):
            if not isinstance(spec.get(key) or [], list):
                raise TypeError(f"`{key}` must be a list")
        rows = [{"average": [{}], "paper": {}} | row | {"name": str(row["name"])} for row in spec["rows"]]
        spec = spec | {"rows": rows, "baseline": str(spec.get("baseline", rows[0]["name"]))}
        if len({row["name"] for row in rows}) < len(rows):
            raise ValueError("two rows have the same name")
        spec = grids.expanded(spec, baselines(rows, spec["baseline"]), where, axes)
        grid = spec.pop("grid", False)
        rows = spec["rows"]
        for row in rows:
            row["set"] = _used(row.get("use", []), where) | checked(row.get("set", {}), where)
            row["average"] = [checked(values, where) for values in row["average"]]
        compare_on = "saving" if spec.get("kind") == "regression" else spec["metrics"][0]
        spec = {"kind": "scores", "split": "test", "seeds": 3, "first_seed": 0, "compare_on": compare_on} | spec
        spec |= {"title": str(spec.get("title", name))}
        spec |= {"set": checked(spec.get("set", {}), where), "config": str(spec["config"])}
        against = baselines(rows, spec["baseline"])
        defaults = {"metric": spec["compare_on"], "expect": "higher"}
        claims = [
            defaults | {"against": against.get(str(claim["row"]), spec["baseline"]), "claim": claim["claim"]} | claim
            for claim in spec.get("claims") or ()
        ]
        spec |= {"claims": [{k: str(v) for k, v in c.items()} for c in claims], "figures": spec.get("figures") or []}
        _check(spec, where)
    return cast(TableSpec, spec | {"name": name} | ({"grid": True} if grid else {}))


def load(name: str, axes: grids.Axes | None = None) -> TableSpec:
    path = locate(name, TABLES)
    if path.stem.lower() in _RESERVED:
        raise UserError(f"{path}: the report has a file of its own named {path.stem}. Rename the table.")
    return completed(_read(path), path.stem, path, axes)


def _controls(name: str, values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each control differs from its curriculum in the order alone, or in the noise's schedule."""
    difficulty = values.get("difficulty", "none")
    controls = {}
    if difficulty not in ("none", "random", "self_paced") and not values.get("reverse"):
        controls[f"{name}, reversed"] = values | {"selection": "hard", "reverse": True}
    if difficulty not in ("none", "random"):
        controls[f"{name}, random order"] = values | {"selection": "hard", "reverse": False, "difficulty": "random"}
    elif values.get("noise") == "ramp":
        controls[f"{name}, fixed noise"] = values | {"noise": "fixed"}
    return controls


def _varied(name: str, values: Overrides, tried: Mapping[str, Overrides], axes: grids.Axes) -> grids.Axes:
    """Vanilla takes none of a curriculum's lists, and a control none for the keys that make it one."""
    if name == "vanilla":
        return {}
    curriculum = tried.get(name) or tried[name.rpartition(", ")[0]]
    return {key: choices for key, choices in axes.items() if values.get(key) == curriculum.get(key)}


def comparison(
    config_file: str, config: Config, kind: str, chosen: Sequence[str], axes: grids.Axes | None = None
) -> TableSpec:
    """The table that asks whether these curricula help: each beside vanilla and its controls.

    A list for a curriculum's key repeats the curricula. Any other list repeats vanilla too, which is then tuned alike.
    """
    varied = {name: values for name, values in (axes or {}).items() if name in (*CURRICULUM_KEYS, "ramp_epochs")}
    shared = {name: values for name, values in (axes or {}).items() if name not in varied}
    if config.model == FLOOR:
        raise UserError(f"model={FLOOR} trains nothing, so no curriculum can change it. Every comparison shows it.")
    choice = ("difficulty", "level", "selection", "reverse", "pacing", "noise", "dropout_ramp")
    used = {key for name in chosen for key in _used(name.split("+"), "--compare")}  # such as mish
    plain = {name: getattr(Config, name) for name in (*choice, *sorted(used))}
    own = {name: getattr(config, name) for name in choice}
    tried = {"as configured": own} if not chosen and own != plain else {}
    for name in chosen or ([] if tried else ["concreteness"]):
        tried[name] = plain | _used(name.split("+"), "--compare")
    rows = {"vanilla": plain} | tried
    for name, values in tried.items():
        rows |= {label: control for label, control in _controls(name, values).items() if control not in rows.values()}
    metrics = {
        "image": ["cider", "bleu4", "meteor", "rouge_l"],
        "pose": ["bleu4", "cider"],
        "video": ["cider_mart", "bleu4_mart", "meteor_mart", "rouge_l_mart", "div2", "re4"],
    }
    if config.recall:
        metrics["pose"].append("pair_recall")
    if config.retrieval:
        metrics["pose"] += ["hit20", "mean_rank"]
    spec = {
        "title": f"Does a curriculum help {Path(config_file).stem}?",
        "config": config_file,
        "metrics": metrics[kind],
        "rows": [{"name": name, "set": values | _varied(name, values, tried, varied)} for name, values in rows.items()],
        "figures": ["effects", "curves"],
        "floor": True,
        "claims": [{"claim": f"{name} beats vanilla", "row": name} for name in rows if name != "vanilla"],
    }
    return completed(spec, f"compare_{Path(config_file).stem}", "--compare", shared)

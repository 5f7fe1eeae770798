"""A table is data: this reads its YAML and lists the runs behind each line. docs/extending.md has the format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from easyfirst import scoring
from easyfirst.config import CONFIGS, Config, checked, load_config, locate
from easyfirst.dataset import Dataset, is_prepared
from easyfirst.errors import UserError, unknown
from easyfirst.files import expecting, read_yaml
from easyfirst.readers.words import find_norms
from easyfirst.runs import run_name

FORMAT = 1
TABLES = CONFIGS / "tables"
_TABLE_KEYS = (
    "base", "title", "kind", "config", "set", "split", "metrics", "compare_on", "baseline", "rows", "claims", "note",
    "quotes", "paper_metrics", "sizes", "demo_sizes", "saving_at", "seeds", "first_seed", "figures",
)  # fmt: skip
_ROW_KEYS = (
    "name",
    "use",
    "set",
    "config",
    "average",
    "seeds",
    "note",
    "paper",
    "paper_metrics",
    "quoted",
    "subsets_only",
)
_CLAIM_KEYS = ("claim", "row", "against", "metric", "expect")
REGRESSION = ["a", "b", "r", "saving", "saving_without_intercepts"]
METRICS = [
    *(name + tokens for tokens in ("", "_mart", "_vltint") for name in scoring.METRICS), "div2", "re4", "early_bleu1",
    "early_bleu4", "hit20", "mean_rank", "pair_recall", "verb_recall", "noun_recall", "opposites", *REGRESSION,
]  # fmt: skip
Spec = dict[str, Any]


def bundled() -> list[str]:
    return sorted(file.stem for file in TABLES.glob("*.yaml"))


def presets() -> dict[str, dict[str, Any]]:
    """The named sets of overrides that rows and `sweep.py --compare` use."""
    return read_yaml(CONFIGS / "presets" / "curricula.yaml")


def _one_of(what: str, value: object, choices: Sequence[object], where: object) -> None:
    if value not in choices:
        raise UserError(f"{where}: {unknown(what, value, choices)}")


def _read(path: Path, below: tuple[Path, ...] = ()) -> Spec:
    if path.resolve() in below:
        raise UserError(f"{path} is its own base. Give it another name or another base.")
    spec = read_yaml(path)
    with expecting(path, "`rows`, a list of mappings"):
        for part in (spec, *spec.get("rows", ())):
            if "config" in part:
                part["config"] = str(locate(part["config"], beside=path.parent if path.parent != TABLES else CONFIGS))
    base = _read(locate(spec["base"], TABLES, path.parent), (*below, path.resolve())) if "base" in spec else {}
    return base | spec


def completed(spec: Spec, name: str, where: object) -> Spec:
    """Check a table's description and fill in its defaults."""
    with expecting(where, "`config`, `metrics`, and `rows` that each have a `name`; docs/extending.md has an example"):
        rows = [row | {"name": str(row["name"])} for row in spec["rows"]]
        names, _ = [row["name"] for row in rows], spec["config"]
        defaults = {"title": name, "kind": "scores", "split": "test", "baseline": names[0], "claims": [], "figures": []}
        spec = defaults | {"compare_on": (spec["metrics"] + [])[0]} | spec | {"rows": rows}
        for part, keys in [
            (spec, _TABLE_KEYS),
            *((r, _ROW_KEYS) for r in rows),
            *((c, _CLAIM_KEYS) for c in spec["claims"]),
        ]:
            for given in part:
                _one_of("key", given, keys, where)
        if len(set(names)) < len(names):
            raise UserError(f"{where}: two rows have the same name.")
        for metric in (
            *spec["metrics"],
            spec["compare_on"],
            *(claim.get("metric", "cider") for claim in spec["claims"]),
        ):
            if "/" not in metric:  # a pair of opposites
                _one_of("metric", metric, METRICS, where)
        _one_of("kind", spec["kind"], ("scores", "regression", "words"), where)
        _one_of("split", spec["split"], ("val", "test"), where)
        _one_of("baseline row", spec["baseline"], names, where)
        for figure in spec["figures"]:
            _one_of("figure", figure, ("curves", "sizes", "effects", "ramps", "paragraphs"), where)
        defaults = {"against": spec["baseline"], "metric": spec["compare_on"], "expect": "higher"}
        spec["claims"] = [defaults | claim | {"claim": str(claim["claim"])} for claim in spec["claims"]]
        for claim in spec["claims"]:
            _one_of("expectation", claim["expect"], ("higher", "lower"), where)
            for side in ("row", "against"):
                _one_of("row", claim[side], names, where)
    return spec | {"name": name}


def load(name: str) -> Spec:
    path = locate(name, TABLES)
    return completed(_read(path), path.stem, path)


def comparison(config_file: str, config: Config, kind: str, chosen: Sequence[str]) -> Spec:
    """The table that asks whether these curricula help: each beside vanilla and its random and reversed controls."""
    defaults, own = Config(), {k: v for k, v in config.plain().items() if v != config.vanilla().plain()[k]}
    choice = ("difficulty", "level", "selection", "reverse", "pacing", "noise", "dropout_ramp")
    plain = {name: getattr(defaults, name) for name in choice}
    tried = {name: _overrides({"use": name.split("+")}, "--compare") for name in chosen}
    if not tried:
        tried = (
            {"as configured": own}
            if any(name in own for name in choice)
            else {"concreteness": presets()["concreteness"]}
        )
    controls: dict[str, dict[str, Any]] = {}
    for name, values in tried.items():
        level = {"level": values.get("level", "word")}
        if values.get("difficulty", "none") not in ("none", "random", "self_paced") and not values.get("reverse"):
            controls[f"{name}, reversed"] = values | {"reverse": True, "selection": "hard"}
        if values.get("difficulty", "none") not in ("none", "random"):
            controls["random" + ", by sentence" * (level["level"] == "sentence")] = level | {"difficulty": "random"}
        elif values.get("noise") == "ramp":
            controls[f"{name}, fixed noise"] = values | {"noise": "fixed"}
    rows: dict[str, dict[str, Any]] = (
        {"vanilla": {}} | tried | {name: values for name, values in controls.items() if values not in tried.values()}
    )
    metrics = {
        "image": ["cider", "bleu4", "meteor", "rouge_l"],
        "pose": ["bleu4", "cider", *["pair_recall"] * config.recall, *["hit20", "mean_rank"] * config.retrieval],
        "video": ["cider_mart", "bleu4_mart", "meteor_mart", "rouge_l_mart", "div2", "re4"],
    }[kind]
    spec = {
        "title": f"Does a curriculum help {Path(config_file).stem}?",
        "config": config_file,
        "metrics": metrics,
        "rows": [{"name": name, "set": plain | values} for name, values in rows.items()],
        "figures": ["effects", "curves"],
        "claims": [{"claim": f"{name} beats vanilla", "row": name} for name in rows if name != "vanilla"],
    }
    return completed(spec, f"compare_{Path(config_file).stem}", "--compare")


def _overrides(row: Mapping[str, Any], where: str) -> dict[str, Any]:
    known, values, used = presets(), dict[str, Any](), row.get("use", [])
    for name in [used] if isinstance(used, str) else used:
        _one_of("curriculum", name, list(known), where)
        values |= known[name]
    return values | checked(row.get("set", {}), where)


def base_config(spec: Spec, overrides: Mapping[str, Any], demo: bool) -> Config:
    return load_config(spec["config"], checked(spec.get("set", {}), spec["name"]) | dict(overrides), demo)


@dataclass
class Plan:
    """A table with its runs named. `stored` is all that rebuilding it needs besides those runs' scores."""

    folder: Path
    stored: dict[str, Any]
    configs: dict[str, Config] = field(default_factory=dict)


def plan(
    spec: Spec,
    results: Path,
    overrides: Mapping[str, Any],
    seeds: int | None,
    demo: bool,
    open_data: Callable[[str], Dataset],
) -> Plan:
    """`overrides` apply to every row, except where the row sets the same key."""
    dataset = open_data(base_config(spec, overrides, demo).data)
    split = spec["split"] if dataset.existing([spec["split"]]) else "val"
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no validation split, and a table needs one. Give it more items.")
    quoting = spec.get("quotes") == dataset.description["source"]
    notes = [
        "Demo data: generated scenes and tiny models. These numbers say nothing about the papers." * dataset.demo,
        spec.get("note", ""),
        dataset.description["note"],
        "The validation split both picks the checkpoints and is reported." * (split == "val"),
        f"Settings changed for all rows: {', '.join(changed)}." if (changed := _changed(overrides)) else "",
    ]
    kept = ("name", "title", "kind", "metrics", "compare_on", "baseline", "claims", "figures")
    stored: Spec = {name: spec[name] for name in kept} | {
        "format": FORMAT,
        "split": split,
        "data": "demo" if dataset.demo else dataset.name,
        "lines": [],
        "problems": {},
        "notes": [note for note in notes if note],
        "saving_at": None if dataset.demo else spec.get("saving_at"),
    }
    result = Plan(results / stored["data"], stored)
    for at, size in enumerate(spec.get("demo_sizes" if dataset.demo else "sizes") or spec.get("sizes") or [None]):
        for row in spec["rows"]:
            if (row.get("subsets_only") and size == 0) or (row.get("quoted") and not quoting):
                continue
            size_shown = size if size != 0 else dataset.description["items"]["train"]
            line = {
                "row": row["name"],
                "size": size_shown,
                "note": row.get("note", ""),
                "runs": [],
                "paper": {},
                "reason": "",
            }
            stored["lines"].append(line)
            if quoting and "paper" in row:
                values = row["paper"][at] if size is not None and spec["kind"] == "scores" else row["paper"]
                names = row.get("paper_metrics") or spec.get("paper_metrics") or spec["metrics"]
                quoted = zip(names, values if isinstance(values, list) else [values], strict=True)
                line["paper"] = {name: value for name, value in quoted if value is not None}
            if row.get("quoted"):
                line["reason"] = "quoted, not rerun"
                continue
            where = f"{spec['name']}, row {row['name']}"
            values = checked(spec.get("set", {}), where) | dict(overrides) | _overrides(row, where)
            values |= {"splits": [split], "out": ""} | ({} if size is None else {"subset": size})
            variants = [
                load_config(row.get("config", spec["config"]), values | extra, demo)
                for extra in row.get("average", [{}])
            ]
            if reason := _obstacle(variants[0]):
                line["reason"] = reason
                continue
            first = variants[0].seed + spec.get("first_seed", 0)
            for seed in range(
                first, first + (seeds or (1 if dataset.demo else row.get("seeds") or spec.get("seeds", 3)))
            ):
                named = {run_name(c, open_data(c.data)): c for c in (replace(v, seed=seed) for v in variants)}
                result.configs |= named
                line["runs"].append(list(named))
    return result


def _changed(overrides: Mapping[str, Any]) -> list[str]:
    places = ("data", "out", "runs", "device", "threads", "splits", "checkpoint_seconds", "norms")
    return [f"{name}={value}" for name, value in overrides.items() if name not in places]


def _obstacle(config: Config) -> str:
    if not is_prepared(Path(config.data)):
        return f"there is no prepared dataset at {config.data}"
    try:
        if config.difficulty == "norms":
            find_norms(config.norms)
    except UserError as error:
        return str(error).rstrip(".")
    return ""

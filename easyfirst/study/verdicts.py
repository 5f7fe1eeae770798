"""The tables and verdicts that follow from a results folder's plans and scores."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from easyfirst.errors import UserError, how_many
from easyfirst.io import Array, read_json
from easyfirst.runs.folder import Samples
from easyfirst.study import advice
from easyfirst.study.earlier import latest_fingerprint
from easyfirst.study.plans import PlanLine, StoredPlan
from easyfirst.study.statistics import Effect, EffectOfOneRun, default_margin, holm, replicates, verdict
from easyfirst.study.stored import RunRecord, read_stored
from easyfirst.study.table_specs import REGRESSION, Claim


@dataclass
class Cell:
    """One metric of one line. `values` has a row for each seed: the score, then the score on each resample."""

    seeds: list[int] = field(default_factory=list)
    values: Array = field(default_factory=lambda: np.zeros((0, 1)))
    reason: str = ""  # why a seed, or every seed, has no value
    items: str = ""  # what was scored, and when; cells compare only if this is equal
    references: str = ""  # and this, where both recorded it
    repeated: bool = False  # one run, which no seed changes, stands for every seed

    @property
    def n(self) -> int:
        return min(len(self.seeds), 1) if self.repeated else len(self.seeds)

    @property
    def mean(self) -> float | None:
        return float(self.values[:, 0].mean()) if self.seeds else None

    @property
    def deviation(self) -> float | None:
        return float(self.values[:, 0].std(ddof=1)) if self.n > 1 else None


@dataclass
class Line:
    row: str
    size: int | None
    note: str
    paper: dict[str, float]
    runs: list[list[str]]  # for each seed, the runs whose mean is its value
    cells: dict[str, Cell]
    against: str = ""  # the row that it is compared with; empty for a floor
    group: str = ""


@dataclass
class Comparison:
    effect: Effect
    p_holm: float


UNFINISHED = "a run has not finished"
_OTHER_ITEMS = "scored on different items, against different references or at different steps"
_OTHER_DATA = "This table comes from an earlier version of the data than this folder's last sweep used"

CLEARS = "clears"
WITHIN_NOISE = "within noise"
NOT_ABOVE = "does not clear"


@dataclass
class Clearance:
    """A trained line's score minus the floor's."""

    line: Line
    effect: Effect

    @property
    def outcome(self) -> str:
        if self.effect.mean <= 0:
            return NOT_ABOVE
        return CLEARS if self.effect.interval and self.effect.interval[0] > 0 else WITHIN_NOISE


@dataclass
class Verdict:
    table: str
    claim: Claim
    outcome: str
    comparison: Comparison | None
    advice: str


def _cost(record: RunRecord, metric: str) -> float | None:
    """Times include validation, and a second stage's include the first. None if the metric is not a recorded cost."""
    amounts = {
        "parameters": (record.get("setup", {}).get("parameters"), 1e6),
        "minutes": (record.get("seconds"), 60),
        "cpu_minutes": (record.get("cpu_seconds"), 60),
    }
    amount, unit = amounts.get(metric, (None, 1))
    return None if amount is None else amount / unit


def _cell(line: PlanLine, metric: str, plan: StoredPlan, records: dict[str, RunRecord]) -> Cell:
    cell = Cell(reason=line["reason"])
    rows = []
    counts = re.fullmatch(r"(.*bleu)(\d)(.*)", metric)
    for seed, names in enumerate(line["runs"]):
        found = []
        for name in names:
            scores = records[name].get("splits", {}).get(plan["split"])
            problem = plan["problems"].get(name, UNFINISHED)
            if problem != UNFINISHED or scores is None:  # stored scores outlive their run's folder
                cell.reason = problem
            elif (cost := _cost(records[name], metric)) is not None:
                found.append(replicates(cost))
            elif metric not in scores["values"]:
                cell.reason = scores["missing"].get(metric, f"these runs measure no {metric}")
            else:
                items = scores["items"].get(counts[1] + counts[3] if counts else metric)
                found.append(replicates(scores["values"][metric], items, int(counts[2]) if counts else 0))
                cell.references = scores.get("references", "")
                when = [records[name]["settings"].get(key) for key in ("stage1_epochs", "epochs")]
                cell.items = f"{scores['ids']} {when}" if metric.startswith("early_") else scores["ids"]
        if len(found) == len(names):
            cell.seeds.append(seed)
            rows.append(np.mean(found, 0))
    cell.values = np.array(rows)
    cell.repeated = all(names == line["runs"][0] for names in line["runs"])
    return cell


def _comparable(cells: Sequence[Cell]) -> bool:
    return len({cell.items for cell in cells}) == 1 and len({cell.references for cell in cells} - {""}) <= 1


def _paired(cells: Sequence[Cell]) -> tuple[list[int], list[Array]]:
    """The seeds that all these cells have, and each cell's values for them. No seeds, if they do not compare."""
    seeds = sorted(set.intersection(*(set(cell.seeds) for cell in cells))) if _comparable(cells) else []
    return seeds, [cell.values[[cell.seeds.index(seed) for seed in seeds]] for cell in cells]


def regression(sizes: Sequence[int], scores: Array, vanilla: Array, at: float) -> Array:
    """Fit score = a ln(size) + b to each column of (sizes, columns) scores. Returns the rows of REGRESSION.

    A saving is the percentage of `at` items that the fit can spare and still reach vanilla's fit at `at`.
    """
    x = np.log(np.array(sizes, float))
    a, b = np.polyfit(x, scores, 1)
    a0, b0 = np.polyfit(x, vanilla, 1)
    needed = np.stack([a0 * math.log(at) + b0 - b, a0 * math.log(at)]) / np.maximum(a, 1e-9)
    savings = 100 * (1 - np.exp(np.minimum(needed - math.log(at), 10)))
    return np.stack([a, b, a * x.std() / np.maximum(scores.std(0), 1e-12), *savings])


def _regression_line(own: list[Line], baseline: list[Line], metric: str, at: float) -> Line:
    """The fit to the mean over seeds. Each seed's value is a jackknife pseudo-value, centred on that fit."""
    cells = [line.cells[metric] for line in own + baseline]
    sizes = [line.size or 1 for line in own]
    seeds, values = _paired(cells)
    reason = next((cell.reason for cell in cells if cell.reason), "")
    empty = {name: Cell(reason=reason) for name in REGRESSION}
    line = Line(own[0].row, None, own[0].note, own[0].paper, [], empty, own[0].against)
    if seeds:
        stacked = np.stack(values, 1)
        n = len(seeds)

        def fit(subset: Array) -> Array:
            mean = subset.mean(0)
            return regression(sizes, mean[: len(own)], mean[len(own) :], at)

        without = np.stack([fit(np.delete(stacked, i, 0) if n > 1 else stacked) for i in range(n)])
        pseudo = fit(stacked) + (n - 1) * (without.mean(0) - without)
        for i, name in enumerate(REGRESSION):
            flat = name.startswith("saving") and pseudo[:, 0, 0].mean() <= 0
            fitted = Cell(seeds, pseudo[:, i], reason, repeated=cells[0].repeated)
            line.cells[name] = Cell(reason="the score does not rise with the data") if flat else fitted
    return line


class Table:
    """A stored plan, filled from the stored scores."""

    def __init__(self, folder: Path, plan: StoredPlan) -> None:
        self.folder = folder
        self.plan = plan
        self.name = plan["name"]
        self.title = plan["title"]
        names = {name for line in plan["lines"] for seed in line["runs"] for name in seed}
        self.records: dict[str, RunRecord] = {
            name: read_stored(folder / "scores" / f"{name}.json") for name in sorted(names)
        }
        fitted = plan["kind"] == "regression"
        compared = [] if fitted else [plan["compare_on"], *(claim["metric"] for claim in plan["claims"])]
        self.floor_row = plan["floor"]["row"] if "floor" in plan else None
        self.floor_metric = plan["floor"]["metric"] if "floor" in plan else ""
        self.floor_rows = {self.floor_row, *(entry.get("floor") for entry in plan["lines"])} - {None}
        self.measured: list[Line] = []  # as planned; a regression's `lines` are fits to these
        for entry in plan["lines"]:
            cells = {metric: _cell(entry, metric, plan, self.records) for metric in {*plan["metrics"], *compared}}
            line = Line(entry["row"], entry["size"], entry["note"], entry["paper"], entry["runs"], cells)
            line.against = "" if line.row in self.floor_rows else entry.get("against", plan["baseline"])
            line.group = entry.get("group", "")
            self.measured.append(line)
        self.lines = self.measured
        self.metrics = plan["metrics"]
        self.notes = list(plan["notes"])
        if fitted:
            rows = {line.row: self.row(line.row) for line in self.lines}
            metric = plan["metrics"][0]
            baseline = rows[plan["baseline"]]
            at = plan["saving_at"] or baseline[len(baseline) // 2].size or 1
            self.lines = [_regression_line(own, baseline, metric, at) for own in rows.values()]
            for line in self.row(self.floor_row or ""):
                line.cells |= {name: Cell(reason="only a trained row can save data") for name in REGRESSION[3:]}
            self.metrics = REGRESSION
            self.notes.append(f"Fits of {metric} = a ln(items) + b. Savings are percentages of {at:,} items.")
        scored = [r["splits"][plan["split"]] for r in self.records.values() if plan["split"] in r.get("splits", {})]
        absent = max((scores["references_without_prediction"] for scores in scored), default=0)
        if absent:
            self.notes.append(f"{absent} reference videos have no prediction and count as empty.")
        empty = [scores["empty_predictions"] for scores in scored if scores.get("empty_predictions")]
        if empty:
            self.notes.append(
                f"{how_many(len(empty), 'run')} had empty predictions, up to {max(empty)} each. A model that has "
                "trained too little gives those, above all with beam search."
            )
        self.signatures = sorted({scores["signature"] for scores in scored})
        fingerprints = {record["settings"].get("data") for record in self.records.values() if record} - {None}
        fingerprints |= {plan["fingerprint"]} if "fingerprint" in plan else set()
        self.outdated = bool(fingerprints) and latest_fingerprint(folder) not in (None, *fingerprints)
        if self.outdated:
            self.notes.insert(0, f"{_OTHER_DATA}.")
        self.twins = {entry["row"]: entry["same_as"] for entry in plan["lines"] if "same_as" in entry}
        self._compare()
        self.clearances = self._clearances()

    @property
    def trained(self) -> list[Line]:
        """The measured lines without the floor's."""
        return [line for line in self.measured if line.row not in self.floor_rows]

    @property
    def grouped(self) -> bool:
        return any(line.group for line in self.lines)

    def margin(self, metric: str) -> float:
        return self.plan.get("margins", {}).get(metric, default_margin(metric))

    def _clearances(self) -> list[Clearance]:
        floors = {(line.row, line.size): line for line in self.measured if line.row in self.floor_rows}
        found = []
        for line, entry in zip(self.measured, self.plan["lines"], strict=True):
            floor = floors.get((entry.get("floor", self.floor_row or ""), line.size))
            if line.row in self.floor_rows or not floor or entry.get("other_items"):
                continue
            seeds, values = _paired([line.cells[self.floor_metric], floor.cells[self.floor_metric]])
            if seeds:
                found.append(Clearance(line, Effect.of(values[0] - values[1])))
        return found

    def clearance(self, line: Line) -> Clearance | None:
        return next((found for found in self.clearances if found.line is line), None)

    def row(self, name: str) -> list[Line]:
        return [line for line in self.lines if line.row == name]

    def samples(self, line: Line) -> Samples:
        """Those of the line's first run, where this machine has them."""
        path = self.folder / "samples" / f"{line.runs[0][0]}.json" if line.runs else None
        return read_json(path) if path and path.exists() else {}

    def _alike(self, row: str, other: str) -> bool:
        return self.twins.get(row, row) == self.twins.get(other, other)

    def obstacle(self, line: Line) -> str:
        """Why a line with scores shows no difference from its baseline, if the cause lies in what was scored."""
        lines = [line, *(other for other in self.row(line.against) if other.size == line.size)]
        cells = [each.cells[self.plan["compare_on"]] for each in lines]
        if all(cell.seeds for cell in cells) and not _comparable(cells):
            return f"not compared with {line.against}: {_OTHER_ITEMS}"
        return ""

    def _effect(self, row: str, against: str, metric: str, size: int | None) -> Effect | None:
        """The paired difference at one size or, for None, its mean over the sizes that both rows have."""
        theirs = {line.size: line.cells[metric] for line in self.row(against)}
        if self._alike(row, against):
            return None
        ours = [line for line in self.row(row) if size in (None, line.size) and line.size in theirs]
        cells = [cell for line in ours for cell in (line.cells[metric], theirs[line.size])]
        seeds, values = _paired(cells) if cells else ([], [])
        kind = EffectOfOneRun if self.plan.get("given_files") and all(cell.n == 1 for cell in cells) else Effect
        return kind.of(np.mean(values[::2], 0) - np.mean(values[1::2], 0)) if seeds else None

    def _compare(self) -> None:
        """The rows' differences from the baseline and the claims are one family for Holm's correction.

        The floor is no hypothesis of the table, so it stays out of the family.
        """
        metric = self.plan["compare_on"]
        compared = [line for line in self.lines if line.against not in ("", line.row)]
        tests = [(line.row, line.against, metric, line.size) for line in compared]
        tests += [(claim["row"], claim["against"], claim["metric"], None) for claim in self.plan["claims"]]
        found = {test: self._effect(*test) for test in tests}
        effects = {test: effect for test, effect in found.items() if effect}
        adjusted = holm([effect.p for effect in effects.values()])
        self.comparisons = {test: Comparison(effects[test], p) for test, p in zip(effects, adjusted, strict=True)}

    def difference(self, line: Line) -> Comparison | None:
        return self.comparisons.get((line.row, line.against, self.plan["compare_on"], line.size))

    def _verdict(self, claim: Claim) -> Verdict:
        comparison = self.comparisons.get((claim["row"], claim["against"], claim["metric"], None))
        if comparison is None:
            reasons = (
                line.cells[claim["metric"]].reason for line in self.row(claim["row"]) + self.row(claim["against"])
            )
            reason = next(filter(None, reasons), f"the rows were {_OTHER_ITEMS}")
            if self._alike(claim["row"], claim["against"]):
                alike = "have the same predictions" if self.plan.get("given_files") else "train alike"
                reason = f"the two rows {alike}, so there is nothing to compare"
            return Verdict(self.name, claim, "inconclusive", None, f"no result: {reason}")
        sign = 1 if claim["expect"] == "higher" else -1
        outcome = verdict(comparison.effect, comparison.p_holm, sign, self.margin(claim["metric"]))
        alone = advice.ONE_FILE if self.plan.get("given_files") else advice.ONE_SEED
        return Verdict(self.name, claim, outcome, comparison, alone if comparison.effect.n < 2 else "")

    def verdicts(self) -> list[Verdict]:
        verdicts = [self._verdict(claim) for claim in self.plan["claims"]]
        unsettled = [
            (found, found.comparison.effect)
            for found in verdicts
            if found.outcome == "inconclusive" and found.comparison and found.comparison.effect.n > 1
        ]
        groups = {line.row: line.group for line in self.lines}

        def kind(claim: Claim) -> tuple[str, str]:
            return claim["metric"], groups.get(claim["row"], "")

        for found, effect in unsettled:
            peers = [peer for other, peer in unsettled if kind(other.claim) == kind(found.claim)]
            typical = advice.pooled(effect, peers)
            found.advice = advice.seed_advice(typical, len(self.comparisons), self.margin(found.claim["metric"]))
        for found in verdicts if self.plan.get("given_files") else ():
            counts = {
                row: self.row(row)[0].cells[found.claim["metric"]].n
                for row in (found.claim["row"], found.claim["against"])
            }
            if min(counts.values()) == 1 < max(counts.values()):
                found.advice = f"about the one file of {min(counts, key=counts.__getitem__)}, whose seeds are left out"
        for found in verdicts if self.outdated else ():
            found.advice = "; ".join(filter(None, [_OTHER_DATA, found.advice]))
        return verdicts

    def outcome(self, line: Line) -> str:
        """The verdict on the claim, if the table makes one, about the difference that this line shows."""
        shown = (line.row, line.against, self.plan["compare_on"])
        claims = [claim for claim in self.plan["claims"] if (claim["row"], claim["against"], claim["metric"]) == shown]
        return self._verdict(claims[0]).outcome if claims and line.size is None else ""


def load_tables(folder: Path) -> list[Table]:
    files = sorted((folder / "plans").glob("*.json"))
    if not files:
        raise UserError(f"{folder} holds no stored table. Give a folder such as results/flickr8k.")
    return [Table(folder, read_stored(file)) for file in files]

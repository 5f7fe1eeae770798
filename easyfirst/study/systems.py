"""Anyone's prediction files as a stored table: a row for each system, and a seed for each file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from easyfirst.data.readers.predictions import References, Texts
from easyfirst.errors import UserError, log, unknown
from easyfirst.io import digest, write_json
from easyfirst.metrics.predictions import read_matched, read_told, score
from easyfirst.metrics.registry import TEXT_METRICS
from easyfirst.metrics.reported import Scorer
from easyfirst.metrics.tokenisation import PROTOCOLS
from easyfirst.study.earlier import write_plan
from easyfirst.study.plans import FORMAT, PlanLine, StoredPlan
from easyfirst.study.table_specs import Claim

NAME = "compare_systems"
Systems = Mapping[str, Sequence[Path]]


class File(NamedTuple):
    predictions: Texts  # under the references' ids
    video: bool
    unmatched: int


def _read(systems: Systems, references: References) -> dict[Path, File]:
    if len(systems) < 2:
        raise UserError("a comparison needs two or more systems, of which the first is the baseline.")
    files = {}
    for name, paths in systems.items():
        if not paths or name.lower().endswith(".json"):
            raise UserError(
                f"the system {name!r} needs a name and then its files, as in --system base a0.json a1.json."
            )
        if len({path.resolve() for path in paths}) < len(paths):
            raise UserError(f"the system {name!r} lists one file twice. Each file stands for a seed.")
        for path in paths:
            matched, found = read_matched(path, references)
            files[path] = File(matched, found.video, len(found.sentences) - len(matched))
    return files


def _check_same_images(files: Mapping[Path, File]) -> None:
    """An image without a prediction is not scored, so files of different images would not compare."""
    fullest = max(files, key=lambda path: len(files[path].predictions))
    for path, file in files.items():
        lacking = sorted(files[fullest].predictions.keys() - file.predictions.keys())
        if lacking:
            raise UserError(
                f"{path} has no prediction for {len(lacking)} images that {fullest} has (first: {lacking[0]}). "
                "Give every file the same images."
            )


def _line(system: str, names: list[str], files: list[File]) -> PlanLine:
    notes = []
    if len(set(names)) < len(names):
        notes.append(f"{len(names) - len(set(names))} of its files repeat another's predictions, and count once.")
    unmatched = max(file.unmatched for file in files)
    if unmatched:
        notes.append(f"{unmatched} predictions of a file have no reference, and are left out.")
    runs = [[name] for name in dict.fromkeys(names)]
    return PlanLine(row=system, size=None, note=" ".join(notes), paper={}, runs=runs, reason="")


def _what_is_left_out(lines: list[PlanLine]) -> list[str]:
    """A system of one file stands beside each seed of the others, as a floor does."""
    single = [line for line in lines if len(line["runs"]) == 1]
    seeds = max(len(line["runs"]) for line in lines)
    for line in single:
        line["runs"] *= seeds
    if not single:
        return []
    return [
        f"One file each for {', '.join(line['row'] for line in single)}: the intervals cover the choice of test items, "
        "and leave out how much training those systems again, with another seed, would change their scores."
    ]


def store(
    systems: Systems, references: Sequence[Path], folder: Path, protocol: str | None, metric: str, margin: float | None
) -> StoredPlan:
    """Score every file into a results folder, and write the table's plan there."""
    if protocol not in (None, *PROTOCOLS):
        raise unknown("protocol", protocol, PROTOCOLS)
    if margin is not None and not 0 < margin < math.inf:
        raise UserError("the margin must be a number above 0.")
    theirs = read_told(references)
    files = _read(systems, theirs)
    protocol = protocol or ("mart" if theirs.starts or any(file.video for file in files.values()) else "coco")
    diversity = [] if protocol == "coco" else ["div2", "re4"]
    if metric not in (*TEXT_METRICS, *diversity):
        raise unknown("metric", metric, [*TEXT_METRICS, *diversity])
    notes = []
    if protocol == "coco":
        _check_same_images(files)
        covered = next(iter(files.values())).predictions
        if len(covered) < len(theirs.texts):
            notes.append(f"{len(theirs.texts) - len(covered)} reference images have no prediction and are not scored.")
        theirs.texts = {name: texts for name, texts in theirs.texts.items() if name in covered}

    against = digest(list(theirs.texts.items()))
    names = {path: f"file-{digest(file.predictions, against, protocol)[:12]}" for path, file in files.items()}
    with Scorer() as scorer:
        for n, (name, path) in enumerate({name: path for path, name in names.items()}.items(), 1):
            log(f"[{n}/{len(set(names.values()))}] {path}")
            scores, facts = score(files[path].predictions, theirs.texts, [protocol], scorer)
            if metric in scores.missing:
                raise UserError(f"there is no {metric} to compare on: {scores.missing[metric]}.")
            facts["predictions_without_reference"] = files[path].unmatched
            split = asdict(scores) | dict(facts) | {"ids": digest(list(theirs.texts)), "references": against}
            record = {
                "format": FORMAT,
                "settings": {"file": path.name},
                "concreteness": None,
                "splits": {"test": split},
            }
            write_json(folder / "scores" / f"{name}.json", record, None)

    lines = [_line(name, [names[p] for p in paths], [files[p] for p in paths]) for name, paths in systems.items()]
    notes += _what_is_left_out(lines)
    for line in lines:
        twin = next(other for other in lines if sorted(other["runs"]) == sorted(line["runs"]))
        if twin is not line:
            line["note"] = f"{line['note']} Its predictions are those of {twin['row']}.".strip()
    baseline, *others = systems
    expect = "lower" if metric == "re4" else "higher"
    plan = StoredPlan(
        name=NAME,
        title=f"{', '.join(others)} against {baseline}",
        kind="scores",
        metrics=list(dict.fromkeys([metric, "cider", "bleu4", "meteor", "rouge_l", *diversity])),
        compare_on=metric,
        baseline=baseline,
        claims=[
            Claim(claim=f"{name} beats {baseline}", row=name, against=baseline, metric=metric, expect=expect)
            for name in others
        ],
        figures=["effects"],
        format=FORMAT,
        split="test",
        data=references[0].stem,
        notes=notes,
        saving_at=None,
        lines=lines,
        problems={},
        margins={metric: margin} if margin else {},
        given_files=True,
    )
    write_plan(folder, plan)
    return plan

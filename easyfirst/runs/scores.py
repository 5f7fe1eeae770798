"""Scoring a run's decoded splits, once, and showing the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NotRequired

import numpy as np

from easyfirst.data import language
from easyfirst.data.dataset import Dataset
from easyfirst.data.readers.predictions import read_predictions
from easyfirst.data.text import tokenise
from easyfirst.io import digest, locked, read_json, write_json
from easyfirst.metrics import Scorer, Scores
from easyfirst.metrics.bleu import bleu
from easyfirst.metrics.predictions import Coverage, score, show
from easyfirst.metrics.recall import recall
from easyfirst.runs.folder import Run

RECALLS = ("pair_recall", "verb_recall", "noun_recall")


class SplitScores(Coverage):
    """A run's scores on one split, as stored. The first four are the fields of Scores."""

    values: dict[str, float]
    items: dict[str, list[Any]]
    missing: dict[str, str]
    retry: bool
    ids: str  # a digest of the scored items' ids
    references: NotRequired[str]  # and one of their references


def _score_split(run: Run, dataset: Dataset, split: str, scorer: Scorer) -> SplitScores:
    config = run.config()
    records = {str(dataset.record(item)["id"]): item for item in dataset.split(split)}
    references = {name: dataset.references(item) for name, item in records.items()}
    if dataset.kind == "video":  # in one order, and with the videos that lack features, whatever the features
        references = dict(sorted((references | dataset.absent.get(split, {})).items()))
    predictions, _ = read_predictions(run.predictions(split))
    scores, facts = score(predictions, references, ("mart", "vltint") if dataset.kind == "video" else ("coco",), scorer)
    scores.merge(Scores(**read_json(run.measures(split))))
    if config.recall and not language.available():
        scores.fail(RECALLS, language.MISSING)
    elif config.recall:
        captions = [dataset.record(item)["captions"] for item in records.values()]
        for name, items in recall([predictions[name][0] for name in records], captions).items():
            scores.add(name, items, why="no reference has a verb with a body part")
    early = read_json(run.trained).get("early")  # the floor has no early steps
    if early:
        scores.items["early_bleu"] = early
        scores.values |= {f"early_bleu{n}": float(bleu(np.array(early), np.ones(len(early)), n)) for n in (1, 4)}
    return SplitScores(
        values=scores.values,
        items=scores.items,
        missing=scores.missing,
        retry=scores.retry,
        **facts,
        ids=digest(list(references)),
        references=digest([sorted(tokenise(text) for text in texts) for texts in references.values()]),
    )


def _metrics_file(run: Run, statistics: dict[str, SplitScores], demo: bool) -> dict[str, Any]:
    """metrics.json. A video's plain keys are those of the `mart` tokenisation."""
    metrics: dict[str, Any] = {}
    for split, found in statistics.items():
        values = found["values"] | dict.fromkeys(found["missing"])
        plain = {name.removesuffix("_mart"): value for name, value in values.items() if name.endswith("_mart")}
        metrics[split] = plain | values
    for fact in ("signature", "missing", "references_without_prediction"):
        metrics[fact] = {split: found.get(fact) for split, found in statistics.items()}
    training = read_json(run.trained)
    return metrics | {name: training[name] for name in ("versions", "commit", "hardware", "best_step")} | {"demo": demo}


def score_run(run: Run, dataset: Dataset, splits: Sequence[str], scorer: Scorer) -> dict[str, SplitScores]:
    """Score those of the splits that are not scored yet, and return the run's statistics, by split."""
    with locked(run.lock):
        statistics = read_json(run.statistics) if run.statistics.exists() else {}
        todo = [split for split in splits if split not in statistics or statistics[split]["retry"]]
        if todo or not run.metrics.exists():
            statistics |= {split: _score_split(run, dataset, split, scorer) for split in todo}
            write_json(run.metrics, _metrics_file(run, statistics, dataset.demo))
            write_json(run.statistics, statistics, None)
    return statistics


def show_run(statistics: dict[str, SplitScores], splits: Sequence[str], demo: bool) -> str:
    return "\n".join(
        show(
            f"{split} (demo)" if demo else split,
            found["values"],
            found["missing"],
            found["references_without_prediction"],
            found.get("empty_predictions", 0),
        )
        for split, found in statistics.items()
        if split in splits
    )

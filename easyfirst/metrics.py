"""Scoring a run's decoded splits, or a predictions file, and showing the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst import language
from easyfirst.dataset import Dataset
from easyfirst.files import digest, locked, read_json, write_json
from easyfirst.readers.predictions import match, read_predictions, read_references
from easyfirst.runs import Run
from easyfirst.scoring import Scorer, Scores, diversity, signature
from easyfirst.statistics import bleu

RECALLS = ("pair_recall", "verb_recall", "noun_recall")


def score(
    predictions: dict[str, list[str]], references: dict[str, list[str]], protocols: Sequence[str], scorer: Scorer
) -> tuple[Scores, dict[str, Any]]:
    """Under `coco`, the images that have a prediction. Otherwise every reference video, a missing one as empty."""
    video = protocols[0] != "coco"
    matched = match(predictions, references)
    ids = [name for name in references if video or name in matched]
    texts, theirs, scores = (
        [" ".join(matched.get(name, ())) for name in ids],
        [references[name] for name in ids],
        Scores(),
    )
    for protocol in protocols:
        scores.merge(scorer(texts, theirs, protocol), f"_{protocol}" if len(protocols) > 1 else "")
    if video:
        scores.merge(diversity([matched.get(name) for name in ids]))
    return scores, {
        "signature": signature("+".join(protocols), theirs),
        "scored": len(ids),
        "references_without_prediction": len(references) - len(matched),
        "predictions_without_reference": len(predictions) - len(matched),
    }


def score_files(predictions: Path, references: Sequence[Path], protocol: str | None) -> dict[str, Any]:
    found, video = read_predictions(predictions)
    with Scorer() as scorer:
        scores, facts = score(found, read_references(references), [protocol or ("mart" if video else "coco")], scorer)
    return scores.values | dict.fromkeys(scores.missing) | facts | {"missing": scores.missing}


def _score_split(run: Run, dataset: Dataset, split: str, scorer: Scorer) -> dict[str, Any]:
    config, records = run.config(), {str(dataset.record(item)["id"]): item for item in dataset.split(split)}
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
        for name, items in language.recall([predictions[name][0] for name in records], captions).items():
            scores.add(name, items, why="no reference has a verb with a body part")
    early = read_json(run.trained).get("early")  # the floor has no early steps
    if early:
        scores.items["early_bleu"] = early
        scores.values |= {f"early_bleu{n}": float(bleu(np.array(early), np.ones(len(early)), n)) for n in (1, 4)}
    return asdict(scores) | facts | {"ids": digest(list(references))}


def score_run(run: Run, dataset: Dataset, splits: Sequence[str], scorer: Scorer) -> dict[str, Any]:
    """Score those of the splits that are not scored yet, and return the run's statistics, by split."""
    with locked(run.lock):
        statistics = read_json(run.statistics) if run.statistics.exists() else {}
        todo = [split for split in splits if split not in statistics or statistics[split]["retry"]]
        if todo or not run.metrics.exists():
            statistics |= {split: _score_split(run, dataset, split, scorer) for split in todo}
            training, metrics = read_json(run.trained), dict[str, Any]()
            for split, found in statistics.items():
                values = found["values"] | dict.fromkeys(found["missing"])
                metrics[split] = {n.removesuffix("_mart"): v for n, v in values.items() if n.endswith("_mart")} | values
            for fact in ("signature", "missing", "references_without_prediction"):
                metrics[fact] = {split: found[fact] for split, found in statistics.items()}
            metrics |= {name: training[name] for name in ("versions", "commit", "hardware", "best_step")}
            write_json(run.metrics, metrics | {"demo": dataset.demo})
            write_json(run.statistics, statistics, None)
    return statistics


def show(label: str, values: dict[str, Any], missing: dict[str, str], unpredicted: int) -> str:
    """One line of scores for each tokenisation, then what is missing and why."""
    lines = []
    for suffix in ("_mart", "_vltint", ""):
        group = {name: value for name, value in values.items() if name.endswith(suffix) and isinstance(value, float)}
        values = {name: value for name, value in values.items() if name not in group}
        if shown := [f"{name} {value:.2f}" for name, value in group.items() if not name.startswith("early_")]:
            lines.append(f"{label}: " + "  ".join(shown))
    for reason in dict.fromkeys(missing.values()):
        lines.append(f"{label}: no {', '.join(name for name in missing if missing[name] == reason)}: {reason}")
    return "\n".join(lines + [f"{label}: {unpredicted} references had no prediction"] * bool(unpredicted))


def show_run(statistics: dict[str, Any], splits: Sequence[str], demo: bool) -> str:
    return "\n".join(
        show(
            f"{split} (demo)" if demo else split,
            found["values"],
            found["missing"],
            found["references_without_prediction"],
        )
        for split, found in statistics.items()
        if split in splits
    )

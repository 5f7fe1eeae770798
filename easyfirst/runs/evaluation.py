"""Scoring a stored run, which works whatever code trained it."""

from __future__ import annotations

import json
from pathlib import Path

from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, log
from easyfirst.io import locked, read_json
from easyfirst.metrics.reported import Scorer
from easyfirst.runs import code, leaks, reuse
from easyfirst.runs.decoding import decode
from easyfirst.runs.folder import Run
from easyfirst.runs.scores import score_run, show_run
from easyfirst.runs.splits import splits_of
from easyfirst.runs.summary import describe_score
from easyfirst.runs.trained_model import TrainedModel


def evaluate_run(
    folder: Path, split: str | None, data: str | None, model: str | None, device: str, as_json: bool
) -> str:
    """Decode and score one split with today's code, and return the text to print."""
    run = Run(folder)
    if run.config_file.exists() and not run.trained.exists():
        raise UserError(f"{run.folder} has not finished training. Repeat its train.py command.")
    config = run.config().replace(device=device)
    trained = TrainedModel.load(run, "cpu", model)  # which refuses a user's model that was not named
    dataset = Dataset(data or config.data.folder)
    if trained.data["fingerprint"] != dataset.fingerprint:
        raise UserError(f"{dataset.folder} is not the dataset that {run.folder} was trained on. Give that with --data.")
    if trained.seen is None:
        raise UserError(f"{run.folder}: {leaks.UNKNOWN}")
    splits = splits_of(config, dataset)
    split = split or ("test" if len(splits.test) else "val")
    if not splits.existing((split,)):
        raise UserError(f"{dataset.folder} has no {split} split.")
    for notice in filter(None, [splits.note, reuse.describe({"": code.changed(run.made_by(), config)})]):
        log(notice)
    with locked(run.lock):
        decode(run, config, dataset, (split,))
    with Scorer() as scorer:
        scores = score_run(run, config, dataset, (split,), scorer)
    stored = read_json(run.metrics)
    facts = {name: stored[name][split] for name in ("signature", "missing", "references_without_prediction")}
    result = stored[split] | facts | {"split": split, "demo": dataset.demo}
    if as_json:
        return json.dumps(result)
    return f"{show_run(scores, dataset.demo)}\n{describe_score(run, config, dataset, split, scores[split])}"

"""Scoring a stored run."""

from __future__ import annotations

import json
from pathlib import Path

from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, log
from easyfirst.io import locked, read_json
from easyfirst.metrics import Scorer
from easyfirst.runs.catalogue import entry
from easyfirst.runs.code import staleness
from easyfirst.runs.decoding import decode
from easyfirst.runs.folder import Run
from easyfirst.runs.scores import score_run, show_run


def evaluate_run(
    folder: Path, split: str | None, data: str | None, model: str | None, device: str, as_json: bool
) -> str:
    run = Run(folder)
    if model:
        entry(model)
    dataset = Dataset(data or run.config().data)
    if not run.trained.exists():
        raise UserError(f"{run.folder} has not finished training. Repeat its train.py command.")
    if read_json(run.folder / "identity.json")["data"] != dataset.fingerprint:
        raise UserError(f"{dataset.folder} is not the dataset that {run.folder} was trained on. Give that with --data.")
    split = split or ("test" if dataset.existing(["test"]) else "val")
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no {split} split.")
    stale = staleness({run.folder.name: run.made_by()})
    if stale:
        log(f"{stale} To train it again, add --fresh to its train.py command.")
    with locked(run.lock):
        decode(run, dataset, [split], device)
    with Scorer() as scorer:
        statistics = score_run(run, dataset, [split], scorer)
    stored = read_json(run.metrics)
    facts = {name: stored[name][split] for name in ("signature", "missing", "references_without_prediction")}
    result = stored[split] | facts | {"split": split, "demo": dataset.demo}
    return json.dumps(result) if as_json else show_run(statistics, [split], dataset.demo)

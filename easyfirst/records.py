"""What a results folder keeps of each run: enough to rebuild its tables without the data or the checkpoints."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from easyfirst.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.files import locked, read_json, write_json
from easyfirst.plans import FORMAT
from easyfirst.readers.predictions import read_predictions
from easyfirst.runs import Run

Record = dict[str, Any]


def read_stored(path: Path) -> Record:
    """A stored plan or a run's scores, or nothing if the file does not exist."""
    content = read_json(path) if path.exists() else {}
    if content and (version := content.get("format")) != FORMAT:
        raise UserError(f"{path} has format {version}, and this easyfirst reads format {FORMAT}. Update it.")
    return content


def _paragraphs(run: Run, dataset: Dataset, split: str, count: int = 4) -> dict[str, list[str]]:
    """The reference and the prediction of a few evenly spaced videos."""
    predictions, items = read_predictions(run.predictions(split))[0], dataset.split(split)
    chosen = {str(dataset.record(item)["id"]): item for item in items[:: max(1, len(items) // count)][:count]}
    return {name: [dataset.references(item)[0], " ".join(predictions[name])] for name, item in chosen.items()}


def store_scores(folder: Path, name: str, run: Run, dataset: Dataset, statistics: Record) -> None:
    """Samples quote the dataset's captions, so they go in a folder of their own."""
    training, samples, path = read_json(run.trained), read_json(run.samples), folder / "scores" / f"{name}.json"
    validations = {entry["step"]: entry["val"] for entry in training["log"] if "val" in entry}
    epochs = {entry["epoch"]: entry for entry in training["log"] if "loss" in entry}
    facts = ("step", "best_step", "sentences", "seconds", "versions", "commit", "hardware")
    record = {
        "format": FORMAT,
        "settings": read_json(run.folder / "identity.json"),
        **{fact: training[fact] for fact in facts},
        "setup": training["log"][0],
        "concreteness": samples.pop("concreteness", None),
        "curve": [[step, *(round(v[m], 3) for m in ("bleu1", "bleu4", "cider"))] for step, v in validations.items()],
        "ramps": [[epoch, entry["noise"], entry["dropout"]] for epoch, entry in epochs.items()],
    }
    if dataset.kind == "video":
        samples["paragraphs"] = _paragraphs(run, dataset, next(iter(statistics)))
    with locked(folder / ".lock"):
        write_json(path, record | {"splits": read_stored(path).get("splits", {}) | statistics}, None)
        write_json(folder / "samples" / f"{name}.json", samples, None)

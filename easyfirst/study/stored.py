"""What a results folder keeps of each run: enough to rebuild its tables without the data or the checkpoints."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from easyfirst.data.dataset import Dataset
from easyfirst.data.readers.predictions import read_predictions
from easyfirst.errors import UserError
from easyfirst.io import locked, read_json, write_json
from easyfirst.runs.folder import Marked, Run
from easyfirst.runs.scores import SplitScores
from easyfirst.study.plans import FORMAT

Record = dict[str, Any]  # any stored file's content


class RunRecord(TypedDict):
    """scores/RUN.json."""

    format: int
    settings: dict[str, Any]  # the run's identity
    step: int
    best_step: int
    sentences: int
    seconds: float
    cpu_seconds: NotRequired[float | None]
    versions: dict[str, str]
    commit: str | None
    code: NotRequired[dict[str, str] | None]  # a digest of each file that made it
    hardware: str
    setup: dict[str, float]  # the first line of its log
    concreteness: dict[str, Marked] | None
    curve: list[list[float]]  # step, BLEU-1, BLEU-4 and CIDEr at each validation
    ramps: list[list[float]]  # epoch, noise and dropout
    splits: dict[str, SplitScores]


def read_stored(path: Path) -> Any:
    """A StoredPlan or a RunRecord, or an empty dict if the file does not exist."""
    content = read_json(path) if path.exists() else {}
    version = content.get("format") if content else FORMAT
    if version != FORMAT:
        raise UserError(f"{path} has format {version}, and this easyfirst reads format {FORMAT}. Update it.")
    return content


def _paragraphs(run: Run, dataset: Dataset, split: str, count: int = 4) -> dict[str, list[str]]:
    """The reference and the prediction of a few evenly spaced videos."""
    predictions = read_predictions(run.predictions(split))[0]
    items = dataset.split(split)
    chosen = {str(dataset.record(item)["id"]): item for item in items[:: max(1, len(items) // count)][:count]}
    return {name: [dataset.references(item)[0], " ".join(predictions[name])] for name, item in chosen.items()}


def store_scores(folder: Path, name: str, run: Run, dataset: Dataset, statistics: dict[str, SplitScores]) -> None:
    """Samples quote the dataset's captions, so they go in a folder of their own."""
    training = read_json(run.trained)
    samples = read_json(run.samples)
    path = folder / "scores" / f"{name}.json"
    first = training.get("first_stage_log") or training["log"]  # where the curriculum acts
    validations = {entry["step"]: entry["val"] for entry in first if "val" in entry}
    if first is not training["log"]:
        validations |= {first[-1]["step"] + entry["step"]: entry["val"] for entry in training["log"] if "val" in entry}
    epochs = {entry["epoch"]: entry for entry in first if "loss" in entry}
    facts = ("step", "best_step", "sentences", "seconds", "versions", "commit", "hardware")
    record = {
        "format": FORMAT,
        "settings": read_json(run.folder / "identity.json"),
        **{fact: training[fact] for fact in facts},
        "cpu_seconds": training.get("cpu_seconds"),
        "code": run.made_by(),
        "setup": first[0] | {"parameters": training["log"][0]["parameters"]},
        "concreteness": samples.pop("concreteness", None),
        "curve": [[step, *(round(v[m], 3) for m in ("bleu1", "bleu4", "cider"))] for step, v in validations.items()],
        "ramps": [[epoch, entry["noise"], entry["dropout"]] for epoch, entry in epochs.items()],
    }
    if dataset.kind == "video":
        samples["paragraphs"] = _paragraphs(run, dataset, next(iter(statistics)))
    with locked(folder / ".lock"):
        stored = read_stored(path)
        same_training = all(stored.get(fact) == record[fact] for fact in ("curve", "best_step", "commit"))
        write_json(path, record | {"splits": (stored["splits"] if same_training else {}) | statistics}, None)
        write_json(folder / "samples" / f"{name}.json", samples, None)

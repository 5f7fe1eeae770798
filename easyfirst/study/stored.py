"""What a results folder keeps of each run: enough to rebuild its tables without the data or the checkpoints."""

from __future__ import annotations

import gzip
from functools import partial
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from easyfirst import migrate, registry
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import digest, locked, read_json, replacing, write_json
from easyfirst.runs import code
from easyfirst.runs.folder import Marked, Run
from easyfirst.runs.names import decoding_settings, name_prefix, weight_settings
from easyfirst.runs.scores import SplitScores, texts_of
from easyfirst.study.plans import FORMAT

# The keys that switch on a further measure of a trained model, each with the keys that only it reads.
_MEASURES = {"retrieval": ("retrieval_pool", "mixture_components"), "recall": (), "scene_use": (), "opposites": ()}


class RunRecord(TypedDict):
    """scores/RUN.json. Its name follows from its settings, weights and code, so no other result replaces it."""

    format: int
    settings: dict[str, Any]  # of its weights and its decoding
    weights: NotRequired[str | None]  # their digest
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
    """Read a StoredPlan or a RunRecord. It is an empty dict if the file does not exist."""
    content = read_json(path) if path.exists() else {}
    version = content.get("format") if content else FORMAT
    if version not in (1, FORMAT):
        raise UserError(f"{path} has format {version}, and this easyfirst reads up to format {FORMAT}. Update it.")
    return migrate.result(content)


def _settings(config: Config, dataset: Dataset) -> dict[str, Any]:
    return weight_settings(config, dataset) | decoding_settings(config)


def _curves(training: dict[str, Any]) -> dict[str, Any]:
    first = training.get("first_stage_log") or training["log"]  # where the curriculum acts
    validations = {entry["step"]: entry["val"] for entry in first if "val" in entry}
    if first is not training["log"]:
        validations |= {first[-1]["step"] + entry["step"]: entry["val"] for entry in training["log"] if "val" in entry}
    epochs = {entry["epoch"]: entry for entry in first if "loss" in entry}
    return {
        "setup": first[0] | {"parameters": training["log"][0]["parameters"]},
        "curve": [[step, *(round(v[m], 3) for m in ("bleu1", "bleu4", "cider"))] for step, v in validations.items()],
        "ramps": [[epoch, entry["noise"], entry["dropout"]] for epoch, entry in epochs.items()],
    }


def _store_predictions(path: Path, run: Run, config: Config) -> None:
    """Keep the test predictions, unless they are the dataset's own captions, as nearest neighbours' are."""
    if registry.model_class(config.model.name).learns:
        with replacing(path) as file:
            file.write(gzip.compress(run.decoded(config).predictions("test").read_bytes(), mtime=0))


def store_scores(folder: Path, run: Run, config: Config, dataset: Dataset, scores: dict[str, SplitScores]) -> str:
    """Store a run's scores, and return the record's name. Samples quote the dataset, so they have their own folder."""
    training = read_json(run.trained)
    settings = _settings(config, dataset)
    name = f"{name_prefix(config)}-{digest(settings, training.get('weights'), code.after_training(config))[:12]}"
    samples = read_json(run.samples)
    facts = ("weights", "step", "best_step", "sentences", "seconds", "cpu_seconds", "versions", "commit", "hardware")
    record = {
        "format": FORMAT,
        "settings": settings | {"format": FORMAT},
        **{fact: training.get(fact) for fact in facts},
        "code": run.made_by() and (run.made_by() or {}) | code.after_training(config),
        "concreteness": samples.pop("concreteness", None),
        **_curves(training),
    }
    captions = {}
    for split in scores:
        predictions, references = texts_of(run, config, dataset, split)
        captions[split] = {item: [texts[0], " ".join(predictions.get(item, []))] for item, texts in references.items()}
    scores_file = folder / "scores" / f"{name}.json"
    samples_file = folder / "samples" / f"{name}.json"
    with locked(folder / ".lock"):
        if "test" in scores:
            _store_predictions(folder / "predictions" / f"{name}.json.gz", run, config)
        write_json(scores_file, record | {"splits": read_stored(scores_file).get("splits", {}) | scores}, None)
        earlier = read_json(samples_file)["captions"] if samples_file.exists() else {}
        write_json(samples_file, samples | {"captions": earlier | captions}, None)
    return name


def _needed(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys of the measures that are off. Measuring more changes no other score."""
    idle = {key for switch, keys in _MEASURES.items() if not settings[switch] for key in (switch, *keys)}
    return {name: value for name, value in settings.items() if name not in idle}


def find_stored(folder: Path, config: Config, dataset: Dataset) -> str | None:
    """Name a record that has a config's scores. Of several, take the one whose settings, and then code, are nearest."""
    wanted = _settings(config, dataset)
    found = {}
    for file in sorted((folder / "scores").glob(f"{name_prefix(config)}-*.json")):
        record: RunRecord = read_stored(file)
        has = partial(migrate.has_settings, record["settings"], record["hardware"], data=dataset.description)
        if config.runtime.splits[0] in record["splits"] and has(_needed(wanted)):
            found[file.stem] = (not has(wanted), -record["format"], len(code.changed(record.get("code"), config)))
    return min(found, key=found.__getitem__, default=None)

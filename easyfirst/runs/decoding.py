"""A run's predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.io import write_json
from easyfirst.metrics import Scores
from easyfirst.runs import measures
from easyfirst.runs.folder import Run
from easyfirst.runs.trained_model import TrainedModel


def _predictions(learner: TrainedModel, examples: Examples) -> Any:
    """In COCO's results format, or for videos ActivityNet's."""
    records = map(examples.dataset.record, examples.items)
    pairs = list(zip(records, learner.describe(examples, learner.config.beam), strict=True))
    if not examples.video:
        return [{"image_id": record["id"], "caption": sentences[0]} for record, sentences in pairs]
    results = {}
    for record, sentences in pairs:
        events = sorted(zip(record["timestamps"], sentences, strict=False), key=lambda event: event[0][0])
        timed = [{"sentence": text, "timestamp": span} for span, text in events]
        results[record["id"]] = [{"sentence": text} for text in sentences] if learner.writes_paragraphs else timed
    return {"version": "VERSION 1.0", "external_data": {"used": False, "details": ""}, "results": results}


def decode(run: Run, dataset: Dataset, splits: Sequence[str], device: str) -> None:
    """Write the best checkpoint's predictions and measures for those of the splits that lack them."""
    todo = [split for split in splits if not run.measures(split).exists()]
    if not todo:
        return
    dataset.verify()
    learner = TrainedModel.load(run, device)
    features = learner.features(dataset)
    rank = measures.ranker(learner, features) if learner.config.retrieval else None
    for split in todo:
        examples = learner.examples(features, dataset.split(split))
        predictions = _predictions(learner, examples)
        scores = Scores()
        write_json(run.predictions(split), predictions, None)
        if not dataset.existing(["test"]):  # then validation is what gets reported
            write_json(run.predictions("test"), predictions, None)
        if rank:
            rank(split, scores)
        if learner.config.opposites:
            measures.opposites(learner, scores)
        if learner.config.scene_use:
            training = learner.examples(features, dataset.training_items(learner.config), training=True)
            measures.scene_use(learner, training, examples, scores)
        write_json(run.measures(split), asdict(scores), None)
